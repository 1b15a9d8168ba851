package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// WaveChanges is what a rollout has yet to change in one wave, against what that runs now.
type WaveChanges struct {
	Wave string `json:"wave"`
	// From are the commits that its clusters have now, and To the rollout's.
	From []string `json:"from,omitempty"`
	To   string   `json:"to,omitempty"`
	// Commits are the newest of those between, and MoreCommits counts the rest. NoCommits says why they could not be listed.
	Commits     []Commit `json:"commits,omitempty"`
	MoreCommits int      `json:"moreCommits,omitempty"`
	NoCommits   string   `json:"noCommits,omitempty"`
	// Offline is set if none of its clusters is online, so that no chart, image or diff is known.
	Offline bool `json:"offline,omitempty"`
	// Groups has the clusters with the same changes together. One cluster renders for all that run and get the same,
	// unless a diff is asked for.
	Groups []PlanGroup `json:"groups"`
}

// linesOfAKind bounds the commits, and the changes of releases, in Lines.
const linesOfAKind = 10

// Lines says briefly what changes, for a message. It holds no value, diff or error.
func (w WaveChanges) Lines() []string {
	var commits, removals, others []string
	for _, c := range w.Commits {
		commits = append(commits, fmt.Sprintf("%.7s %s: %s", c.Hash, c.Author, c.Summary()))
	}
	for _, group := range w.Groups {
		for _, r := range group.Releases {
			line := r.Action + " " + r.Bundle
			if software := r.SoftwareChanges(); software != nil {
				line += ": " + strings.Join(software, ", ")
			}
			if r.Action == "remove" {
				removals = append(removals, line)
			} else {
				others = append(others, line)
			}
		}
	}
	slices.Sort(removals)
	slices.Sort(others)
	lines := slices.Concat(firstLines(commits, w.MoreCommits), firstLines(slices.Compact(slices.Concat(removals, others)), 0))
	if w.Offline {
		lines = append(lines, w.Unknown())
	}
	return lines
}

// Unknown says what the changes leave out because the wave is offline, or nothing if it is not.
func (w WaveChanges) Unknown() string {
	if !w.Offline {
		return ""
	}
	return "No cluster of this wave is online, so changes of charts, images and objects are not shown."
}

func firstLines(lines []string, unlisted int) []string {
	if len(lines) > linesOfAKind {
		lines, unlisted = lines[:linesOfAKind], unlisted+len(lines)-linesOfAKind
	}
	if unlisted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", unlisted))
	}
	return lines
}

// Commit is one entry of a Git log.
type Commit struct {
	Hash    string    `json:"hash"`
	Author  string    `json:"author"`
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
	// TakenAway is set if clusters have it now, and the rollout's commit does not.
	TakenAway bool `json:"takenAway,omitempty"`
}

// Summary is the subject, marked if the commit is taken away.
func (c Commit) Summary() string {
	if c.TakenAway {
		return "(taken away) " + c.Subject
	}
	return c.Subject
}

// SoftwareChanges has a line for the release's chart, and for each of its images, that changes.
func (r PlanRelease) SoftwareChanges() []string {
	if r.To == nil {
		return nil
	}
	from, to := cmp.Or(r.From, &wire.Software{}), r.To
	var lines []string
	if was, is := chartOf(from), chartOf(to); was != is {
		lines = append(lines, "chart "+arrow(was, cmp.Or(is, "none")))
	}
	gone := slices.DeleteFunc(slices.Clone(from.Images), func(image string) bool { return slices.Contains(to.Images, image) })
	for _, image := range to.Images {
		if slices.Contains(from.Images, image) {
			continue
		}
		var was string
		if i := slices.IndexFunc(gone, func(old string) bool { return imageref.Repository(old) == imageref.Repository(image) }); i >= 0 {
			was = gone[i]
			gone = slices.Delete(gone, i, i+1)
		}
		lines = append(lines, "image "+arrow(was, image))
	}
	for _, image := range gone {
		lines = append(lines, "image "+arrow(image, "none"))
	}
	return lines
}

func chartOf(s *wire.Software) string { return strings.TrimSpace(s.Chart + " " + s.ChartVersion) }

func arrow(from, to string) string {
	if from == "" {
		return to
	}
	return from + " → " + to
}

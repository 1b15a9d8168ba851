package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// The bounds of a report.
const (
	maxMessage = 2 << 10
	maxLine    = 400
	maxDiff    = 32 << 10
	maxObjects = 5
	maxDetails = 8
	// maxText is for a whole report. Past it, releases keep only the start of their message.
	maxText = 512 << 10
)

// Report returns what runs in the cluster. It makes no request.
func (e *Engine) Report() wire.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	var report wire.Report
	budget := maxText
	for _, name := range slices.Sorted(maps.Keys(e.sources)) {
		src := e.sources[name]
		if src.Generation == 0 && src.problem == nil {
			continue
		}
		entry := wire.SourceReport{Source: name, Generation: src.Generation}
		if src.readable {
			entry.Set = src.Set
		}
		if src.problem != nil {
			entry.Reason, entry.Message = src.problem.Reason, clip(src.problem.Error(), maxMessage)
		}
		for _, o := range src.owners {
			entry.Releases = append(entry.Releases, withDeployed(o.status, o.running))
		}
		slices.SortFunc(entry.Releases, compareStatuses)
		if src.readable {
			// With the set lost, nobody knows what it leaves out.
			entry.Releases = append(entry.Releases, e.unassigned(name)...)
		}
		for i := range entry.Releases {
			if budget -= textSize(entry.Releases[i]); budget < 0 {
				status := &entry.Releases[i]
				status.Message, status.Objects, status.Diff = clip(status.Message, maxLine), nil, ""
				status.Warnings = status.Warnings[:min(len(status.Warnings), 1)]
			}
		}
		report.Sources = append(report.Sources, entry)
	}
	return report
}

// unassigned returns the source's releases that run though its set does not assign them. The caller holds mu.
func (e *Engine) unassigned(source string) []wire.ReleaseStatus {
	var found []wire.ReleaseStatus
	for _, name := range e.sources[source].releases {
		if e.sources[source].owners[name] != nil {
			continue
		}
		stored, r := e.watchedState(name), e.removals[name]
		if r != nil && r.source != source {
			r = nil
		}
		if stored.Source != source || r != nil && r.gone {
			continue
		}
		status := wire.ReleaseStatus{
			State:   wire.StateUnassigned,
			Message: "its source no longer assigns it to this cluster",
			Next:    "It keeps running until a rollout removes it.",
			Since:   e.sources[source].since,
		}
		if status.Digest = stored.Digest; r != nil && r.status.State != "" {
			status = r.status // It has no digest, so the hub does not take it for the health of the set.
		}
		status.Bundle, status.Release, status.Revision, status.Software = stored.Bundle, name, stored.Deployed, e.droppedSoftware[name]
		found = append(found, withDeployed(status, stored.Digest))
	}
	slices.SortFunc(found, compareStatuses)
	return found
}

// withDeployed names the assignment that runs, unless the status already speaks of it.
func withDeployed(status wire.ReleaseStatus, running digest.Digest) wire.ReleaseStatus {
	if running != status.Digest {
		status.Deployed = running
	}
	return status
}

func compareStatuses(a, b wire.ReleaseStatus) int {
	return cmp.Or(cmp.Compare(a.Bundle, b.Bundle), compareReleases(a.Release, b.Release))
}

func compareReleases(a, b assignment.Release) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// presentable masks every text, and only then cuts it: half a secret would not be recognised.
func presentable(status wire.ReleaseStatus, known mask.Set) wire.ReleaseStatus {
	clean := func(text string, limit int) string { return clip(known.Text(text), limit) }
	// The diff comes masked. It is an approver's, and known may hide ordinary names.
	status.Message, status.Diff = clean(status.Message, maxMessage), clip(status.Diff, maxDiff)
	status.Objects = slices.Clone(status.Objects[:min(len(status.Objects), maxObjects)])
	for i, object := range status.Objects {
		status.Objects[i] = presentableObject(object, known)
	}
	status.Warnings = slices.Clone(status.Warnings[:min(len(status.Warnings), maxObjects)])
	for i, warning := range status.Warnings {
		status.Warnings[i] = clean(warning, maxLine)
	}
	return status
}

func presentableObject(object wire.ObjectStatus, known mask.Set) wire.ObjectStatus {
	clean := func(text string) string { return clip(known.Text(text), maxLine) }
	object.Name, object.Message = clean(object.Name), clean(object.Message)
	object.Details = slices.Clone(object.Details[:min(len(object.Details), maxDetails)])
	for i, line := range object.Details {
		object.Details[i] = clean(line)
	}
	return object
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

func textSize(status wire.ReleaseStatus) int {
	size := len(status.Message) + len(status.Diff)
	for _, warning := range status.Warnings {
		size += len(warning)
	}
	for _, object := range status.Objects {
		size += len(object.Message)
		for _, line := range object.Details {
			size += len(line)
		}
	}
	return size
}

func nameOf(object wire.ObjectStatus) string {
	return kube.Ref{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}.String()
}

package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Rollout is all that is known of a rollout.
func Rollout(l screen.Look, now time.Time, r api.Rollout) string {
	other := func(number int) string {
		return when(number != 0, api.Rollout{Source: r.Source, Number: number}.Name())
	}
	fields := []field{
		{"Rollout", l.Paint(screen.Strong, r.Name())},
		{"Kind", words.Kind(r)},
		{"State", join(": ", rolloutState(l, r.State), r.Step)},
		{"Gate", r.GateID},
		{"Approvals", Quorum(r.Quorum)},
		{subjectLabel(r), join(" ", words.CommitOf(r), r.Subject)},
		{"Started", join(" by ", moment(now, r.Started), r.By)},
		{"Reason", r.Reason},
		{"Paused by", r.PausedBy},
		{"Took", when(!r.Ended.IsZero(), span(r.Ended.Sub(r.Started)))},
		{"Hub", r.Applied},
		{"Releases", words.Planned(r.Changes)},
		{"Offline", strings.Join(r.Offline, ", ")},
		{"Passed over", strings.Join(r.Paused, ", ")},
		{"Undone by", other(r.UndoneBy)},
	}
	for _, signature := range r.Signatures {
		fields = append(fields, field{"Signed", words.Signed(signature)})
	}
	for _, approval := range r.Approvals {
		fields = append(fields, field{"Approved", approved(now, approval)})
	}
	fields = append(fields, field{"Console", r.Page}, field{"Workflow", r.URL})
	return sections(
		record(l, fields...),
		titled(l, "Waves", Waves(l, r.Waves)),
		titled(l, "Clusters", outcomes(l, r.Clusters)),
		Removals(l, r),
		NewWarnings(l, r),
		Problems(l, slices.DeleteFunc(slices.Clone(r.Problems), func(p problem.Problem) bool { return slices.Contains(r.NewWarnings, p) })),
		causes(l, r.Causes, len(r.Clusters)+words.FewNames),
	)
}

// Quorum says how far a gate that names its approvers is from opening.
func Quorum(q *api.Quorum) string {
	if q == nil {
		return ""
	}
	return join("; ", fmt.Sprintf("%d missing", q.Missing), when(len(q.ApprovedBy) > 0, "approved by "+strings.Join(q.ApprovedBy, ", ")), "it takes "+q.Takes)
}

// NewWarnings lists the warnings that a rollout asks about.
func NewWarnings(l screen.Look, r api.Rollout) string {
	return titled(l, "New warnings", Problems(l, r.NewWarnings))
}

// subjectLabel says what a rollout's subject is: a commit's, or else the inputs that have changed.
func subjectLabel(r api.Rollout) string {
	if r.Commit == "" {
		return "Changes"
	}
	return "Commit"
}

func approved(now time.Time, a api.Approval) string {
	var overrides []string
	for _, override := range a.Override {
		overrides = append(overrides, string(override))
	}
	return join("; ", join(" ", a.Gate, "by", a.By, "at", moment(now, a.At)),
		when(len(overrides) > 0, "overrides "+strings.Join(overrides, ", ")), a.Reason)
}

func outcomes(l screen.Look, clusters []api.RolloutCluster) string {
	names := map[api.Outcome][]string{}
	for _, c := range clusters {
		names[c.Outcome] = append(names[c.Outcome], c.Name)
	}
	var fields []field
	for _, o := range outcomeLooks {
		fields = append(fields, field{string(o.outcome), Names(names[o.outcome])})
	}
	return indented(l, func(l screen.Look) string { return record(l, fields...) })
}

// Removals lists the releases that a rollout's plan uninstalls.
func Removals(l screen.Look, r api.Rollout) string {
	var spread spread
	for _, removal := range r.Removals {
		spread.add(removal.Bundle+" ("+removal.Release.String()+")", removal.Cluster)
	}
	more := r.Changes.Remove - len(r.Removals)
	return titled(l, "Removals", spread.lines(l)+when(more > 0 && len(r.Removals) > 0, fmt.Sprintf("  and %d more\n", more)))
}

// spread gathers the clusters that things are on, in order of first mention.
type spread struct {
	things   []string
	clusters map[string][]string
}

func (s *spread) add(thing, cluster string) {
	if s.clusters == nil {
		s.clusters = map[string][]string{}
	}
	if s.clusters[thing] == nil {
		s.things = append(s.things, thing)
	}
	s.clusters[thing] = append(s.clusters[thing], cluster)
}

func (s *spread) lines(l screen.Look) string {
	var b strings.Builder
	for _, thing := range s.things {
		b.WriteString(l.Hang("  - ", thing+" on "+Names(s.clusters[thing])))
	}
	return b.String()
}

// Running lists the releases that a removal left on these clusters.
func Running(l screen.Look, clusters []api.ClusterStatus) string {
	return titled(l, "Left running", running(l, clusters))
}

// Uninstalling lists the releases that a removal is about to uninstall.
func Uninstalling(l screen.Look, clusters []api.ClusterStatus) string {
	return titled(l, "To uninstall", running(l, clusters))
}

func running(l screen.Look, clusters []api.ClusterStatus) string {
	var spread spread
	for _, c := range clusters {
		for _, r := range c.Releases {
			if r.Release.Name != "" && (r.Revision > 0 || c.State == api.ClusterOffline) {
				spread.add(r.Bundle+" ("+r.Release.String()+")", c.Name)
			}
		}
	}
	return spread.lines(l)
}

// Causes says in full what failed or is waited for, and where.
func Causes(l screen.Look, list []api.Cause) string { return causes(l, list, words.FewNames) }

func causes(l screen.Look, list []api.Cause, mostNames int) string {
	var b strings.Builder
	for _, c := range list {
		b.WriteString(l.Hang(causeMark(l, c), causeTitle(c, mostNames)))
		if message := words.Beside(c.Message, c.Objects); message != "" {
			b.WriteString(l.Hang("    ", message))
		}
		b.WriteString(objects(l, "    ", c.Objects))
		b.WriteString(diff(l, "    ", c.Diff))
	}
	return b.String()
}

func causeMark(l screen.Look, c api.Cause) string {
	if c.Failed {
		return l.Paint(screen.Bad, "✗") + " "
	}
	return l.Paint(screen.Notice, "…") + " "
}

func causeTitle(c api.Cause, mostNames int) string {
	verb := "waiting"
	if c.Failed {
		verb = "failed"
	}
	where := when(len(c.Clusters) > 0, "on "+words.FirstNames(c.Clusters, mostNames))
	return join(": ", join(" ", c.Bundle, verb, where), string(c.Reason))
}

// Result says in a line how a rollout stands, such as "shop/7 was aborted by admin".
func Result(l screen.Look, r api.Rollout) string { return l.Hang("", result(l, r)) }

func result(l screen.Look, r api.Rollout) string {
	verb, state := "is", strings.ToLower(string(r.State))
	switch r.State {
	case api.RolloutSucceeded, api.RolloutFailed:
		verb = ""
		state += when(!r.Ended.IsZero(), " in "+span(r.Ended.Sub(r.Started)))
	case api.RolloutAborted, api.RolloutSuperseded:
		verb = "was"
	case api.RolloutAwaitingApproval:
		state = "waiting for approval"
	case api.RolloutPending, api.RolloutRunning, api.RolloutPaused:
	}
	// It is the last line of a deploy that failed, and must not pass for that one's.
	undoOf := when(r.Kind == api.KindUndo, fmt.Sprintf("(the undo of %s/%d)", r.Source, r.Of))
	if r.Kind == api.KindPin && r.State == api.RolloutSucceeded {
		r.Step = "the releases are pinned"
	}
	headline := l.Paint(rolloutTone(r.State), join(" ", r.Name(), undoOf, verb, state))
	if rest, repeats := strings.CutPrefix(r.Step, state); repeats {
		return headline + rest
	}
	return join(": ", headline, r.Step)
}

func rolloutState(l screen.Look, state api.RolloutState) string {
	return l.Paint(rolloutTone(state), string(state))
}

func rolloutTone(state api.RolloutState) screen.Tone {
	switch state {
	case api.RolloutSucceeded:
		return screen.Good
	case api.RolloutFailed, api.RolloutAborted:
		return screen.Bad
	case api.RolloutAwaitingApproval, api.RolloutPaused, api.RolloutSuperseded:
		return screen.Notice
	case api.RolloutPending, api.RolloutRunning:
	}
	return screen.Busy
}

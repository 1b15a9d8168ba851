package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// look is how a state is shown. Tone and Icon are classes of the stylesheet, and no two states that can meet share an icon.
type look struct{ Label, Tone, Icon string }

// looks is by the name of a state of a release, a cluster, a rollout, a member or an audit entry.
var looks = map[string]look{
	"Ready":            {"Ready", "good", "check"},
	"Online":           {"Online", "good", "check"},
	"Succeeded":        {"Succeeded", "good", "check"},
	"Done":             {"Done", "good", "check"},
	"Failed":           {"Failed", "bad", "cross"},
	"NotReady":         {"Not ready", "bad", "alert"},
	"Aborted":          {"Aborted", "bad", "stop"},
	"Refused":          {"Refused", "warn", "lock"},
	"Waiting":          {"Waiting", "warn", "clock"},
	"AwaitingApproval": {"Waiting for approval", "warn", "person"},
	"Modified":         {"Modified", "warn", "drift"},
	"Drifted":          {"Drifted", "warn", "drift"},
	"Offline":          {"Offline", "warn", "offline"},
	"Paused":           {"Paused", "warn", "pause"},
	"Stopped":          {"Stopped", "idle", "stop"},
	"Applying":         {"Applying", "busy", "spin"},
	"Running":          {"Running", "busy", "spin"},
	"Started":          {"Started", "busy", "dashed"},
	"Pending":          {"Pending", "idle", "dashed"},
	"NotJoined":        {"Not joined", "idle", "dashed"},
	"Unassigned":       {"Unassigned", "idle", "minus"},
	"Superseded":       {"Superseded", "idle", "skip"},
}

func lookOf(state any) look {
	name := fmt.Sprint(state)
	return cmp.Or(looks[name], look{name, "warn", "alert"})
}

// releaseLook tells a release whose cluster is away from one that is only on its way.
func releaseLook(state wire.State, reason wire.Reason) look {
	if reason == wire.ReasonOffline {
		return look{"Offline", "idle", "offline"}
	}
	return lookOf(state)
}

// segment is one state's share of a bar. X and Width are percentages.
type segment struct {
	look
	State    string
	Count    int
	X, Width float64
}

// leastWidth lets one failure among thousands show.
const leastWidth = 1.5

func bar[S ~string](counts map[S]int, order []S) []segment {
	var segments []segment
	total, widths := 0, 0.0
	for _, n := range counts {
		total += n
	}
	for _, state := range order {
		if n := counts[state]; n > 0 {
			width := max(100*float64(n)/float64(total), leastWidth)
			segments, widths = append(segments, segment{look: lookOf(state), State: string(state), Count: n, Width: width}), widths+width
		}
	}
	x := 0.0
	for i := range segments {
		s := &segments[i]
		s.X, s.Width = x, 100*s.Width/widths
		x += s.Width
	}
	return segments
}

// releaseBar has the best state first.
func releaseBar(counts map[wire.State]int) []segment {
	return bar(counts, slices.SortedFunc(maps.Keys(counts), func(a, b wire.State) int { return b.Rank() - a.Rank() }))
}

func clusterBar(counts map[api.ClusterState]int) []segment {
	return bar(counts, []api.ClusterState{api.ClusterOnline, api.ClusterOffline, api.ClusterNotJoined})
}

func waveBar(w api.Wave) []segment { return bar(w.Clusters, api.Outcomes()) }

func sum(segments []segment) (total int) {
	for _, s := range segments {
		total += s.Count
	}
	return total
}

// verb reads like "has failed" or "is not ready".
func verb(l look) string {
	if l == lookOf(wire.StateFailed) {
		return "has failed"
	}
	return "is " + strings.ToLower(l.Label)
}

package incident

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestWhatAReportMakesOfIncidents(t *testing.T) {
	then, now := time.Unix(1e9, 0), time.Unix(2e9, 0)
	failure, drift := Key{notify.ReleaseFailed, "a", "shop", "web"}, Key{notify.Drifted, "a", "shop", "web"}
	failed, drifted := []Incident{{Key: failure, Since: then, OfRollout: true}}, []Incident{{Key: drift, Since: then}}
	unsure := []Incident{{Key: failure, Since: then, OfRollout: true, Unsure: true}}
	saying := func(state wire.State, reason wire.Reason) []wire.SourceReport {
		return []wire.SourceReport{{Source: "shop", Set: "set", Releases: []wire.ReleaseStatus{{Bundle: "web", Digest: "d", State: state, Reason: reason}}}}
	}
	recovering := saying(wire.StateNotReady, wire.ReasonUnhealthy)
	recovering[0].Releases[0].Recovering = true

	for name, tc := range map[string]struct {
		before []Incident
		said   []wire.SourceReport
		want   []Incident
	}{
		"a failure":           {nil, saying(wire.StateFailed, "Why"), []Incident{{Key: failure, Reason: "Why", Since: now}}},
		"drift":               {nil, saying(wire.StateModified, wire.ReasonDrifted), []Incident{{Key: drift, Since: now}}},
		"a pending deletion":  {nil, saying(wire.StateModified, wire.ReasonDeletePending), nil},
		"a pod is replaced":   {nil, recovering, nil},
		"a retry":             {failed, saying(wire.StateApplying, ""), unsure},
		"a pause":             {failed, saying(wire.StatePaused, ""), unsure},
		"a set that is lost":  {failed, []wire.SourceReport{{Source: "shop"}}, unsure},
		"a retry fails":       {unsure, saying(wire.StateFailed, "New"), []Incident{{Key: failure, Reason: "New", Since: then, OfRollout: true}}},
		"a recovery":          {failed, saying(wire.StateReady, ""), nil},
		"no longer assigned":  {failed, saying(wire.StateUnassigned, ""), nil},
		"the source has gone": {drifted, nil, nil},
		"a failure hides drift": {
			drifted, saying(wire.StateNotReady, "Why"),
			[]Incident{{Key: drift, Since: then, Unsure: true}, {Key: failure, Reason: "Why", Since: now}},
		},
	} {
		assert.ElementsMatch(t, tc.want, slices.Collect(maps.Values(Reported("a", wire.Report{Sources: tc.said}, tc.before, now))), name)
	}
}

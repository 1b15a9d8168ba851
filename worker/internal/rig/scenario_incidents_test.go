package rig

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// notifyAtOnce is Notify, with no delay for incidents.
func (r *rig) notifyAtOnce(events ...notify.Kind) {
	r.Notify(events...)
	r.spec.Rollout.Notify[0].After = new(duration.Duration(0))
}

// ExpectNotices requires a pattern for the type and the summary of each notification so far.
func (r *rig) ExpectNotices(patterns ...string) {
	r.t.Helper()
	require.Len(r.t, r.Notices(), len(patterns))
	for i, body := range r.Notices() {
		var message struct {
			Type string
			Data notify.Event
		}
		require.NoError(r.t, json.Unmarshal([]byte(body), &message))
		require.Regexp(r.t, "^"+patterns[i]+"$", message.Type+" "+message.Data.Summary)
	}
}

func TestAFailureInARolloutIsToldOnceByThatRollout(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.notifyAtOnce(notify.Failed, notify.ReleaseFailed)
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Quirks("prod", quirks{Slow: time.Minute})
		r.Expect(r.Ship(bundles{"web": "v2!"}, 3*time.Minute), api.RolloutFailed, "")
		r.ExpectNotices(`rollout.failed .*\. Failures: web on prod \(Unhealthy\)`)
	})
}

func TestAFailureThatARolloutToleratesIsNamed(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "all", MaxFailed: 1}}}, func(r *rig) {
		r.Unjudged()
		r.notifyAtOnce(notify.Succeeded, notify.ReleaseFailed)
		r.Join("a", "all")
		r.Join("b", "all")
		r.Expect(r.Ship(bundles{"web": "v1!b"}, time.Minute), api.RolloutSucceeded, "")
		r.ExpectNotices(`rollout.succeeded .*\. Failures: web on b \(Unhealthy\)`)
	})
}

func TestIncidentsAreToldWhileARolloutWaitsAndTemporalIsDown(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.notifyAtOnce(notify.Offline, notify.ReleaseFailed)
		r.Start(bundles{"web": "v1"})
		r.Expect(r.Ship(bundles{"web": "v2"}, 2*time.Minute), api.RolloutAwaitingApproval, "")
		r.TemporalDown(true)
		r.Sicken("canary", true)
		r.Offline("prod")
		r.Advance(time.Minute)
		failed, offline := `release.failed 1 release has failed: web of shop on canary \(Unhealthy\)`, "cluster.offline 1 cluster is offline: prod"
		r.ExpectNotices(failed, offline)
		r.Sicken("canary", false)
		r.Advance(time.Minute)
		r.ExpectNotices(failed, offline, "release.recovered 1 release is no longer failing: web of shop on canary")
	})
}

func TestAReceiverOfAllEventsGetsNoIncident(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Notify()
		r.Start(bundles{"web": "v1"})
		r.Offline("prod")
		r.Advance(7 * time.Minute)
		r.ExpectNotices("rollout.started .*", "rollout.succeeded .*")
	})
}

func TestARolloutThatReachesNoClusterNamesThem(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Notify(notify.Failed)
		r.Start(bundles{"web": "v1"})
		r.Offline("prod")
		r.Expect(r.Ship(bundles{"web": "v2"}, time.Minute), api.RolloutFailed, "")
		r.ExpectNotices(`rollout.failed .*\. Failures: prod \(Offline\)`)
	})
}

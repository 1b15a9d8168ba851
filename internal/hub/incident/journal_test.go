package incident

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func slack(credential string, events ...notify.Kind) notify.Receiver {
	return notify.Receiver{Slack: &notify.Slack{Credential: credential}, Events: events}
}

// world is one receiver, which asks for all incidents of the source shop, and the cluster a.
type world struct {
	Facts
	subscription *Subscription
	journal      Journal
}

func newWorld() *world {
	w := &world{Facts: Facts{Now: time.Unix(1e9, 0), Timing: wire.DefaultTiming, Clusters: map[string]Cluster{}}}
	w.online("a")
	w.ask(notify.Offline, notify.Drifted, notify.ReleaseFailed)
	return w
}

func (w *world) ask(events ...notify.Kind) {
	all := Subscriptions{}
	all.Add("shop", []notify.Receiver{slack("chat", events...)})
	w.subscription = slices.Collect(maps.Values(all))[0]
}

func (w *world) online(name string) { w.Clusters[name] = Cluster{Name: name, Online: true} }

func (w *world) offline(name string) {
	w.Clusters[name] = Cluster{Name: name, LastSeen: w.Now, Runs: []string{"shop"}}
}

func (w *world) report(kind notify.Kind, reason wire.Reason) *Incident {
	w.Releases = []Incident{{Key: Key{kind, "a", "shop", "web"}, Reason: reason, Since: w.Now}}
	return &w.Releases[0]
}

// pass returns the summaries of what is sent in some time.
func (w *world) pass(d time.Duration) (sent []string) {
	for end := w.Now.Add(d); w.Now.Before(end); w.Now = w.Now.Add(w.Timing.CheckIn.Std()) {
		var events []notify.Event
		w.journal, events = w.journal.Next(w.subscription, w.Facts)
		for _, e := range events {
			sent = append(sent, e.Summary)
		}
	}
	return sent
}

func TestDriftIsToldOnceIfItLasts(t *testing.T) {
	w := newWorld()
	w.report(notify.Drifted, "")
	assert.Empty(t, w.pass(5*time.Minute+20*time.Second))
	w.Releases = nil
	assert.Empty(t, w.pass(time.Hour), "nobody hears of the end of what they were not told")

	w.report(notify.Drifted, "")
	assert.Equal(t, []string{"1 release has drifted: web of shop on a"}, w.pass(time.Hour))
	w.Releases = nil
	assert.Empty(t, w.pass(20*time.Second))
	w.report(notify.Drifted, "")
	assert.Empty(t, w.pass(time.Hour), "it was back at once")
	w.Releases = nil
	assert.Equal(t, []string{"1 release is no longer drifted: web of shop on a"}, w.pass(time.Hour))
	assert.Empty(t, w.journal)
}

func TestWhatHoldsAFailureBackDoesNotEndIt(t *testing.T) {
	for name, hold := range map[string]func(*world, *Incident){
		"a retry":            func(_ *world, in *Incident) { in.Unsure = true },
		"a rollout's count":  func(_ *world, in *Incident) { in.OfRollout = true },
		"an offline cluster": func(w *world, _ *Incident) { w.Clusters["a"] = Cluster{} },
		"a rollout at work":  func(w *world, _ *Incident) { w.Clusters["a"] = Cluster{Online: true, RollingOut: []string{"shop"}} },
	} {
		w := newWorld()
		hold(w, w.report(notify.ReleaseFailed, wire.ReasonUnhealthy))
		assert.Empty(t, w.pass(time.Hour), name)

		w.online("a")
		in := w.report(notify.ReleaseFailed, wire.ReasonUnhealthy)
		assert.Equal(t, []string{"1 release has failed: web of shop on a (Unhealthy)"}, w.pass(time.Hour), name)
		hold(w, in)
		assert.Empty(t, w.pass(time.Hour), name)
	}
}

func TestNoClusterIsSaidToBeBackUnlessItIs(t *testing.T) {
	for name, change := range map[string]func(*world){
		"it is removed":            func(w *world) { delete(w.Clusters, "a") },
		"it no longer has sources": func(w *world) { w.Clusters["a"] = Cluster{Name: "a"} },
		"nobody asks any more":     func(w *world) { w.ask(notify.Drifted); w.online("a") },
	} {
		w := newWorld()
		w.offline("a")
		require.Len(t, w.pass(time.Hour), 1)
		change(w)
		assert.Empty(t, w.pass(time.Hour), name)
		assert.Empty(t, w.journal, name)
	}
}

func TestOnlyWhatWasAskedForIsTold(t *testing.T) {
	w := newWorld()
	w.report(notify.ReleaseFailed, "").Source = "other"
	w.Clusters["b"] = Cluster{Name: "b", Runs: []string{"other"}}
	w.Clusters["c"] = Cluster{Name: "c", Runs: []string{"shop"}, Expected: true}
	assert.Empty(t, w.pass(time.Hour))
	w.ask(notify.Offline)
	w.report(notify.Drifted, "")
	assert.Empty(t, w.pass(time.Hour))
}

func TestAnOutageThatKeepsSpreadingIsToldAllTheSame(t *testing.T) {
	w := newWorld()
	var sent []string
	for i := range 61 {
		w.offline(fmt.Sprint(i))
		sent = append(sent, w.pass(10*time.Second)...)
	}
	require.Len(t, sent, 1)
	assert.Contains(t, sent[0], "31 clusters are offline")
}

func TestSourcesShareAReceiver(t *testing.T) {
	quick := slack("chat", notify.Offline, notify.Drifted)
	quick.After = new(duration.Duration(0))
	all := Subscriptions{}
	all.Add("shop", []notify.Receiver{slack("chat", notify.Offline), slack("everything"), slack("failures", notify.Failed)})
	all.Add("billing", []notify.Receiver{quick})
	require.Len(t, all, 1, "a receiver that names no incident gets none")

	s := slices.Collect(maps.Values(all))[0]
	assert.Equal(t, slack("chat", notify.Offline, notify.Drifted), s.Receiver)
	delay, _ := s.delay(notify.Offline, "shop")
	assert.Equal(t, 5*time.Minute, delay)
	delay, _ = s.delay(notify.Offline, "shop", "billing")
	assert.Zero(t, delay)
	_, asked := s.delay(notify.Drifted, "shop")
	assert.False(t, asked)
}

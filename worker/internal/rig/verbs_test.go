package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// A verb takes next to no time: Advance and Settle let the hub act on it.
// One that the hub may refuse returns the refusal.

// must returns the number of a rollout that the hub is expected to add.
func (r *rig) must(number int, err error) int {
	r.t.Helper()
	require.NoError(r.t, err)
	return number
}

// step begins a verb at a moment of its own.
func (r *rig) step(format string, args ...any) {
	pass(2 * time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, stamp(time.Now())+" STEP "+fmt.Sprintf(format, args...))
}

// refused returns a refusal, and fails the scenario on any other error.
func (r *rig) refused(err error) error {
	if err != nil {
		r.trace("refused: %v", err)
		require.NotEqual(r.t, http.StatusInternalServerError, transport.StatusOf(err), err)
	}
	return err
}

func missing(err error) bool { return transport.StatusOf(err) == http.StatusNotFound }

// Advance lets time pass, and then checks the rules.
func (r *rig) Advance(d time.Duration) {
	pass(d)
	r.history.judge()
}

// Settle lets time pass until the hub has nothing to do but wait for a person.
func (r *rig) Settle() {
	for deadline, quiet := time.Now().Add(5*time.Minute), 0; quiet < 2; quiet++ {
		before := len(r.history.rollouts)
		r.Advance(checkIn + slack)
		if busy := r.busy(); busy != nil || len(r.history.rollouts) != before {
			quiet = -1
			if time.Now().After(deadline) {
				r.history.broken(ruleConverges, "the hub does not come to rest: see %s", r.history.rollouts[len(r.history.rollouts)-1])
			}
		}
	}
}

// busy returns a rollout that is at work, if there is one. One that is pending may be queued behind one that waits.
func (r *rig) busy() *rollout {
	waits := slices.ContainsFunc(r.history.rollouts[1:], func(x *rollout) bool {
		return x.State == api.RolloutAwaitingApproval || x.State == api.RolloutPaused
	})
	for _, x := range r.history.rollouts[1:] {
		if x.State == api.RolloutRunning || x.State == api.RolloutPending && !waits {
			return x
		}
	}
	return nil
}

// Finish settles, and gives every approval that is asked for on the way.
func (r *rig) Finish() {
	for r.Settle(); r.approveAll(); {
		r.Settle()
	}
}

// approveAll reports whether any rollout was waiting for approval.
func (r *rig) approveAll() (waiting bool) {
	for _, x := range r.history.rollouts[1:] {
		if x.State == api.RolloutAwaitingApproval {
			require.NoError(r.t, r.Approve(x.Number))
			waiting = true
		}
	}
	return waiting
}

// Start joins one cluster to each wave, named as the wave is, and rolls a first commit out to all. With no waves, the cluster is prod.
func (r *rig) Start(first bundles) {
	for _, w := range r.history.policy.waves() {
		r.Join(cmp.Or(w.Name, "prod"), w.Name)
	}
	r.Commit(first)
	r.must(r.Deploy())
	r.Finish()
}

// Commit pushes new versions of some bundles, and returns the commit. With none, only the README changes.
func (r *rig) Commit(changes bundles) string {
	r.step("commit c%03d: %q", len(r.git.commits)+1, changes)
	return r.git.push(changes).hash
}

// Deploy sets the source to r.spec and rolls it out. It returns the rollout's number.
func (r *rig) Deploy() (int, error) {
	r.step("deploy")
	return r.add(api.DeploySource, api.Deploy{Spec: r.spec, Replace: true}, api.Scope{})
}

// Ship commits and deploys, lets some time pass, and returns the rollout's number.
func (r *rig) Ship(changes bundles, wait time.Duration) int {
	r.Commit(changes)
	number := r.must(r.Deploy())
	r.Advance(wait)
	return number
}

// Sync has the source fetched now.
func (r *rig) Sync() (int, error) {
	r.step("sync")
	return r.add(api.SyncSource, nil, api.Scope{})
}

func (r *rig) Undo(number int, scope api.Scope) (int, error) {
	r.step("undo %d %+v", number, scope)
	return r.add(api.UndoRollout, scope, scope, number)
}

func (r *rig) Retry(number int, scope api.Scope) (int, error) {
	r.step("retry %d %+v", number, scope)
	return r.add(api.RetryRollout, scope, scope, number)
}

// add calls a route that adds a rollout.
func (r *rig) add(route api.Route, in any, scope api.Scope, args ...any) (int, error) {
	var added api.Rollout
	if err := r.call(route, "", in, &added, append([]any{sourceName}, args...)...); err != nil {
		return 0, r.refused(err)
	}
	x := r.history.rollout(added.Number)
	x.Number, x.byHand, x.scope = added.Number, true, scope
	return added.Number, nil
}

// Apply changes the source's settings with `slipway apply`. The rules go on taking the policy to be the first one.
func (r *rig) Apply(change func(*source.Spec)) {
	change(&r.spec)
	r.step("apply the source: pollingInterval %s, paused %t", r.spec.PollingInterval.Std(), r.spec.Paused)
	require.NoError(r.t, r.apply(api.Object{Source: &source.Source{Name: sourceName, Spec: r.spec}}))
	if r.history.sourcePaused.now() && !r.spec.Paused {
		for _, x := range r.history.rollouts[1:] {
			x.paused.set(false)
		}
	}
	r.history.sourcePaused.set(r.spec.Paused)
}

func (r *rig) apply(o api.Object) error {
	o.Workspace = workspace
	return r.call(api.ApplyObjects, "", api.Apply{Objects: []api.Object{o}}, nil)
}

// Approve opens the gate that a rollout waits at.
func (r *rig) Approve(number int, overrides ...api.Override) error {
	r.step("approve %d %v", number, overrides)
	in := api.Approve{GateID: r.Rollout(number).GateID, Override: overrides, Reason: "it looks well"}
	if err := r.call(api.ApproveRollout, "", in, nil, sourceName, number); err != nil {
		return r.refused(err)
	}
	x := r.history.rollout(number)
	x.approvals, x.approved = append(x.approvals, time.Now()), in
	return nil
}

// ApproveAgain repeats a rollout's last approval, as a client does that lost the answer. It must open nothing.
func (r *rig) ApproveAgain(number int) error {
	r.step("approve %d again", number)
	return r.refused(r.call(api.ApproveRollout, "", r.history.rollout(number).approved, nil, sourceName, number))
}

func (r *rig) Abort(number int) error {
	r.step("abort %d", number)
	return r.refused(r.call(api.AbortRollout, "", nil, nil, sourceName, number))
}

// Pause pauses or resumes a rollout.
func (r *rig) Pause(number int, paused bool) error {
	r.step("pause %d: %t", number, paused)
	if err := r.call(api.PauseRollout, "", api.Pause{Paused: paused}, nil, sourceName, number); err != nil {
		return r.refused(err)
	}
	x := r.history.rollout(number)
	x.paused.set(paused)
	if !paused {
		x.resumed = time.Now()
	}
	return nil
}

// Join adds a cluster to a wave, with an agent. The cluster already runs the foreign bundles, installed by someone else.
func (r *rig) Join(name, ring string, foreign ...string) {
	r.step("join %s to %q, running %v", name, ring, foreign)
	c := &cluster{name: name}
	c.ring.set(ring)
	c.value.set("a0")
	c.label.set("l0")
	c.note.set("n0")
	r.history.clusters[name] = c
	r.applyCluster(c)

	var issued api.JoinToken
	require.NoError(r.t, r.call(api.ClusterToken, "", api.NewJoinToken{}, &issued, name))
	token, err := wire.ParseJoinToken(issued.Token)
	require.NoError(r.t, err)
	a := &agent{
		rig: r, name: name, credential: transport.NewSecret(), foreign: foreign,
		staged: map[digest.Digest]assignment.Set{}, releases: map[string]*release{},
	}
	r.mu.Lock()
	r.agents[name] = a
	r.mu.Unlock()
	require.NoError(r.t, r.request("", http.MethodPost, wire.PathJoin, wire.Join{Secret: token.Secret, Credential: a.credential, ClusterUID: name}, nil))
	require.True(r.t, a.checkIn())
	r.goroutines.Go(func() { a.keepCheckingIn(r.ctx) })
}

func (r *rig) applyCluster(c *cluster) {
	values, err := json.Marshal(map[string]string{"value": c.value.now(), "note": c.note.now()})
	require.NoError(r.t, err)
	labels := map[string]string{"ring": c.ring.now(), "label": c.label.now(), "note": c.note.now()}
	require.NoError(r.t, r.apply(api.Object{Cluster: &api.ClusterSpec{Name: c.name, Labels: labels, TemplateValues: values, Paused: c.paused.now()}}))
}

func (r *rig) changeCluster(name, what string, value any, change func(*cluster)) {
	r.step("set %s of %s to %v", what, name, value)
	change(r.history.clusters[name])
	r.applyCluster(r.history.clusters[name])
}

// SetValue sets the template value that the bundles web and db read. Each value must be new.
func (r *rig) SetValue(name, value string) {
	r.changeCluster(name, "the value", value, func(c *cluster) { c.value.set(value) })
}

// SetLabel sets the label that the bundle web reads. Each value must be new.
func (r *rig) SetLabel(name, label string) {
	r.changeCluster(name, "the label", label, func(c *cluster) { c.label.set(label) })
}

// Move puts a cluster in another wave.
func (r *rig) Move(name, ring string) {
	r.changeCluster(name, "the ring", ring, func(c *cluster) { c.ring.set(ring) })
}

func (r *rig) PauseCluster(name string, paused bool) {
	r.changeCluster(name, "the pause", paused, func(c *cluster) { c.paused.set(paused) })
}

// SetUnread sets a label, a template value and a Secret that no bundle reads.
func (r *rig) SetUnread(name, note string) {
	r.step("set what nothing reads on %s to %s", name, note)
	r.history.clusters[name].note.set(note)
	r.applyCluster(r.history.clusters[name])
	r.applySecret("unread", note)
}

// SetSecret sets the Secret that the bundle db reads. Each value must be new.
func (r *rig) SetSecret(value string) {
	r.step("set the Secret to %s", secretPrefix+value)
	r.history.secret.set(secretPrefix + value)
	r.applySecret(secretName, value)
}

func (r *rig) applySecret(name, value string) {
	data := map[string][]byte{secretKey: []byte(secretPrefix + value)}
	require.NoError(r.t, r.apply(api.Object{Resource: &assignment.Copy{Kind: assignment.Secret, Name: name, Data: data}}))
}

// Notify has some events sent to Notices, or all if none is named. It holds from the next Deploy or Apply.
func (r *rig) Notify(events ...notify.Kind) {
	require.NoError(r.t, r.apply(api.Object{Credential: &credential.Credential{Name: "hooks", SigningKey: "a key to sign with"}}))
	r.spec.Rollout.Notify = []notify.Receiver{{Webhook: &notify.Webhook{URL: "https://" + hookHost, Credential: "hooks"}, Events: events}}
}

// RemoveSource removes the source, which the rules do not allow for.
func (r *rig) RemoveSource(uninstall bool) (int, error) {
	r.step("remove the source, uninstall: %t", uninstall)
	r.Unjudged()
	return r.add(api.RemoveSource, api.Remove{Uninstall: uninstall}, api.Scope{})
}

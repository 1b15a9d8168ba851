package activities

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

var shop = flow.Source{Workspace: "default", Name: "shop"}

// fleet is a hub on a real store, with one source. A test plays the workflows
// and the agents, and so chooses the order of events.
type fleet struct {
	*hub
	t *testing.T
	// policy goes into each new rollout's source.
	policy source.Rollout
	// removed is every removal that an agent was sent.
	removed []assignment.Removal
}

// newFleet starts with clusters that are online, and labelled app=on.
func newFleet(t *testing.T, clusters ...string) *fleet {
	t.Helper()
	t.Parallel()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "store.db"), keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	// No cluster goes offline, and no backoff ends, unless the test says so.
	p := &planner.Planner{Store: s, Fetcher: fetch.New(s, nil), Timing: wire.Timing{CheckIn: duration.Duration(time.Hour)}}
	f := &fleet{hub: &hub{Planner: p}, t: t}
	for _, name := range clusters {
		f.join(name)
	}
	return f
}

// must is for steps that are not under test. It panics, as it cannot be handed a T along with a call's results.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fleet) update(change func(*store.Tx) error) {
	f.t.Helper()
	require.NoError(f.t, f.Store.Update(f.t.Context(), change))
}

func (f *fleet) join(name string) {
	f.update(func(tx *store.Tx) error {
		return tx.PutCluster(f.t.Context(), store.Cluster{
			ID: name, Workspace: shop.Workspace, Name: name, Version: 1, Labels: map[string]string{"app": "on"},
			CredentialHash: store.Hash(name), LastSeen: time.Now(),
		})
	})
}

func offline(c *store.Cluster)    { c.LastSeen = time.Now().AddDate(0, 0, -1) }
func online(c *store.Cluster)     { c.LastSeen = time.Now() }
func unlabelled(c *store.Cluster) { c.Labels, c.Version = nil, c.Version+1 }

func (f *fleet) set(name string, change func(*store.Cluster)) {
	c := must(f.Store.ClusterByID(f.t.Context(), name))
	change(&c)
	f.update(func(tx *store.Tx) error { return tx.PutCluster(f.t.Context(), c) })
}

func (f *fleet) assigned(cluster string) store.Assigned {
	return must(f.Store.Assigned(f.t.Context(), cluster, shop))
}

// on returns the rollout whose revision a cluster is recorded with.
func (f *fleet) on(cluster string) flow.Rollout {
	return shop.Rollout(f.assigned(cluster).Standing.Origin.Rollout)
}

func (f *fleet) removedBundles() []string {
	var bundles []string
	for _, r := range f.removed {
		bundles = append(bundles, r.Bundle)
	}
	return bundles
}

// folder holds bundles such as "web", "web=2" (another version), "web=paused" and "web=broken".
// One named "extra" is only for clusters labelled app=on.
func folder(bundles []string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, bundle := range bundles {
		name, version, _ := strings.Cut(bundle, "=")
		config := "name: " + name + "\n"
		if version == "broken" {
			config += "helm: {chart: ./missing}\n"
		}
		if version == "paused" {
			config += "paused: true\n"
		}
		if name == "extra" {
			config += "overrideTargets: [{clusterSelector: {matchLabels: {app: \"on\"}}}]\n"
		}
		files[name+"/fleet.yaml"] = &fstest.MapFile{Data: []byte(config)}
		files[name+"/map.yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {v: v" + version + "}}")}
	}
	return files
}

// request adds a rollout of some bundles, as the API does.
func (f *fleet) request(kind api.RolloutKind, bundles ...string) (ref flow.Rollout) {
	ctx, archive := f.t.Context(), must(tree.Archive(folder(bundles)))
	f.update(func(tx *store.Tx) error {
		src, err := tx.Source(ctx, shop)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		src.Ref, src.Name = shop, shop.Name
		src.Spec = source.Spec{Upload: digest.Of(archive), Paths: []string{"*"}, Targets: []target.Target{{Criteria: target.All()}}, Rollout: f.policy}
		ref = must(tx.AddRollout(ctx, &src, store.Rollout{Kind: kind})).Ref
		return tx.PutBlob(ctx, shop.Workspace, src.Spec.Upload, archive)
	})
	return ref
}

func (f *fleet) deploy(bundles ...string) flow.Rollout {
	ref := f.request(api.KindDeploy, bundles...)
	f.run(ref)
	return ref
}

// retry adds a retry of some bundles, or with none, of all.
func (f *fleet) retry(of flow.Rollout, bundles ...string) (ref flow.Rollout) {
	ctx := f.t.Context()
	f.update(func(tx *store.Tx) error {
		src, r := must(tx.Source(ctx, shop)), must(tx.Rollout(ctx, of))
		ref = must(tx.AddRollout(ctx, &src, store.Rollout{Kind: api.KindRetry, Of: of.Number, Origin: r.Origin, Scope: api.Scope{Bundles: bundles}})).Ref
		return nil
	})
	return ref
}

// undo adds an undo of some bundles, or with none, of all.
func (f *fleet) undo(of flow.Rollout, bundles ...string) (ref flow.Rollout) {
	f.update(func(tx *store.Tx) error {
		return tx.ChangeRollout(f.t.Context(), of, func(of *store.Rollout) error {
			ref = must(tx.AddUndo(f.t.Context(), of, "admin", api.Scope{Bundles: bundles})).Ref
			return nil
		})
	})
	return ref
}

// prepare takes a rollout as far as its plan. It can be called again for the same plan.
func (f *fleet) prepare(ref flow.Rollout) flow.Plan {
	f.t.Helper()
	ctx := f.t.Context()
	if must(f.begin(ctx, ref)).Kind.Fresh() {
		require.Nil(f.t, must(f.fetch(ctx, ref)).End, "%v", must(f.Store.Rollout(ctx, ref)).Problems)
	}
	return must(f.plan(ctx, ref))
}

// turn is the Record of a whole wave.
func (f *fleet) turn(ref flow.Rollout, wave int) flow.Record {
	w, in := f.prepare(ref).Waves[wave], flow.Record{WaveOf: flow.WaveOf{Rollout: ref, Wave: wave}}
	for i := range w.Clusters {
		in.Positions = append(in.Positions, w.First+i)
	}
	return in
}

// deliver records a wave, and has its agents make ready all that is not broken.
func (f *fleet) deliver(ref flow.Rollout, wave int) {
	for _, task := range must(f.record(f.t.Context(), f.turn(ref, wave))).Tasks {
		record := f.assigned(task.Cluster).Record
		result := wire.Result{Ready: len(record.Entries)}
		for _, p := range record.Problems {
			result.Failed = append(result.Failed, wire.Failure{Bundle: p.Bundle, Reason: wire.ReasonBadBundle})
		}
		f.answer(ref, task, result)
	}
}

func (f *fleet) answer(ref flow.Rollout, task flow.Task, result wire.Result) flow.Tally {
	f.checkIn(task.Cluster, wire.SourceReport{Generation: task.Delivery.Generation, Set: task.Delivery.Set})
	return must(f.report(f.t.Context(), flow.Report{Place: flow.Place{Rollout: ref, Position: task.Position}, Generation: task.Delivery.Generation, Result: result}))
}

func (f *fleet) checkIn(cluster string, said wire.SourceReport) {
	c := must(f.Store.ClusterByID(f.t.Context(), cluster))
	said.Source = shop.Name
	f.update(func(tx *store.Tx) error {
		return tx.PutReport(f.t.Context(), c, wire.Report{Sources: []wire.SourceReport{said}}, time.Now())
	})
}

// remove completes a rollout, and has agents carry out the removals that are due.
func (f *fleet) remove(ref flow.Rollout) {
	ctx := f.t.Context()
	for _, position := range must(f.complete(ctx, ref)) {
		place := flow.Place{Rollout: ref, Position: position}
		wave := flow.WaveOf{Rollout: ref, Wave: must(f.Store.Member(ctx, place)).Wave}
		for _, task := range must(f.record(ctx, flow.Record{WaveOf: wave, Positions: []int{position}, Remove: true})).Tasks {
			f.removed = append(f.removed, task.Removals.Removals...)
			must(f.report(ctx, flow.Report{Place: place, Generation: task.Removals.Generation, Remove: true, Result: wire.Result{Ready: len(task.Removals.Removals)}}))
		}
	}
}

func (f *fleet) end(ref flow.Rollout, state api.RolloutState) {
	must(f.finish(f.t.Context(), flow.Finish{Rollout: ref, End: flow.End{State: state}}))
}

// run sees a rollout through, with every gate open and every approval given.
func (f *fleet) run(ref flow.Rollout) {
	f.t.Helper()
	p := f.prepare(ref)
	if p.End != nil {
		require.Equal(f.t, api.RolloutSucceeded, p.End.State)
	} else {
		for i := range p.Waves {
			f.deliver(ref, i)
			require.NoError(f.t, f.pass(f.t.Context(), flow.WaveOf{Rollout: ref, Wave: i}))
		}
		f.remove(ref)
	}
	f.end(ref, api.RolloutSucceeded)
}

func (f *fleet) awaitApproval(ref flow.Rollout) {
	require.NoError(f.t, f.note(f.t.Context(), flow.Note{Rollout: ref, State: api.RolloutAwaitingApproval}))
}

// sweep returns the catch-up that a sweep adds, or zero if it adds none.
func (f *fleet) sweep() (ref flow.Rollout) {
	ctx := f.t.Context()
	clusters, src := must(f.Store.Clusters(ctx, shop.Workspace)), must(f.Store.Source(ctx, shop))
	found := must(f.Sweep(ctx, must(f.Workspace(ctx, shop.Workspace)), clusters, src, must(f.Store.RolloutsUnderWay(ctx, shop))))
	if len(found.CatchUp.Members) > 0 {
		f.update(func(tx *store.Tx) error {
			ref = must(tx.AddRollout(ctx, &src, store.Rollout{Kind: api.KindCatchUp, Plan: &found.CatchUp.Plan})).Ref
			return tx.PutMembers(ctx, ref, found.CatchUp.Members)
		})
	}
	return ref
}

// behind returns the catch-up that a sweep must add.
func (f *fleet) behind() flow.Rollout {
	f.t.Helper()
	ref := f.sweep()
	require.NotZero(f.t, ref, "a catch-up is due")
	return ref
}

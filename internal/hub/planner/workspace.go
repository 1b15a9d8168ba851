package planner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Workspace is what all clusters of a workspace share, at one moment.
type Workspace struct {
	Name      string
	Now       time.Time
	Groups    []target.Group
	Schedules []window.Schedule
	Policies  policy.Set
	closed    func(target.Cluster) bool
}

// Workspace reads a workspace.
func (p *Planner) Workspace(ctx context.Context, name string) (Workspace, error) {
	return readWorkspace(ctx, &p.Store.Queries, name)
}

func readWorkspace(ctx context.Context, q *store.Queries, name string) (Workspace, error) {
	groups, err := store.Groups.List(ctx, q, name)
	if err != nil {
		return Workspace{}, fmt.Errorf("read the groups of %s: %w", name, err)
	}
	schedules, err := store.Schedules.List(ctx, q, name)
	if err != nil {
		return Workspace{}, fmt.Errorf("read the schedules of %s: %w", name, err)
	}
	policies, err := store.Policies.List(ctx, q, name)
	if err != nil {
		return Workspace{}, fmt.Errorf("read the policies of %s: %w", name, err)
	}
	now := time.Now()
	return Workspace{Name: name, Now: now, Groups: groups, Schedules: schedules, Policies: policies, closed: window.Closed(now, schedules)}, nil
}

// Target returns a cluster as targeting and templates see it.
func (w Workspace) Target(c store.Cluster) target.Cluster { return c.Target(w.Groups) }

// Closed reports whether a cluster is outside its schedule.
func (w Workspace) Closed(c store.Cluster) bool { return w.closed(w.Target(c)) }

// inputsOf returns a cluster's own inputs as they are now.
func (w Workspace) inputsOf(c store.Cluster) rollout.ClusterInputs {
	return rollout.ClusterInputs{
		Labels: rollout.Labels{Stamp: c.LabelsStamp, Labels: c.Labels, Annotations: c.Annotations, Groups: target.GroupsOf(c.Labels, w.Groups)},
		Values: rollout.Values{Stamp: c.ValuesStamp, JSON: c.Values},
	}
}

// Fleet is a workspace with its clusters and resources.
type Fleet struct {
	Workspace
	// Clusters are in name order.
	Clusters []store.Cluster

	Resources []rollout.Resource
	// changed is the last change that the inputs are sure to hold.
	changed store.InputChange
}

// fleetReads bounds the attempts to read a fleet between two changes. Clusters may enrol without a pause.
const fleetReads = 3

// Fleet reads a fleet. It reads again if the inputs changed meanwhile, so that no version holds half of an apply.
func (p *Planner) Fleet(ctx context.Context, workspace string) (*Fleet, error) {
	changed, err := p.Store.LastInputChange(ctx, workspace)
	for reads := 1; err == nil; reads++ {
		f := &Fleet{changed: changed}
		if err = p.readFleet(ctx, workspace, f); err != nil {
			break
		}
		changed, err = p.Store.LastInputChange(ctx, workspace)
		if err == nil && (changed == f.changed || reads == fleetReads) {
			return f, nil
		}
	}
	return nil, fmt.Errorf("read the workspace %s: %w", workspace, err)
}

func (p *Planner) readFleet(ctx context.Context, workspace string, f *Fleet) (err error) {
	if f.Clusters, err = p.Store.Clusters(ctx, workspace); err != nil {
		return err
	}
	if f.Resources, err = store.Resources.List(ctx, &p.Store.Queries, workspace); err != nil {
		return err
	}
	f.Workspace, err = p.Workspace(ctx, workspace)
	return err
}

// staying returns the clusters that are not being removed.
func (f *Fleet) staying() []store.Cluster {
	return slices.DeleteFunc(slices.Clone(f.Clusters), func(c store.Cluster) bool { return c.Leaving })
}

// changedSince returns the clusters whose inputs, their own or shared ones, have changed after a stamp.
func (f *Fleet) changedSince(stamp rollout.Stamp) []store.Cluster {
	if slices.ContainsFunc(f.Resources, func(r rollout.Resource) bool { return r.Stamp > stamp }) {
		return f.staying()
	}
	return slices.DeleteFunc(f.staying(), func(c store.Cluster) bool { return max(c.LabelsStamp, c.ValuesStamp) <= stamp })
}

// inputs returns the fleet as a version holds it.
func (f *Fleet) inputs() *rollout.Inputs {
	inputs := &rollout.Inputs{Clusters: make(map[string]rollout.ClusterInputs, len(f.Clusters)), Resources: map[string]rollout.Resource{}}
	for _, c := range f.Clusters {
		inputs.Clusters[c.ID] = f.inputsOf(c)
	}
	for _, r := range f.Resources {
		inputs.Resources[r.Key()] = r
	}
	return inputs
}

func (f *Fleet) copies() []assignment.Copy {
	copies := make([]assignment.Copy, len(f.Resources))
	for i, r := range f.Resources {
		copies[i] = r.Copy
	}
	return copies
}

// targets returns all of the fleet's clusters as targeting sees them.
func (f *Fleet) targets() []target.Cluster {
	all := make([]target.Cluster, len(f.Clusters))
	for i, c := range f.Clusters {
		all[i] = f.Target(c)
	}
	return all
}

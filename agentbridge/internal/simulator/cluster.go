package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/agentbridge/internal/uplink"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// parallelReleases is as many as the agent fetches content for at once.
const parallelReleases = 4

var errNoObjects = errors.New("a simulated cluster has no objects")

// cluster is a hub.Engine that asks of the hub all that the real one does. It
// fetches and verifies each set, and the content of each release that changes.
// Where the real one runs Helm, it keeps the values and calls the release ready.
type cluster struct {
	link *uplink.Link

	mu sync.Mutex
	// staged and sources are by source.
	staged   map[string]stagedSet
	sources  map[string]wire.SourceReport
	releases map[assignment.Release]release
	changed  chan struct{}
}

type stagedSet struct {
	assignment.Set
	digest digest.Digest
}

type release struct {
	status wire.ReleaseStatus
	values json.RawMessage
}

func newCluster() *cluster {
	return &cluster{
		staged: map[string]stagedSet{}, sources: map[string]wire.SourceReport{},
		releases: map[assignment.Release]release{}, changed: make(chan struct{}),
	}
}

func (c *cluster) Stage(ctx context.Context, d wire.Delivery) error {
	data, err := c.link.Blob(ctx, d.Set)
	if err != nil {
		return err
	}
	set, err := assignment.DecodeSet(data, d.Set)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.staged[d.Source] = stagedSet{set, d.Set}
	return nil
}

func (c *cluster) Apply(ctx context.Context, _ string, d wire.Delivery) (wire.Result, error) {
	due, total, err := c.activate(d)
	if err != nil {
		return wire.Result{}, err
	}
	specs, content := make([]assignment.Spec, len(due)), make([]digest.Digest, len(due))
	for i, a := range due {
		if specs[i], err = a.Open(); err != nil {
			return wire.Result{}, err
		}
		content[i] = specs[i].Content
	}
	c.link.Expect(content)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReleases)
	for i, a := range due {
		group.Go(func() error { return c.install(ctx, a, specs[i]) })
	}
	return wire.Result{Ready: total}, group.Wait()
}

// activate makes a staged set current, and returns those of its assignments that are not in place.
func (c *cluster) activate(d wire.Delivery) (due []assignment.Assignment, total int, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.announce()
	set := c.staged[d.Source]
	if set.digest != d.Set {
		return nil, 0, errors.New("the set is not staged")
	}
	report := wire.SourceReport{Source: d.Source, Generation: d.Generation, Set: d.Set}
	for _, a := range set.Assignments {
		r := c.releases[a.Release]
		if r.status.Digest != a.Digest || !r.status.State.Ready() {
			r.status = wire.ReleaseStatus{
				Bundle: a.Bundle, Release: a.Release, Digest: a.Digest, Revision: r.status.Revision, State: wire.StateApplying, Since: time.Now(),
			}
			c.releases[a.Release], due = r, append(due, a)
		}
		report.Releases = append(report.Releases, r.status)
	}
	c.sources[d.Source] = report
	return due, len(set.Assignments), nil
}

func (c *cluster) install(ctx context.Context, a assignment.Assignment, spec assignment.Spec) error {
	data, err := c.link.Blob(ctx, spec.Content)
	if err != nil {
		return err
	}
	if _, err := assignment.DecodeContent(data, spec.Content); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.releases[a.Release]
	r.status.State, r.status.Since, r.values = wire.StateReady, time.Now(), spec.Values
	r.status.Revision++
	c.releases[a.Release] = r
	c.announce()
	return nil
}

func (c *cluster) Remove(_ context.Context, removals wire.Removals) (wire.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, removal := range removals.Removals {
		delete(c.releases, removal.Release)
	}
	return wire.Result{Ready: len(removals.Removals)}, nil
}

func (c *cluster) Diff(context.Context, wire.DiffRequest) (wire.Diffs, error) {
	return wire.Diffs{}, errNoObjects
}

func (c *cluster) Inspect(context.Context, wire.InspectRequest) (wire.Inspection, error) {
	return wire.Inspection{}, errNoObjects
}

func (c *cluster) Repair(context.Context, wire.RepairRequest) ([]wire.ReleaseRepair, error) {
	return nil, errNoObjects
}

func (c *cluster) Report() wire.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	var report wire.Report
	for _, name := range slices.Sorted(maps.Keys(c.sources)) {
		source := c.sources[name]
		source.Releases = slices.Clone(source.Releases)
		for i, status := range source.Releases {
			source.Releases[i] = c.releases[status.Release].status
		}
		report.Sources = append(report.Sources, source)
	}
	return report
}

func (c *cluster) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// Pause has nothing to stop: a simulated cluster does nothing by itself.
func (c *cluster) Pause(context.Context, bool, []string) error { return nil }

// announce is called with mu held.
func (c *cluster) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// values returns those that each bundle was last installed with.
func (c *cluster) values() map[string]json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	values := map[string]json.RawMessage{}
	for _, r := range c.releases {
		values[r.status.Bundle] = r.values
	}
	return values
}

// forget loses all releases, as a cluster does that is restored from an early backup.
func (c *cluster) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.sources)
	clear(c.releases)
	c.announce()
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

// trial is one run, on a hub of its own.
type trial struct {
	options
	*table
	dir   string
	fleet []api.NewCluster
	// hub is the first of the workers. Each has a simulator for its part of the fleet.
	hub        *local.Hub
	workers    []*local.Hub
	simulators []*simulated.Fleet
	// stack is nil for an embedded hub.
	stack    *stack
	cleanups []func()
	// profiler is where the first worker serves its profiles.
	profiler string

	mu sync.Mutex
	// peaks and spent are the memory and the CPU of the workers' runs that were killed.
	peaks map[*local.Hub]float64
	spent float64
}

func (t *trial) atEnd(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) run(ctx context.Context, steps ...func(context.Context) error) error {
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	if err := t.startHub(ctx); err != nil {
		return err
	}
	for _, step := range append([]func(context.Context) error{t.startFleet}, steps...) {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nThe end of the hub's log:\n%s", err, process.Tail(t.hub.Log, 20))
		}
	}
	return nil
}

func (t *trial) startHub(ctx context.Context) (err error) {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	if t.workerCount > 0 {
		err = t.startStack(ctx)
	} else {
		t.workers = make([]*local.Hub, 1)
		t.workers[0], err = local.NewHub(ctx, t.programs, t.dir)
	}
	if err != nil {
		return err
	}
	t.hub, t.peaks = t.workers[0], map[*local.Hub]float64{}
	if err := t.offerProfiles(ctx); err != nil {
		return err
	}
	for _, w := range t.workers {
		t.atEnd(w.Kill)
		w.Args = append(w.Args, "--check-in-interval", t.checkIn.String())
		if err = w.Start(ctx); err == nil && t.stack != nil {
			err = writeConfig(ctx, w)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) startFleet(ctx context.Context) error {
	for i := range t.clusters {
		t.fleet = append(t.fleet, newCluster(i))
	}
	for i, w := range t.workers {
		part := t.fleet[i*t.clusters/len(t.workers) : (i+1)*t.clusters/len(t.workers)]
		simulator, err := simulated.Start(ctx, simulated.Options{Hub: w, Workspace: workspace, Clusters: part, Programs: t.programs, Dir: w.Data})
		if err != nil {
			return err
		}
		t.atEnd(simulator.Kill)
		t.simulators = append(t.simulators, simulator)
		progress("  %d clusters have joined", len(part))
	}
	if t.stack != nil {
		t.stack.link.Delay(roundTrip / 2)
	}
	return nil
}

// kill ends a worker, and keeps what it has used.
func (t *trial) kill(w *local.Hub) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	peak, peakErr := peakOf(w.Process().PID())
	cpu, cpuErr := cpuOf(w.Process().PID())
	t.peaks[w], t.spent = max(t.peaks[w], peak), t.spent+cpu
	w.Kill()
	return errors.Join(peakErr, cpuErr)
}

// verify asks the simulators, not the hub, what the clusters run.
func (t *trial) verify(ctx context.Context, version string) error {
	held := map[string]map[string]json.RawMessage{}
	for _, simulator := range t.simulators {
		values, err := simulator.Values(ctx)
		if err != nil {
			return err
		}
		maps.Copy(held, values)
	}
	return verify(held, t.fleet, t.bundles, version)
}

// timed records how long work takes, and the CPU that each part spends meanwhile.
func (t *trial) timed(ctx context.Context, m measure, work func() error) error {
	step, _, _ := strings.Cut(m.name, ":")
	defer t.profile(ctx, step)()
	before, err := t.cpu()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := work(); err != nil {
		return err
	}
	t.add(m, time.Since(began).Seconds())
	after, err := t.cpu()
	for _, part := range slices.Sorted(maps.Keys(after)) {
		t.add(measure{name: step + ": CPU of " + part, format: seconds}, after[part]-before[part])
	}
	return err
}

const hubPart = "the hub"

// cpu returns the seconds that each part of the trial has used.
func (t *trial) cpu() (used map[string]float64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	used = map[string]float64{hubPart: t.spent}
	add := func(part string, pid int) {
		spent, failure := cpuOf(pid)
		used[part], err = used[part]+spent, errors.Join(err, failure)
	}
	for _, w := range t.workers {
		if w.Running() {
			add(hubPart, w.Process().PID())
		}
	}
	for _, simulator := range t.simulators {
		add("the simulators", simulator.Process().PID())
	}
	if t.stack != nil {
		add("Temporal", t.stack.temporal.Process().PID())
		add("the delay to PostgreSQL", os.Getpid())
		used["PostgreSQL"] = cpuOfFamily(t.stack.postgres.PID())
	}
	return used, err
}

func (t *trial) cli(ctx context.Context, args ...string) (string, error) {
	cmd := t.hub.Command(ctx, args...)
	cmd.SysProcAttr = process.Attributes()
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("slipway %s: %w\n%s", args[0], err, out[max(0, len(out)-4096):])
	}
	return string(out), err
}

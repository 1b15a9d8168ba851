package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

const (
	readyTarget   = 60
	statusTarget  = 1
	restTarget    = 0.25
	memoryTarget  = 1536
	historyTarget = 10000
)

// trial is one run, on a hub of its own with default settings.
type trial struct {
	options
	*table
	dir    string
	fleet  []api.NewCluster
	hub    *local.Hub
	agents *simulated.Fleet
	// peak is the hub's memory before its restart.
	peak float64
}

func benchFleet(ctx context.Context, o options, dir string) error {
	results := newTable()
	for i := range o.runs {
		progress("Run %d of %d: %d simulated clusters × %d bundles", i+1, o.runs, o.clusters, o.bundles)
		t := &trial{options: o, table: results, dir: filepath.Join(dir, fmt.Sprint("run-", i))}
		if err := t.run(ctx, t.install, t.status, t.atRest, t.restart, t.upgrade, t.footprint, t.histories); err != nil {
			return err
		}
	}
	return results.print(fmt.Sprintf("%d simulated clusters × %d bundles, on one embedded hub. After every rollout, all %d releases held their own values.",
		o.clusters, o.bundles, o.clusters*o.bundles))
}

func (t *trial) run(ctx context.Context, steps ...func(context.Context) error) (err error) {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	if t.hub, err = local.NewHub(ctx, t.programs, t.dir); err != nil {
		return err
	}
	defer t.hub.Kill()
	if err := t.hub.Start(ctx); err != nil {
		return err
	}
	for i := range t.clusters {
		t.fleet = append(t.fleet, newCluster(i))
	}
	t.agents, err = simulated.Start(ctx, simulated.Options{Hub: t.hub, Workspace: workspace, Clusters: t.fleet, Programs: t.programs, Dir: t.dir})
	if err != nil {
		return err
	}
	defer t.agents.Kill()

	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nThe end of the hub's log:\n%s", err, process.Tail(t.hub.Log, 20))
		}
	}
	return nil
}

func (t *trial) install(ctx context.Context) error { return t.deploy(ctx, "Install: all ready", "v1") }

func (t *trial) upgrade(ctx context.Context) error {
	return t.deploy(ctx, "Upgrade of all, right after: all ready", "v2")
}

func (t *trial) deploy(ctx context.Context, name, version string) error {
	dir := filepath.Join(t.dir, version)
	if err := os.CopyFS(dir, folder(t.bundles, version, templates)); err != nil {
		return err
	}
	err := t.timed(measure{name, seconds, readyTarget}, func() error {
		_, err := t.cli(ctx, "deploy", dir, "--name", sourceName, "--path", "*", "--all", "--require-all", "--timeout", "10m")
		return err
	})
	if err != nil {
		return err
	}
	held, err := t.agents.Values(ctx)
	if err != nil {
		return err
	}
	return verify(held, t.fleet, t.bundles, version)
}

func (t *trial) status(ctx context.Context) error {
	return t.timed(measure{"slipway status", seconds, statusTarget}, func() error {
		out, err := t.cli(ctx, "status")
		if all := fmt.Sprintf("%d/%[1]d releases ready", t.clusters*t.bundles); err == nil && !strings.Contains(out, all) {
			return fmt.Errorf("slipway status does not say %q:\n%s", all, out)
		}
		return err
	})
}

func (t *trial) atRest(ctx context.Context) error {
	before, err := cpuOf(t.hub.Process().PID())
	if err != nil {
		return err
	}
	if err := sleep(ctx, t.rest); err != nil {
		return err
	}
	after, err := cpuOf(t.hub.Process().PID())
	t.add(measure{"Hub at rest", "%.3f cores", restTarget}, (after-before)/t.rest.Seconds())
	return err
}

// restart kills the hub, and keeps it down until every agent has missed a check-in and keeps trying.
func (t *trial) restart(ctx context.Context) (err error) {
	if t.peak, err = peakOf(t.hub.Process().PID()); err != nil {
		return err
	}
	t.hub.Kill()
	if err := sleep(ctx, wire.DefaultTiming.CheckIn.Std()); err != nil {
		return err
	}
	// Any later, and a cluster would count as offline although its hub is up.
	return t.timed(measure{"Hub restart: all checked in again", seconds, wire.DefaultTiming.Offline().Seconds()}, func() error {
		began := time.Now()
		if err := t.hub.Start(ctx); err != nil {
			return err
		}
		return t.agents.AwaitCheckIns(ctx, began)
	})
}

func (t *trial) footprint(context.Context) error {
	hub, hubErr := peakOf(t.hub.Process().PID())
	agents, agentsErr := peakOf(t.agents.Process().PID())
	store, storeErr := sizeOf(filepath.Join(t.hub.Data, "slipway.db"))
	temporal, temporalErr := sizeOf(filepath.Join(t.hub.Data, "temporal.db"))
	t.add(measure{"Hub's peak memory", mebibytes, memoryTarget}, max(hub, t.peak))
	t.add(measure{name: "Simulator's peak memory", format: mebibytes}, agents)
	t.add(measure{name: "Store on disk", format: mebibytes}, store)
	t.add(measure{name: "Temporal on disk", format: mebibytes}, temporal)
	return errors.Join(hubErr, agentsErr, storeErr, temporalErr)
}

func (t *trial) histories(ctx context.Context) error {
	conn, err := grpc.NewClient(t.hub.Temporal, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	temporal := workflowservice.NewWorkflowServiceClient(conn)
	var longest, total int64
	for list := (&workflowservice.ListWorkflowExecutionsRequest{Namespace: "slipway"}); ; {
		page, err := temporal.ListWorkflowExecutions(ctx, list)
		if err != nil {
			return err
		}
		for _, run := range page.GetExecutions() {
			// The list has no length for a run that it still takes to be open.
			described, err := temporal.DescribeWorkflowExecution(ctx, &workflowservice.DescribeWorkflowExecutionRequest{Namespace: list.Namespace, Execution: run.GetExecution()})
			if err != nil {
				return err
			}
			events := described.GetWorkflowExecutionInfo().GetHistoryLength()
			longest, total = max(longest, events), total+events
		}
		if list.NextPageToken = page.GetNextPageToken(); len(list.NextPageToken) == 0 {
			break
		}
	}
	if total == 0 {
		return errors.New("no history was found in Temporal")
	}
	t.add(measure{"Longest history", "%.0f events", historyTarget}, float64(longest))
	t.add(measure{name: "All histories", format: "%.0f events"}, float64(total))
	return nil
}

// timed records how long work takes, and the CPU that the hub and the simulator spend meanwhile.
func (t *trial) timed(m measure, work func() error) error {
	hubBefore, agentsBefore, err := t.cpu()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := work(); err != nil {
		return err
	}
	t.add(m, time.Since(began).Seconds())
	hub, agents, err := t.cpu()
	step, _, _ := strings.Cut(m.name, ":")
	t.add(measure{name: step + ": hub's CPU", format: seconds}, hub-hubBefore)
	t.add(measure{name: step + ": simulator's CPU", format: seconds}, agents-agentsBefore)
	return err
}

func (t *trial) cpu() (hub, agents float64, err error) {
	if t.hub.Running() {
		if hub, err = cpuOf(t.hub.Process().PID()); err != nil {
			return 0, 0, err
		}
	}
	agents, err = cpuOf(t.agents.Process().PID())
	return hub, agents, err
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

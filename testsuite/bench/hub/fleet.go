package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	statusTarget  = 1
	historyTarget = 10000
	deployTimeout = "40m"
)

// targets are the limits that differ between one embedded hub with 1,000 clusters and three workers with 10,000.
type targets struct{ ready, rest, memory, reconnect, pageMillis float64 }

func (o options) targets() targets {
	if o.workerCount > 0 {
		return targets{ready: 360, rest: 0.5, memory: 4096, reconnect: 120, pageMillis: 1000}
	}
	// Any later, and a cluster would count as offline although its hub is up.
	return targets{ready: 12, rest: 0.25, memory: 700, reconnect: o.offline().Seconds(), pageMillis: 300}
}

func (o options) offline() time.Duration {
	return wire.Timing{CheckIn: duration.Duration(o.checkIn)}.Offline()
}

func benchFleet(ctx context.Context, o options, dir string) error {
	results, hub := newTable(), "one embedded hub"
	for i := range o.runs {
		progress("Run %d of %d: %d simulated clusters × %d bundles", i+1, o.runs, o.clusters, o.bundles)
		t := &trial{options: o, table: results, dir: filepath.Join(dir, fmt.Sprint("run-", i))}
		steps := []func(context.Context) error{t.install, t.status, t.atRest, t.restart, t.upgrade, t.histories, t.footprint}
		if o.workerCount > 0 {
			hub = fmt.Sprintf("%d workers, with PostgreSQL %s away and an outside Temporal", o.workerCount, roundTrip)
			steps = []func(context.Context) error{t.disturbed(t.install), t.status, t.atRest, t.restart, t.console, t.histories, t.footprint}
		}
		if err := t.run(ctx, steps...); err != nil {
			return err
		}
	}
	return results.print(fmt.Sprintf("%d simulated clusters × %d bundles, on %s. After every rollout, all %d releases held their own values.",
		o.clusters, o.bundles, hub, o.clusters*o.bundles))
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
	err := t.timed(ctx, measure{name, seconds, t.targets().ready}, func() error {
		_, err := t.cli(ctx, "deploy", dir, "--name", sourceName, "--path", "*", "--all", "--require-all", "--timeout", deployTimeout)
		return err
	})
	if err != nil {
		return err
	}
	return t.verify(ctx, version)
}

func (t *trial) status(ctx context.Context) error {
	return t.timed(ctx, measure{"slipway status", seconds, statusTarget}, func() error {
		out, err := t.cli(ctx, "status")
		if all := fmt.Sprintf("%d/%[1]d releases ready", t.clusters*t.bundles); err == nil && !strings.Contains(out, all) {
			return fmt.Errorf("slipway status does not say %q:\n%s", all, out)
		}
		return err
	})
}

func (t *trial) atRest(ctx context.Context) error {
	defer t.profile(ctx, "At rest")()
	before, err := t.cpu()
	if err != nil {
		return err
	}
	if err := sleep(ctx, t.rest); err != nil {
		return err
	}
	after, err := t.cpu()
	t.add(measure{"At rest: the hub", "%.3f cores", t.targets().rest}, (after[hubPart]-before[hubPart])/t.rest.Seconds())
	for _, part := range slices.Sorted(maps.Keys(after)) {
		if part != hubPart {
			t.add(measure{name: "At rest: " + part, format: "%.3f cores"}, (after[part]-before[part])/t.rest.Seconds())
		}
	}
	return err
}

// restart kills the hub, and keeps it down until every agent has missed a check-in and keeps trying.
func (t *trial) restart(ctx context.Context) error {
	for _, w := range t.workers {
		if err := t.kill(w); err != nil {
			return err
		}
	}
	if err := sleep(ctx, t.checkIn); err != nil {
		return err
	}
	return t.timed(ctx, measure{"Hub restart: all checked in again", seconds, t.targets().reconnect}, func() error {
		began := time.Now()
		for _, w := range t.workers {
			if err := w.Start(ctx); err != nil {
				return err
			}
		}
		return t.simulators[0].AwaitCheckIns(ctx, began)
	})
}

// footprint ends the hub.
func (t *trial) footprint(context.Context) error {
	var hub, agents float64
	for _, w := range t.workers {
		if err := t.kill(w); err != nil {
			return err
		}
		hub += t.peaks[w]
	}
	for _, simulator := range t.simulators {
		peak, err := peakOf(simulator.Process().PID())
		if err != nil {
			return err
		}
		agents += peak
	}
	t.add(measure{"Hub's peak memory", mebibytes, t.targets().memory}, hub)
	t.add(measure{name: "Simulators' peak memory", format: mebibytes}, agents)
	if t.stack != nil {
		return nil
	}
	store, storeErr := sizeOf(filepath.Join(t.hub.Data, "slipway.db"))
	temporal, temporalErr := sizeOf(filepath.Join(t.hub.Data, "temporal.db"))
	t.add(measure{name: "Store on disk", format: mebibytes}, store)
	t.add(measure{name: "Temporal on disk", format: mebibytes}, temporal)
	return errors.Join(storeErr, temporalErr)
}

func (t *trial) dialTemporal() (*grpc.ClientConn, error) {
	return grpc.NewClient(t.hub.Temporal, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
}

func (t *trial) histories(ctx context.Context) error {
	conn, err := t.dialTemporal()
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

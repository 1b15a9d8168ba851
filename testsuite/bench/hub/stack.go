package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/postgres"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// roundTrip is what the way to PostgreSQL adds to each statement.
const roundTrip = time.Millisecond

// temporalSettings are those that docs/performance.md gives for thousands of clusters.
var temporalSettings = []string{
	"frontend.namespaceCount=100000", "frontend.rps=100000", "frontend.namespaceRPS=100000", "matching.rps=100000",
	"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1", "history.maximumBufferedEventsBatch=1000",
	"history.transferProcessorSchedulerWorkerCount=8", `matching.ephemeralDataUpdateInterval="1h"`, `matching.backlogMetricsEmitInterval="1h"`,
}

// stack is what several workers share. There is no balancer: each worker serves a part of the fleet.
type stack struct {
	temporal *local.Temporal
	postgres *postgres.Server
	link     *faults.Link
	// database is the store's URL, without the delay.
	database string
}

// startStack prepares the trial's workers.
func (t *trial) startStack(ctx context.Context) error {
	server, err := postgres.New(ctx)
	if err != nil {
		return err
	}
	t.atEnd(func() { _ = server.Close() })
	s := &stack{postgres: server}
	if s.database, err = server.NewDatabase(ctx); err != nil {
		return err
	}
	if s.link, err = faults.StartLink(server.Address); err != nil {
		return err
	}
	t.atEnd(s.link.Close)
	far, err := url.Parse(s.database)
	if err != nil {
		return err
	}
	far.Host = s.link.Address

	if s.temporal, err = local.NewTemporal(ctx, t.dir, "slipway"); err != nil {
		return err
	}
	for _, setting := range temporalSettings {
		s.temporal.Args = append(s.temporal.Args, "--dynamic-config-value", setting)
	}
	t.atEnd(s.temporal.Kill)
	key := filepath.Join(t.dir, "hub.key")
	if err := errors.Join(s.temporal.Start(ctx), os.WriteFile(key, []byte(seal.NewKey()), 0o600)); err != nil {
		return err
	}
	for i := range t.workerCount {
		w, err := local.NewWorker(ctx, t.programs, t.dir, fmt.Sprint("worker-", i))
		if err != nil {
			return err
		}
		w.Temporal = s.temporal.Address
		w.Args = append(w.Args, "--database", far.String(), "--key-file", key, "--temporal", w.Temporal, "--temporal-namespace", "slipway")
		t.workers = append(t.workers, w)
	}
	t.stack = s
	return nil
}

// writeConfig gives the CLI a way to one worker of a stack.
func writeConfig(ctx context.Context, w *local.Hub) error {
	config, err := exec.CommandContext(ctx, w.Path, slices.Concat([]string{"admin-config"}, w.Args)...).Output()
	if err != nil {
		return fmt.Errorf("get an admin's config: %w", err)
	}
	return os.WriteFile(w.Config(), config, 0o600)
}

// disturbed runs a rollout. It kills the last worker when half the clusters have their records,
// starts it again, and notes the most clusters that the store had as offline at once.
func (t *trial) disturbed(rollout func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		db, err := pgx.Connect(ctx, t.stack.database)
		if err != nil {
			return err
		}
		defer db.Close(ctx)
		ended := make(chan error, 1)
		go func() { ended <- rollout(ctx) }()
		for most, killed := 0, false; ; {
			select {
			case err := <-ended:
				t.add(measure{name: "Most clusters offline at once", format: "%.0f"}, float64(most))
				return err
			case <-time.After(2 * time.Second):
			}
			var offline, recorded int
			err := db.QueryRow(ctx, `SELECT (SELECT count(*) FROM clusters WHERE last_seen < $1), (SELECT count(*) FROM records)`,
				time.Now().Add(-t.offline()).UnixMilli()).Scan(&offline, &recorded)
			if most = max(most, offline); err == nil && !killed && recorded >= t.clusters/2 {
				progress("  Killing a worker, with %d clusters recorded", recorded)
				last := t.workers[len(t.workers)-1]
				killed, err = true, errors.Join(t.kill(last), last.Start(ctx))
			}
			if err != nil {
				return err
			}
		}
	}
}

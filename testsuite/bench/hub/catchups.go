package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

const (
	// forgetful is how many clusters take turns to lose their releases, so that catch-ups overlap.
	forgetful = 12
	// gated is the number of the rollout that waits.
	gated     = 2
	lookEvery = 20 * time.Millisecond
)

func benchCatchUps(ctx context.Context, o options, dir string) error {
	o.clusters, o.bundles, o.workerCount, o.checkIn = forgetful, 1, 0, time.Second
	t := &trial{options: o, table: newTable(), dir: filepath.Join(dir, "run")}
	if err := t.run(ctx, t.install, t.holdAtGate, t.outlastCatchUps, t.histories, t.footprint); err != nil {
		return err
	}
	return t.print(fmt.Sprintf("A rollout waited at a gate through %d catch-ups of simulated clusters, and then ended in the run that it began in.", o.catchUps))
}

// holdAtGate starts a rollout of v2, which passes the dev clusters and then waits for approval.
func (t *trial) holdAtGate(ctx context.Context) error {
	dir, block := filepath.Join(t.dir, "v2"), filepath.Join(t.dir, "rollout.yaml")
	if err := errors.Join(os.CopyFS(dir, folder(t.bundles, "v2", templates)), os.WriteFile(block, []byte(gatedWaves), 0o600)); err != nil {
		return err
	}
	out, err := t.cli(ctx, "deploy", dir, "--name", sourceName, "--path", "*", "--all", "--rollout", block, "--timeout", "10m")
	if !strings.Contains(out, "--gate wave-rest") {
		return errors.Join(errors.New("the second rollout does not wait for approval"), err)
	}
	return nil
}

func (t *trial) outlastCatchUps(ctx context.Context) error {
	began, err := t.runOfGated(ctx)
	if err != nil {
		return err
	}
	if err := t.timed(ctx, measure{name: "Catch-ups: all ended", format: seconds}, func() error { return t.causeCatchUps(ctx) }); err != nil {
		return err
	}
	name := fmt.Sprint(sourceName, "/", gated)
	if _, err := t.cli(ctx, "rollout", "approve", name); err != nil {
		return err
	}
	if _, err := t.cli(ctx, "rollout", "watch", name); err != nil {
		return err
	}
	ended, err := t.runOfGated(ctx)
	if err == nil && ended != began {
		err = errors.New("the rollout's workflow was started again")
	}
	return errors.Join(err, t.verify(ctx, "v2"))
}

// causeCatchUps has one cluster after the other lose its releases, each once the last has been given its catch-up.
func (t *trial) causeCatchUps(ctx context.Context) error {
	admin, err := simulated.AdminOf(t.hub)
	if err != nil {
		return err
	}
	for i := range t.catchUps + forgetful {
		number := gated + 1 + i
		if i >= forgetful {
			if err := awaitCatchUp(ctx, admin, number-forgetful); err != nil {
				return err
			}
		}
		if i >= t.catchUps {
			continue
		}
		cluster := t.fleet[i%forgetful].Name
		if err := errors.Join(t.simulators[0].Forget(ctx, cluster), sweepUntil(ctx, admin, cluster, number)); err != nil {
			return err
		}
		if (i+1)%1000 == 0 {
			progress("  %d catch-ups at %s", i+1, time.Now().Format(time.TimeOnly))
		}
	}
	return nil
}

// sweepUntil hurries the hub's sweep, by resuming a cluster that is not paused, until it has added a rollout.
func sweepUntil(ctx context.Context, admin *transport.Client, cluster string, number int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	method, path := api.PauseCluster.With(workspace, cluster)
	for {
		if err := errors.Join(sleep(ctx, lookEvery), admin.Call(ctx, method, path, api.PauseSome{}, nil)); err != nil {
			return fmt.Errorf("wait for the catch-up of %s: %w", cluster, err)
		}
		if _, err := getRollout(ctx, admin, number); transport.StatusOf(err) != http.StatusNotFound {
			return err
		}
	}
}

func awaitCatchUp(ctx context.Context, admin *transport.Client, number int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		r, err := getRollout(ctx, admin, number)
		switch {
		case err != nil:
			return fmt.Errorf("wait for the end of rollout %d: %w", number, err)
		case r.Kind == api.KindCatchUp && r.State == api.RolloutSucceeded:
			return nil
		case r.State.Ended():
			return fmt.Errorf("%s (%s) is %s: %s", r.Name(), r.Kind, r.State, r.Step)
		}
		_ = sleep(ctx, lookEvery) // The next request fails too.
	}
}

func getRollout(ctx context.Context, admin *transport.Client, number int) (r api.Rollout, err error) {
	method, path := api.GetRollout.With(workspace, sourceName, strconv.Itoa(number))
	err = admin.Call(ctx, method, path, nil, &r)
	return r, err
}

func (t *trial) runOfGated(ctx context.Context) (string, error) {
	conn, err := t.dialTemporal()
	if err != nil {
		return "", err
	}
	defer conn.Close()
	id := flow.RolloutWorkflowID(rollout.SourceID{Workspace: workspace, Name: sourceName}.Rollout(gated))
	described, err := workflowservice.NewWorkflowServiceClient(conn).DescribeWorkflowExecution(ctx,
		&workflowservice.DescribeWorkflowExecutionRequest{Namespace: "slipway", Execution: &commonpb.WorkflowExecution{WorkflowId: id}})
	return described.GetWorkflowExecutionInfo().GetExecution().GetRunId(), err
}

// Command hub measures how far one hub scales, and says which targets it meets.
//
// Its clusters are simulated: the agents' links, the gateway, Temporal and the
// store are real, and only Kubernetes and Helm are left out. It runs on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

type options struct {
	runs, clusters, bundles   int
	planClusters, planBundles int
	workerCount, sources      int
	catchUps, rollouts        int
	rest, checkIn             time.Duration
	programs, memory          string
	profiles                  string
	console                   bool
}

func main() {
	var o options
	flag.IntVar(&o.runs, "runs", 3, "runs to take the median of")
	flag.IntVar(&o.clusters, "clusters", 1000, "simulated clusters on the hub; 0 leaves this part out")
	flag.IntVar(&o.bundles, "bundles", 20, "bundles on each simulated cluster")
	flag.IntVar(&o.workerCount, "workers", 0, "workers on PostgreSQL and an outside Temporal; 0 is one embedded hub")
	flag.IntVar(&o.sources, "sources", 0, "measure only this many sources that roll out at once")
	flag.IntVar(&o.catchUps, "catch-ups", 0, "measure only a rollout that waits at a gate through this many catch-ups")
	flag.DurationVar(&o.rest, "rest", time.Minute, "how long to watch the hub at rest; an agent's long poll lasts a minute")
	flag.DurationVar(&o.checkIn, "check-in-interval", wire.DefaultTiming.CheckIn.Std(), "how often the clusters check in")
	flag.IntVar(&o.planClusters, "plan-clusters", 10000, "clusters in the largest plan, beside a tenth and a half of it; 0 leaves this part out")
	flag.IntVar(&o.planBundles, "plan-bundles", 50, "bundles in each plan")
	flag.StringVar(&o.programs, "programs", "", "folder with slipway, slipway-worker and simulator (default: build them)")
	flag.StringVar(&o.memory, "memory", "", "measure only the memory of these cases: data,source,index,rollouts")
	flag.IntVar(&o.rollouts, "rollouts", 1000, "rollouts in the memory case of that name")
	flag.StringVar(&o.profiles, "profiles", "", "folder in which to save the first worker's profiles of each step")
	flag.BoolVar(&o.console, "console", false, "measure only the console's pages")
	flag.Parse()
	if flag.NArg() > 0 || min(o.runs, o.bundles, o.planBundles, o.rollouts) < 1 || o.rest <= 0 || min(o.clusters, o.workerCount, o.sources, o.catchUps) < 0 || (o.planClusters != 0 && o.planClusters < 10) {
		fmt.Fprintln(os.Stderr, "bench: it takes no arguments; --plan-clusters must be 0 or at least 10, --clusters at least 0, and other numbers above 0")
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails if the hub gets anything wrong. A missed target is only reported.
func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "slipway-bench-hub-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Printf("%s/%s, %d cores. Medians of %d runs, with their range.\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), o.runs)
	if o.clusters > 0 || o.memory != "" {
		if o.programs == "" {
			progress("Building the programs")
			o.programs = dir
			if err := errors.Join(local.Build(ctx, dir), simulated.Build(ctx, dir)); err != nil {
				return err
			}
		}
		if o.memory != "" {
			return benchMemory(ctx, o, dir)
		}
		if o.sources > 0 {
			return benchSources(ctx, o, dir)
		}
		if o.catchUps > 0 {
			return benchCatchUps(ctx, o, dir)
		}
		if o.console {
			return benchConsole(ctx, o, dir)
		}
		if err := benchFleet(ctx, o, dir); err != nil {
			return err
		}
	}
	if o.planClusters > 0 {
		return benchPlanning(ctx, o, dir)
	}
	return nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

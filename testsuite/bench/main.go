// Command bench measures Slipway's real programs on real API servers, against
// the least that a Helm release can cost and against the helm CLI.
// docs/performance.md has the method. It needs Linux, for /proc.
//
// It exits with 1 if a cluster does not hold what it should. A missed target is
// only marked, since a busy machine can miss any.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
	"github.com/slipway-cd/slipway/testsuite/internal/isolate"
)

// options are the flags.
type options struct {
	workloads                  []string
	large                      bool
	clusters, bundles, runs    int
	helmBundles, crds, crowded int
	linked                     int
	programs                   string
	// public has the charts of the workload of that name.
	public []chartdir.Chart
}

func main() {
	o, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // It would leave the temporary folders behind.
	if err = runSafely(ctx, o); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil {
		if !errors.Is(err, isolate.ErrReported) {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
		os.Exit(1)
	}
}

func parse(args []string, usage io.Writer) (options, error) {
	var o options
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	set := flag.NewFlagSet("bench", flag.ContinueOnError)
	set.SetOutput(usage)
	chosen := set.String("workloads", "fleet,crowded,graph,crash,realistic", "the workloads to run")
	charts := set.String("charts", "", "a `folder` of charts, as for make compare; it changes the default to -workloads public")
	only := set.String("only", "", "install only the charts whose names match this `regexp`")
	set.BoolVar(&o.large, "large", false, "change the defaults to -workloads fleet -clusters 50 -helm-bundles 0")
	set.IntVar(&o.clusters, "clusters", 10, "the clusters of the fleet workload; the others use one")
	set.IntVar(&o.bundles, "bundles", 50, "the bundles on each cluster")
	set.IntVar(&o.runs, "runs", 3, "the runs that each median is taken of")
	set.IntVar(&o.helmBundles, "helm-bundles", 25, "how many of the bundles the helm CLI deploys, as it is compared by time per release; 0 leaves it out")
	set.IntVar(&o.crowded, "crowded", 500, "the releases on the crowded cluster")
	set.IntVar(&o.linked, "linked", 1000, "the bundles of the graph workload")
	set.IntVar(&o.crds, "crds", 100, "the CRDs beside the realistic charts")
	set.StringVar(&o.programs, "programs", os.Getenv(programsVariable), "a `folder` with the programs to measure (default: build this checkout's)")
	if err := set.Parse(args); err != nil {
		return o, err
	}
	if o.large {
		*chosen, o.clusters, o.helmBundles = "fleet", 50, 0
	}
	if *charts != "" {
		*chosen = publicName
	}
	_ = set.Parse(args) // What was given overrides these too.
	o.workloads, o.helmBundles = strings.Split(*chosen, ","), min(o.helmBundles, o.bundles)
	for _, name := range o.workloads {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("-workloads: %q is unknown: use %s", name, strings.Join(names, ", "))
		}
	}
	switch {
	case set.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: choose workloads with -workloads", set.Arg(0))
	case min(o.clusters, o.bundles, o.runs, o.crowded, o.linked) < 1:
		return o, errors.New("-clusters, -bundles, -runs, -crowded and -linked must be at least 1")
	case min(o.helmBundles, o.crds) < 0:
		return o, errors.New("-helm-bundles and -crds cannot be negative")
	case slices.Contains(o.workloads, publicName) != (*charts != ""):
		return o, errors.New("the workload public and -charts need each other")
	case !slices.Contains(o.workloads, "fleet"):
		o.clusters = 1
	}
	var err error
	if *charts != "" {
		o.public, err = readPublic(*charts, *only)
	}
	return o, err
}

// run writes the results to out, and each measurement to progress as it is made.
func run(ctx context.Context, o options, out, progress io.Writer) error {
	l := &lab{options: o, progress: progress, afterwards: 1500 * time.Millisecond}
	defer l.stop()
	if err := l.start(ctx); err != nil {
		return err
	}
	server, err := l.members[0].Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s/%s, %d cores, %s, Kubernetes %s. Medians of %d runs. No container runs.\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), server.GitVersion, o.runs)
	r := &report{out: out}
	defer r.printTargets()
	for _, w := range workloads {
		if !slices.Contains(o.workloads, w.name) {
			continue
		}
		if err := w.run(ctx, l, r); err != nil {
			if ctx.Err() == nil {
				err = l.withLogs(err)
			}
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

// Command compare takes charts through their whole life with Slipway, Helm 3
// and Helm 4, each on a cluster of its own, and reports where they differ.
// docs/compare.md describes its input and its method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/slipway-cd/slipway/testsuite/internal/isolate"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

var errDiffers = errors.New("some charts differ, or could not be compared")

func main() {
	dir := flag.String("charts", "", "the `folder` that holds a folder for each chart")
	only := flag.String("only", "", "compare only the charts whose names match this `regexp`")
	verbose := flag.Bool("v", false, "list every difference, the intended ones too")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *dir, *only, *verbose)
	stop()
	if err != nil {
		if !errors.Is(err, isolate.ErrReported) {
			fmt.Fprintln(os.Stderr, "compare:", err)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, dir, only string, verbose bool) error {
	if dir == "" {
		return errors.New("name a folder of charts, as in `make compare CHARTS=DIR`")
	}
	pattern, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("read -only: %w", err)
	}
	inputs, err := readInputs(dir, pattern)
	if err != nil {
		return err
	}

	work, err := os.MkdirTemp("", "slipway-compare-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	// This may need the network, so it comes before the isolation.
	tools, err := findTools(ctx, work)
	if err != nil {
		return err
	}
	return isolate.Run(ctx, func() error {
		hub, err := startHub(ctx, tools, work)
		if err != nil {
			return err
		}
		defer hub.Kill()
		return compareAll(ctx, tools, hub, inputs, verbose)
	}, programsVariable+"="+tools.programs)
}

func compareAll(ctx context.Context, tools tools, hub *local.Hub, inputs []input, verbose bool) error {
	var results []result
	for _, in := range inputs {
		r := compareAlone(ctx, tools, hub, in)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		fmt.Println(r.details(verbose))
		results = append(results, r)
	}
	fmt.Print(summary(results))
	for _, r := range results {
		if !r.passed() {
			return errDiffers
		}
	}
	return nil
}

// compareAlone gives a chart new clusters, since its CRDs and webhooks outlive it.
func compareAlone(ctx context.Context, tools tools, hub *local.Hub, in input) result {
	l, err := startLab(ctx, tools, hub)
	if err != nil {
		return result{name: in.Name, err: err}
	}
	defer l.stop()
	return l.compare(ctx, in, "")
}

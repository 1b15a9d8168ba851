package main

import (
	"context"
	"os"

	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/testsuite/internal/isolate"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// programsVariable names a folder that already has Slipway's programs.
const programsVariable = "SLIPWAY_TEST_PROGRAMS"

// runSafely runs charts from outside in a network namespace, where their webhooks lead nowhere.
func runSafely(ctx context.Context, o options) error {
	work := func() error { return run(ctx, o, os.Stdout, os.Stderr) }
	if len(o.public) == 0 {
		return work()
	}
	// These may need the network, so they come before the isolation.
	for _, name := range []string{helmName, "etcd", "kube-apiserver"} {
		if _, err := programs.Find(ctx, name); err != nil {
			return err
		}
	}
	if o.programs == "" {
		dir, err := os.MkdirTemp("", "slipway-bench-programs-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := local.Build(ctx, dir); err != nil {
			return err
		}
		o.programs = dir
	}
	return isolate.Run(ctx, work, programsVariable+"="+o.programs)
}

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const cliffTarget = 2

func benchSources(ctx context.Context, o options, dir string) error {
	results := newTable()
	o.bundles = o.sources
	for i := range o.runs {
		progress("Run %d of %d: %d simulated clusters × %d sources", i+1, o.runs, o.clusters, o.sources)
		t := &trial{options: o, table: results, dir: filepath.Join(dir, fmt.Sprint("run-", i))}
		if err := t.run(ctx, t.manySources, t.footprint); err != nil {
			return err
		}
	}
	return results.print(fmt.Sprintf("%d simulated clusters × %d sources of one bundle each.", o.clusters, o.sources))
}

// manySources rolls one source out alone, and then all at once.
func (t *trial) manySources(ctx context.Context) error {
	one, all := measure{name: "One source: all ready", format: seconds}, measure{name: "All sources at once: all ready", format: seconds}
	if err := t.timed(ctx, one, func() error { return t.deploySources(ctx, 1, "v1") }); err != nil {
		return err
	}
	if err := t.timed(ctx, all, func() error { return t.deploySources(ctx, t.sources, "v2") }); err != nil {
		return err
	}
	t.add(measure{"Time for each assignment, against one source", "%.2f×", cliffTarget}, t.last(all)/float64(t.sources)/t.last(one))
	return t.verify(ctx, "v2")
}

func (t *trial) deploySources(ctx context.Context, count int, version string) error {
	dir := filepath.Join(t.dir, version)
	if err := os.CopyFS(dir, folder(count, version, templates)); err != nil {
		return err
	}
	var deploys errgroup.Group
	for i := range count {
		deploys.Go(func() error {
			_, err := t.cli(ctx, "deploy", dir, "--name", bundleName(i), "--path", bundleName(i), "--all", "--require-all", "--timeout", deployTimeout)
			return err
		})
	}
	return deploys.Wait()
}

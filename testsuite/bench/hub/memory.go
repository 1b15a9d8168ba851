package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

const (
	// largeInputTarget is for inputs that deploy, and chartLimit for those that are refused. Both are in MiB.
	largeInputTarget = 768
	chartLimit       = 2048
)

// memoryCases each run on a hub of their own, with one simulated cluster.
var memoryCases = map[string]func(*trial, context.Context) error{
	"data": (*trial).dataFiles, "source": (*trial).largeSource, "index": (*trial).largeIndex, "rollouts": (*trial).manyRollouts,
}

func benchMemory(ctx context.Context, o options, dir string) error {
	results := newTable()
	o.clusters = 1
	for i := range o.runs {
		for name := range strings.SplitSeq(o.memory, ",") {
			work, ok := memoryCases[name]
			if !ok {
				return fmt.Errorf("--memory has no case %q", name)
			}
			progress("Run %d of %d: %s", i+1, o.runs, name)
			t := &trial{options: o, table: results, dir: filepath.Join(dir, fmt.Sprint(name, "-", i))}
			if err := t.run(ctx, func(ctx context.Context) error { return work(t, ctx) }); err != nil {
				return err
			}
		}
	}
	return results.print("Resident memory of one embedded hub, with its child processes.")
}

// peakDuring records the most that the hub has held so far, plus the most that its children held during work.
func (t *trial) peakDuring(m measure, work func() error) error {
	pid := t.hub.Process().PID()
	var (
		children float64
		sampler  sync.WaitGroup
	)
	over := make(chan struct{})
	sampler.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-over:
				return
			case <-tick:
				children = max(children, residentOfChildren(pid))
			}
		}
	})
	err := work()
	close(over)
	sampler.Wait()
	if err != nil {
		return err
	}
	hub, err := peakOf(pid)
	t.add(m, hub+children)
	return err
}

// deployFiles uploads files as the source, and waits for its rollout.
func (t *trial) deployFiles(ctx context.Context, files remotes.Files, flags ...string) (string, error) {
	dir := filepath.Join(t.dir, "upload")
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)); err != nil {
			return "", err
		}
	}
	return t.cli(ctx, append([]string{"deploy", dir, "--name", sourceName, "--all", "--require-all", "--timeout", "10m"}, flags...)...)
}

// dataFiles deploys one object beside 24 MB of YAML. That is skipped unread, or refused if it may hold an object.
func (t *trial) dataFiles(ctx context.Context) error {
	files := remotes.Files{"map.yaml": configMap("v1"), "data.yaml": dataFile("group")}
	err := t.peakDuring(measure{"A 24 MB data file, skipped", mebibytes, largeInputTarget}, func() error {
		_, err := t.deployFiles(ctx, files)
		return err
	})
	if err != nil {
		return err
	}
	files["data.yaml"] = dataFile("kind")
	return t.peakDuring(measure{"A 24 MB data file that must be parsed, refused", mebibytes, chartLimit}, func() error {
		if out, err := t.deployFiles(ctx, files); err == nil || !strings.Contains(out, "data.yaml: rendering the bundle") {
			return fmt.Errorf("the data file was not refused by its name:\n%s", out)
		}
		_, err := t.deployFiles(ctx, remotes.Files{"map.yaml": configMap("v2")})
		return err
	})
}

// largeSource deploys 50 charts of 1 MB, all of whose data changes each time.
func (t *trial) largeSource(ctx context.Context) error {
	for _, span := range [][2]int{{0, 12}, {12, 36}} {
		err := t.peakDuring(measure{fmt.Sprintf("A 50 MB source, %d deploys", span[1]), mebibytes, largeInputTarget}, func() error {
			for i := span[0]; i < span[1]; i++ {
				if _, err := t.deployFiles(ctx, largeCharts(50, 1_000_000, i), "--path", "*"); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// largeIndex has five sources follow one repository, through five new versions. The server has no ETag, which is the worse case.
func (t *trial) largeIndex(ctx context.Context) error {
	repo := remotes.StartChartRepo(remotes.Options{})
	defer repo.Close()
	const sources = 5
	file := filepath.Join(t.dir, "sources.yaml")
	if err := os.WriteFile(file, []byte(chartSources(sources, repo.URL)), 0o600); err != nil {
		return err
	}
	return t.peakDuring(measure{"Five sources on a 26 MB Helm index", mebibytes, largeInputTarget}, func() error {
		for i := range 5 {
			version := fmt.Sprintf("1.%d.0", i)
			repo.Put("web-"+version+".tgz", remotes.PackChart("web", version, remotes.Files{"templates/map.yaml": configMap(version)}))
			repo.Put("index.yaml", largeIndex(26_000_000, version))
			if _, err := t.cli(ctx, "apply", "-f", file); err != nil {
				return err
			}
			for source := range sources {
				if _, err := t.cli(ctx, "rollout", "watch", fmt.Sprint("web-", source), "--commit", version, "--timeout", "5m"); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// manyRollouts changes all of a source of 500 KB again and again.
func (t *trial) manyRollouts(ctx context.Context) error {
	const step = 100
	var most float64
	for i := 1; i <= t.rollouts; i++ {
		if _, err := t.deployFiles(ctx, largeCharts(2, 250_000, i), "--path", "*"); err != nil {
			return err
		}
		pid := t.hub.Process().PID()
		resident, err := statusOf(pid, "VmRSS")
		if err != nil {
			return err
		}
		most = max(most, resident+residentOfChildren(pid))
		if i%step == 0 {
			t.add(measure{fmt.Sprintf("Most after one of the rollouts %d to %d", i-step+1, i), mebibytes, largeInputTarget}, most)
			most = 0
			if err := t.saveHeap(ctx, fmt.Sprint("rollouts-", i)); err != nil {
				return err
			}
		}
	}
	return nil
}

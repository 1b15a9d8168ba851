package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

const (
	kilobytesTarget = 200
	// Each page is asked for pageVisits times, as often as an open one asks. That is too seldom to be served the last request's survey.
	pageVisits = 3
	visitEvery = 2 * time.Second

	gatedWaves = "waves: [{name: dev, clusterSelector: {matchLabels: {env: dev}}}, {name: rest, approval: true}]"
)

// consolePage is a page to measure, with something that it must say.
type consolePage struct{ name, path, says string }

func benchConsole(ctx context.Context, o options, dir string) error {
	results := newTable()
	for i := range o.runs {
		progress("Run %d of %d: the console, with %d simulated clusters × %d bundles", i+1, o.runs, o.clusters, o.bundles)
		t := &trial{options: o, table: results, dir: filepath.Join(dir, fmt.Sprint("run-", i))}
		if err := t.run(ctx, t.install, t.console); err != nil {
			return err
		}
	}
	return results.print(fmt.Sprintf("The console with %d simulated clusters × %d bundles. A time is the slowest of a run's requests, and a size is before compression.",
		o.clusters, o.bundles))
}

func (t *trial) console(ctx context.Context) error {
	hub, err := simulated.AdminOf(t.hub)
	if err != nil {
		return err
	}
	at, first := api.Pages(workspace), t.fleet[0].Name
	home, rollout := consolePage{"Home", at.Home(), "Releases ready"}, consolePage{"Rollout", at.Rollout(sourceName, 2), "Waves"}
	fleet := consolePage{"Fleet", at.Home() + "/fleet", bundleName(0)}
	if err := t.visit(ctx, hub, 1, consolePage{"The worker's first page", at.Home(), "All is well"}); err != nil {
		return err
	}

	if err := t.holdAtGate(ctx); err != nil {
		return err
	}
	for _, page := range []consolePage{
		home, fleet,
		{"Fleet by version", fleet.path + "?by=version", "Behind"},
		{"Fleet, each cluster", fleet.path + "?each=true", first},
		{"Fleet, searched", fleet.path + "?search=" + first, first},
		{"Rollouts", at.Home() + "/rollouts", sourceName + "/1"},
		rollout,
		{"A rollout's clusters", rollout.path + "/clusters", first},
		{"Sources", at.Home() + "/sources", sourceName + "/2"},
		{"Source", at.Source(sourceName), "Roll back"},
		{"Cluster", at.Cluster(first), bundleName(0)},
		{"Release", at.Cluster(first) + "/" + bundleName(0), "Ready"},
		{"Audit", at.Home() + "/audit", "cluster join"},
		{"The question before an undo", at.Home() + "/do/undo?number=2&source=" + sourceName, "taken back"},
	} {
		if err := t.visit(ctx, hub, pageVisits, page); err != nil {
			return err
		}
	}

	if _, err := t.cli(ctx, "rollout", "approve", sourceName+"/2"); err != nil {
		return err
	}
	for _, page := range []consolePage{home, fleet, rollout} {
		page.name += ", while two thirds are upgraded"
		if err := t.visit(ctx, hub, 1, page); err != nil {
			return err
		}
	}
	load, err := os.ReadFile("/proc/loadavg")
	var minute float64
	_, _ = fmt.Sscan(string(load), &minute) // Linux writes it.
	t.add(measure{name: "The machine's load, over the last minute", format: "%.1f"}, minute)
	return err
}

// visit times a page from its request to its last byte.
func (t *trial) visit(ctx context.Context, hub http.RoundTripper, times int, page consolePage) error {
	var slowest time.Duration
	var largest int
	for range times {
		if err := sleep(ctx, visitEvery); err != nil {
			return err
		}
		began := time.Now()
		body, err := getPage(ctx, hub, page.path)
		if err != nil {
			return fmt.Errorf("get %s: %w", page.path, err)
		}
		slowest, largest = max(slowest, time.Since(began)), max(largest, len(body))
		if !strings.Contains(body, page.says) {
			return fmt.Errorf("%s does not say %q:\n%s", page.path, page.says, body)
		}
	}
	t.add(measure{page.name + ": time", "%.0f ms", t.targets().pageMillis}, 1000*slowest.Seconds())
	t.add(measure{page.name + ": size", "%.0f KB", kilobytesTarget}, float64(largest)/1000)
	return nil
}

func getPage(ctx context.Context, hub http.RoundTripper, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := hub.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the hub answered %s", response.Status)
	}
	return string(body), err
}

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/release"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
)

func TestLargeChangesOnlyTheDefaults(t *testing.T) {
	o, err := parse([]string{"-large"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, []int{50, 50, 0}, []int{o.clusters, o.bundles, o.helmBundles})
	assert.Equal(t, []string{"fleet"}, o.workloads)

	o, err = parse([]string{"-clusters", "2", "-large"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, 2, o.clusters)
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads fleet,fast": `"fast" is unknown`, "-runs 0": "-runs", "-crds -1": "-crds", "fleet": "-workloads",
		"-workloads public": "-charts", "-charts nowhere": "list the charts", "-charts ../compare/testdata/charts -only absent": "no folder that matches",
	} {
		_, err := parse(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, want)
	}
}

func TestRatiosArePerReleaseAndWithinEachRun(t *testing.T) {
	of := func(releases int, seconds ...int) (s series) {
		for _, n := range seconds {
			s = append(s, sample{releases: releases, elapsed: time.Duration(n) * time.Second})
		}
		return s
	}
	// The runs give 2, 3 and 8. The medians alone would give 8.
	assert.InDelta(t, 3, of(50, 2, 12, 8).times(of(50, 1, 4, 1)), 1e-9)
	assert.InDelta(t, 20, of(25, 10).times(of(50, 1)), 1e-9)
	assert.Equal(t, 2.5, median([]float64{9, 2, 1, 3}))
}

func TestATargetIsJudgedBeforeRounding(t *testing.T) {
	var out strings.Builder
	r := &report{out: &out}
	r.atMost("on it", 2.5, 2.5, "×")
	r.atMost("just over", 2.501, 2.5, "×")
	r.atLeast("under", 9.876, 10, "×")
	r.printTargets()
	assert.Regexp(t, `met +2.5× +≤ 2.5× +on it\nMISSED +2.5× +≤ 2.5× +just over\nMISSED +9.88× +≥ 10× +under\n`, out.String())
}

func TestProcIsRead(t *testing.T) {
	cpu, err := parseCPU("7 (a) b c) S 1 7 7 0 -1 4194304 90 0 0 0 150 25 3 4 20 0 1 0")
	require.NoError(t, err)
	assert.Equal(t, 1820*time.Millisecond, cpu)

	size, err := parseMemory("Name:\ta\nVmHWM:\t 4096 kB\nVmRSS:\t 3072 kB\nRssAnon:\t 512 kB\nRssFile:\t 2560 kB\n")
	require.NoError(t, err)
	assert.Equal(t, memory{resident: 3, anonymous: 0.5, file: 2.5, peak: 4}, size)
	_, err = parseMemory("Name:\ta\nState:\tZ (zombie)\n")
	assert.Error(t, err)
}

func TestTheCheckFindsEveryKindOfFault(t *testing.T) {
	j := new(lab).newJob(minimal, nil, 1)
	bundle := j.bundles[0]
	j = j.changing(bundle)
	for want, spoil := range map[string]func(*holdings){
		"":                       func(*holdings) {},
		"is missing":             func(h *holdings) { h.records = h.records[:1] },
		"1 of app-00000 is depl": func(h *holdings) { h.records[0].Info.Status = release.StatusDeployed },
		"is pending-upgrade":     func(h *holdings) { h.records[1].Info.Status = release.StatusPendingUpgrade },
		"that it should not":     func(h *holdings) { h.records[1].Name = "other" },
		"has the value":          func(h *holdings) { h.records[1].Config["message"] = j.message(bundle, "there") },
		"the ConfigMap":          func(h *holdings) { h.messages[bundle] = "the chart default" },
		"2 configmaps, not 1":    func(h *holdings) { h.objects["configmaps"]++ },
	} {
		message := j.message(bundle, "here")
		h := holdings{messages: map[string]string{bundle: message}, objects: map[string]int{"configmaps": 1}, records: []*release.Release{
			{Name: bundle, Version: 1, Info: &release.Info{Status: release.StatusSuperseded}},
			{Name: bundle, Version: 2, Info: &release.Info{Status: release.StatusDeployed}, Config: map[string]any{"message": message}},
		}}
		if spoil(&h); want == "" {
			assert.NoError(t, h.match(j, "here"))
			assert.Error(t, h.match(job{chart: minimal}, "here"), "after a removal")
		} else {
			assert.ErrorContains(t, h.match(j, "here"), want)
		}
	}
}

func TestStraysAreRequestsForOtherReleases(t *testing.T) {
	assert.Equal(t, 2, strays([]cluster.Request{
		{Namespace: slipwayName, Name: "sh.helm.release.v1.app-1.v2"},
		{Namespace: "slipway-system", Name: "slipway-agent"},
		{Namespace: slipwayName, Name: "app-2"},
		{Namespace: slipwayName, URI: "/api/v1/namespaces/slipway/secrets"},
	}, "app-1"))
}

func TestATinyRunOfEveryContenderLeavesOnlyTheLogsItKeeps(t *testing.T) {
	l := &lab{options: options{clusters: 1, runs: 1}, progress: io.Discard}
	stop := sync.OnceFunc(l.stop)
	defer stop()
	require.NoError(t, l.start(t.Context()))
	daemons := l.daemons()

	for _, c := range []contender{slipway{l}, newFloor(), helm{l}} {
		chart := realistic
		if c.name() == floorName {
			chart = minimal
		}
		e := &entry{contender: c, bundles: 2}
		require.NoError(t, e.turn(t.Context(), l, chart, l.members))
		assert.NotEmpty(t, e.install[0].requests)
		if c.name() == floorName {
			assert.Equal(t, []float64{3, 4}, []float64{e.install[0].requestsEach(), e.upgrade[0].requestsEach()})
		}
	}

	logs, err := l.keepLogs()
	require.NoError(t, err)
	defer os.RemoveAll(logs)

	stop()
	for _, name := range []string{"slipway/worker.log", "slipway/cluster-00.log", "kubernetes/etcd.log", "kubernetes/cluster-1/audit.log"} {
		assert.FileExists(t, filepath.Join(logs, name))
	}
	for _, name := range []string{agentProcess, hubProcess, serverProcess, etcdProcess} {
		assert.NoFileExists(t, procFile(daemons[name][0], "status"), name)
	}
	assert.NoDirExists(t, l.dir)
	assert.NoFileExists(t, l.members[0].Kubeconfig)
}

func TestATinyGraphGetsItsSuppliersValuesAndACrashedAgentDeploys(t *testing.T) {
	l := &lab{options: options{clusters: 1, runs: 1, linked: 12}, progress: io.Discard}
	defer l.stop()
	require.NoError(t, l.start(t.Context()))
	r := &report{out: io.Discard}
	require.NoError(t, graph(t.Context(), l, r))
	assert.Len(t, r.targets, 4)

	l.bundles = 2
	require.NoError(t, crash(t.Context(), l, r))
	assert.Len(t, r.targets, 5)

	j := l.newJob(linked, nil, 12)
	supplier, dependency := j.links("app-00011")
	assert.Equal(t, []string{"app-00001", "app-00010"}, []string{supplier, dependency})
}

// These charts have no webhook, so they need no network namespace.
func TestEveryContenderInstallsAChartOfAFolderAndLeavesNothing(t *testing.T) {
	o, err := parse([]string{"-charts", "../compare/testdata/charts", "-only", "^(definitions|hooked)$", "-runs", "1"}, io.Discard)
	require.NoError(t, err)
	l := &lab{options: o, progress: io.Discard}
	defer l.stop()
	require.NoError(t, l.start(t.Context()))
	r := &report{out: io.Discard}
	require.NoError(t, publicCharts(t.Context(), l, r))
	assert.Len(t, r.targets, 3)

	p, err := l.renderPublic(t.Context(), o.public[0])
	require.NoError(t, err)
	assert.Error(t, p.check(t.Context(), job{members: l.members}))
}

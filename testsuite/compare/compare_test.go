package main

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/testsuite/compare/internal/generate"
	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the generated inputs")
	seeds     = flag.Uint64("seeds", 5, "how many inputs to generate")
)

// meets names the intended differences that each of our own inputs has to bring out.
var meets = map[string][]string{
	"shop":          {"data-kept", "going-back", "history"},
	"hooked":        {"going-back", "hook-data"},
	"definitions":   {"crds-upgraded", "crds-forward", "crds-first", "data-kept"},
	"new-storage":   {"crds-forward"},
	"controlled":    {"ignored-fields", "ca-bundles", "autoscaled-replicas", "account-alias"},
	"hand-edits":    {"custom-resources", "others-entries"},
	"bad-addition":  {"invalid-additions"},
	"odd-input":     {"list-hooks"},
	"newer-helm":    {"as-helm-4", "history"},
	"refusal":       {"first-refusal"},
	"unknown-field": {"as-helm-3"},
}

// atOnce is how many inputs share the lab at a time. Each spends much of its time waiting for Jobs.
const atOnce = 6

func TestSlipwayDoesAsHelmDoes(t *testing.T) {
	dir := t.TempDir()
	tools, err := findTools(t.Context(), dir)
	require.NoError(t, err)
	hub, err := startHub(t.Context(), tools, dir)
	require.NoError(t, err)
	defer hub.Kill()
	l, err := startLab(t.Context(), tools, hub)
	require.NoError(t, err)
	defer l.stop()

	// Not t.Parallel, which would allow only one for each core.
	var tests errgroup.Group
	tests.SetLimit(atOnce)
	run := func(name string, test func(*testing.T)) {
		tests.Go(func() error {
			t.Run(name, test)
			return nil
		})
	}

	// It goes first, since each fault has to outlast the time for settling.
	run("planted-faults", func(t *testing.T) { testPlantedFaultsAreFound(t, l) })

	own, err := readInputs("testdata/charts", regexp.MustCompile(""))
	require.NoError(t, err)
	require.Len(t, own, len(meets))
	for _, in := range own {
		run(in.Name, func(t *testing.T) {
			r := requireAgreement(t, l, in)
			assert.Subset(t, r.intended(), meets[in.Name], r.details(true))
		})
	}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		run(generate.Name(seed), func(t *testing.T) {
			r := requireAgreement(t, l, generated(t, seed))
			assert.Empty(t, r.verdict.Parted, "generated edits keep every step valid")
		})
	}
	require.NoError(t, tests.Wait())
}

func requireAgreement(t *testing.T, l *lab, in input) result {
	t.Helper()
	r := l.compare(t.Context(), in, in.Name)
	if !r.passed() {
		t.Fatalf("the input is in %s\n%s", in.Dir, r.details(false))
	}
	require.Positive(t, r.verdict.Objects)
	return r
}

// generated writes a seed's input to a folder, which is kept if the test fails.
func generated(t *testing.T, seed uint64) input {
	t.Helper()
	parent, err := os.MkdirTemp("", "slipway-seed-") //nolint:usetesting // It outlives a test that fails.
	require.NoError(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			assert.NoError(t, os.RemoveAll(parent))
		}
	})
	dir := filepath.Join(parent, generate.Name(seed))
	for name, content := range generate.Files(seed) {
		file := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o750))
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	}
	in, err := readInput(dir)
	require.NoError(t, err)
	return in
}

// The chart finds the agent's namespace, and so misbehaves in Slipway's cluster alone.
func testPlantedFaultsAreFound(t *testing.T, l *lab) {
	in, err := readInput("testdata/planted")
	require.NoError(t, err)
	r := l.compare(t.Context(), in, in.Name)
	require.NoError(t, r.err)
	assert.False(t, r.passed())

	var found []string
	for _, d := range r.verdict.Unexplained() {
		found = append(found, string(d.Step)+": "+d.Object.String()+": "+d.Field)
	}
	assert.Subset(t, found, []string{
		"install: ConfigMap planted/settings: data.mode",
		"install: ConfigMap planted/extra: exists",
		"install: Secret planted/login: data.config",
		"install: release: hooks",
		"upgrade: Secret planted/login: data.password",
		"failed upgrade: release: outcome",
	}, r.details(true))
	assert.False(t, slices.Contains(found, "install: Secret planted/login: data.password"), "a password is random")
	assert.Equal(t, verdict.FailedUpgrade, r.verdict.Parted)
	assert.Contains(t, r.details(false), "[UNEXPLAINED] ConfigMap planted/settings: data.mode")
}

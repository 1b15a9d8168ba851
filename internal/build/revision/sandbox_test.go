package revision

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/child"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const (
	anObject = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
	aChart   = "apiVersion: v2\nname: web\nversion: 1.0.0\n"
)

var (
	forAll   = source.Source{Name: "shop", Spec: source.Spec{Targets: []target.Target{{Criteria: target.All()}}}}
	aCluster = target.Cluster{Name: "dev"}
	// bulk is 3 MB of YAML that takes hundreds to parse.
	bulk = "rows:\n" + strings.Repeat("- {a: 1, b: 2}\n", 200_000)
)

func folderOf(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func smallSandbox() *Sandbox {
	return newSandbox(child.Limits{Memory: 96 << 20, Time: time.Minute, Children: 1, Idle: time.Second})
}

func reloaded(t *testing.T, r *Revision) *Revision {
	t.Helper()
	blobs := map[digest.Digest][]byte{}
	root, err := r.Pack(func(d digest.Digest, data []byte) error { blobs[d] = data; return nil })
	require.NoError(t, err)
	loaded, err := Load(t.Context(), root, func(_ context.Context, d digest.Digest) ([]byte, error) { return blobs[d], nil })
	require.NoError(t, err)
	return loaded
}

func TestTheSandboxChangesNoOutcome(t *testing.T) {
	fsys := folderOf(map[string]string{
		"raw/fleet.yaml": "yaml: {overlays: [none, docs]}", "raw/a.yaml": anObject, "raw/data.yaml": "a: 1", "raw/overlays/docs/a.md": "text",
		"post/fleet.yaml": "", "post/Chart.yaml": aChart, "post/templates/empty.yaml": "", "post/empty.txt": "",
		"post/kustomization.yaml": "configMapGenerator: [{name: a, files: [empty.txt]}]",
		"broken/fleet.yaml":       "", "broken/kustomization.yaml": "resources: [missing.yaml]",
		"built/fleet.yaml": "", "built/kustomization.yaml": "resources: [a.yaml]\nnamePrefix: x-", "built/a.yaml": anObject,
	})
	plain, err := Build(t.Context(), fsys, forAll, Env{})
	require.NoError(t, err)
	boxed, err := Build(t.Context(), fsys, forAll, Env{Sandbox: NewSandbox()})
	require.NoError(t, err)
	require.Len(t, plain.Assign(aCluster, nil), 4)
	assert.Equal(t, plain.Assign(aCluster, nil), boxed.Assign(aCluster, nil))
	assert.Equal(t, plain.Problems(), boxed.Problems())
	assert.Equal(t, plain.Fingerprint(), boxed.Fingerprint())
}

func TestABundleThatNeedsTooMuchFailsItsBuildAlone(t *testing.T) {
	// Each level holds the one below four times.
	multiplying := map[string]string{
		"fleet.yaml": "kustomize: {dir: level-4}", "level-0/kustomization.yaml": "resources: [a.yaml]",
		"level-0/a.yaml": anObject + "spec: [" + strings.Repeat("a,", 20_000) + "]\n",
	}
	for level := 1; level <= 4; level++ {
		multiplying[fmt.Sprintf("level-%d/kustomization.yaml", level)] = "resources: [a, b, c, d]"
		for _, part := range "abcd" {
			multiplying[fmt.Sprintf("level-%d/%c/kustomization.yaml", level, part)] = fmt.Sprintf("resources: [../../level-%d]\nnamePrefix: %c", level-1, part)
		}
	}
	sandbox := smallSandbox()
	for file, files := range map[string]map[string]string{
		"data.yaml":                  {"a.yaml": anObject, "data.yaml": "kind: Data\n" + bulk},
		"level-4/kustomization.yaml": multiplying,
	} {
		_, err := Build(t.Context(), folderOf(files), forAll, Env{Sandbox: sandbox})
		require.Len(t, problem.All(err), 1, "a problem is not tried again")
		require.ErrorContains(t, err, file+": rendering the bundle shop needs more than 96 MiB of memory")

		_, err = Build(t.Context(), folderOf(map[string]string{"a.yaml": anObject}), forAll, Env{Sandbox: sandbox})
		require.NoError(t, err)
	}
}

func TestALoadedRevisionRendersInTheSandbox(t *testing.T) {
	r := &Revision{Source: forAll, Sandbox: smallSandbox()}
	small, err := Build(t.Context(), folderOf(map[string]string{"data.yaml": anObject}), forAll, Env{})
	require.NoError(t, err)
	r.bundles = reloaded(t, small).bundles
	r.bundles[0].Files["data.yaml"] = []byte("kind: Data\n" + bulk)
	require.ErrorContains(t, r.Assign(aCluster, nil)[0].Problem, "needs more than 96 MiB")
	assert.False(t, r.Interrupted())
}

func TestBulkDataIsNotParsed(t *testing.T) {
	r, err := Build(t.Context(), folderOf(map[string]string{"a.yaml": anObject, "data.yaml": bulk}), forAll, Env{Sandbox: smallSandbox()})
	require.NoError(t, err)
	assert.Nil(t, r.Assign(aCluster, nil)[0].Problem)
	require.Len(t, r.Problems(), 1)
	assert.Contains(t, r.Problems()[0].Error(), "data.yaml:1: the file is not deployed")
}

func TestWhatIsParsedOutsideTheSandboxHasALimit(t *testing.T) {
	aliases := "---\na: &a " + strings.Repeat("x", 100<<10) + "\nb: [" + strings.Repeat("*a,", 50) + "]\n"
	for want, files := range map[string]map[string]string{
		"fleet.yaml: the YAML is too large":            {"fleet.yaml": bulk},
		"big.yaml: the YAML is too large":              {"fleet.yaml": "helm: {valuesFiles: [big.yaml]}", "big.yaml": bulk},
		"values.yaml: the YAML is too large":           {"values.yaml": bulk},
		"aliases expand":                               {"fleet.yaml": "helm: {valuesFiles: [big.yaml]}", "big.yaml": aliases + aliases},
		"templateValues.a: the template does too much": {"fleet.yaml": `helm: {templateValues: {a: '[${ repeat 300000 "0," }]'}}`},
		"templateValues.b: the template does too much": {
			"fleet.yaml": `helm: {templateValues: {a: '${ repeat 3000000 "x" }', b: '${ repeat 3000000 "x" }'}}`,
		},
	} {
		files["Chart.yaml"] = aChart
		r, err := Build(t.Context(), folderOf(files), forAll, Env{})
		require.NoError(t, err)
		outcome := r.Assign(aCluster, nil)[0]
		require.NotNil(t, outcome.Problem, want)
		assert.ErrorContains(t, outcome.Problem, want)
	}
}

func TestRevisionsShareTheirFilesAndContents(t *testing.T) {
	const size = 1 << 20
	built, err := Build(t.Context(), folderOf(map[string]string{"Chart.yaml": aChart, "data": strings.Repeat("x", size)}), forAll, Env{})
	require.NoError(t, err)
	loaded := reloaded(t, built)
	assert.Same(t, &built.bundles[0].Charts[0].Files["data"][0], &loaded.bundles[0].Charts[0].Files["data"][0])
	assert.InEpsilon(t, size, loaded.Size(), 0.05)

	d := loaded.Assign(aCluster, nil)[0].Content
	first, _ := built.Content(d)
	second, _ := loaded.Content(d)
	assert.Same(t, &first[0], &second[0])
	assert.InEpsilon(t, size+len(second), loaded.Size(), 0.05)
	assert.InEpsilon(t, size+len(first), built.Size(), 0.05)
}

func TestLargeBuildsTakeTurnsAndHugeOnesAreRefused(t *testing.T) {
	turn := make(chan struct{}, 1)
	sized := func(bytes int64) *budget {
		b := &budget{memory: &memory{}, turn: turn}
		b.bytes.Store(bytes)
		return b
	}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	first := sized(largeBytes)
	require.NoError(t, first.check(t.Context(), "a"))
	require.NoError(t, first.check(over, "a"))
	require.NoError(t, sized(largeBytes-1).check(over, "a"))
	require.ErrorIs(t, sized(largeBytes).check(over, "a"), context.Canceled)
	first.end()
	require.NoError(t, sized(largeBytes).check(t.Context(), "a"))

	err := sized(maxBytes+1).check(t.Context(), "apps/web")
	require.Len(t, problem.All(err), 1)
	assert.ErrorContains(t, err, "apps/web: with this, the source's files")
}

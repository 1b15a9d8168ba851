package revision_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	testcluster "github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

func (o opened) input(t *testing.T) release.Input {
	t.Helper()
	parsed, err := values.Parse(o.spec.Values)
	require.NoError(t, err)
	a := o.Assignment
	return release.Input{Source: "shop", Bundle: a.Bundle, Generation: 1, Release: a.Release, Digest: a.Digest, Spec: o.spec, Content: o.content, Values: parsed}
}

func TestAChartGetsWhatHelmWouldGiveIt(t *testing.T) {
	helm, err := programs.Find(t.Context(), "helm")
	require.NoError(t, err)
	const inline = `{inline: [yes, 010, 1.10, 1e3, 12345678, "on"], deep: {a: 0, z: 0}, y: 1}`
	files := repo{
		"chart/Chart.yaml":  chartYAML,
		"chart/values.yaml": "{dropped: {a: 1}, deep: {kept: 1, gone: 1}, list: [1, 2], flipped: {a: 1}}",
		"chart/templates/a.yaml": configMap("a") + "data:\n  json: {{ toJson .Values | b64enc }}\n" +
			`  types: {{ range .Values.scalars }}{{ printf "%T=%v," . . | b64enc }}{{ end }}` + "\n",
		"inline.yaml": inline,
		"one.yaml": "\uFEFFscalars: [yes, No, 010, 0x1f, 1e3, 1_000, 1.10, 1000000, 9007199254740993, 1e21, 12:30, 2024-01-02, '1', <a & b>, é]\r\n" +
			"base: &base {a: 1, b: 1}\r\ndeep: {<<: *base, b: 2, gone: null}\r\ntext: |\r\n  two\r\n  lines\r\n1: one\r\nflipped: 1\r\n",
		"two.yaml":   "{dropped: null, unknown: null, list: [], flipped: {b: 2}, deep: {a: {}}, empty: ''}",
		"empty.yaml": "# nothing",
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files.fs()))
	command := exec.CommandContext(t.Context(), helm, "template", "shop", "chart", "-f", "inline.yaml", "-f", "one.yaml", "-f", "two.yaml", "-f", "empty.yaml")
	command.Dir = dir
	want, err := command.Output()
	require.NoError(t, err)

	for name, more := range map[string]string{"plain": "", "through templates": ", templateValues: {empty: '${ quote \"\" }'}"} {
		files["fleet.yaml"] = "helm: {chart: chart, values: " + inline + ", valuesFiles: [one.yaml, two.yaml, empty.yaml]" + more + "}"
		got, err := release.Render(t.Context(), only(t, build(t, files, everywhere()), dev).input(t))
		require.NoError(t, err)
		assert.YAMLEq(t, string(want), string(got), name)
	}
}

func TestEachKindOfExampleDeploys(t *testing.T) {
	group, err := testcluster.Start(t.Context(), 1)
	require.NoError(t, err)
	defer group.Stop()
	live := group.Clusters[0]
	clients, err := kube.New(live.Config)
	require.NoError(t, err)
	manager := release.NewManager(clients, "default")

	kinds := []string{"helm", "helm-kustomize", "kustomize", "raw"}
	r, err := revision.Build(t.Context(), os.DirFS("../../../examples"), everywhere(paths(kinds...)), revision.Env{})
	require.NoError(t, err)
	require.Empty(t, r.Problems())
	for generation, step := range [][2]string{{"env=dev", "debug"}, {"env=prod", "warn"}} {
		for _, outcome := range r.Assign(cluster("one", step[0]), nil) {
			in := open(t, r, outcome).input(t)
			in.Generation += int64(generation)
			_, err := manager.Apply(t.Context(), in)
			require.NoError(t, err)
		}
		for _, kind := range kinds {
			settings, err := live.Client.CoreV1().ConfigMaps("example-"+kind).Get(t.Context(), "settings", metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, step[1], settings.Data["logLevel"], kind)
		}
	}
}

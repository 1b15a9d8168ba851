package render_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

func TestDeprecatedFieldsGiveTheSameObjectsQuietly(t *testing.T) {
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n"
	in := files{
		"base/kustomization.yaml": "resources: [all.yaml]\nnamePrefix: b-\ncommonLabels: {tier: base}",
		"base/all.yaml": configMap("a") + "---\n" + configMap("gone") + "---\n" + configMap("lost") + "---\n" +
			deployment + "spec: {template: {spec: {containers: [{name: web, image: web}]}}}",
		"kustomization.yaml": `
bases: [base, bare]
namespace: shop
imageTags: [{name: web, newTag: v2}]
commonLabels: {tier: top}
labels: [{pairs: {tier: first}}]
patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {order: last}}'}]
patchesStrategicMerge:
- many.yaml
- empty.yaml
- |
  {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0}}
`,
		"bare/kustomization.yaml": "resources: []\npatchesStrategicMerge: []",
		"empty.yaml":              "# nothing yet",
		"many.yaml": configMap("gone") + "$patch: delete\n---\n" + configMap("lost") + "$patch: delete\n---\n" +
			configMap("a") + "data:\n  order: first\n  word: 'no'\n  text: |\n    line\n",
	}
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = stderr

	got, err := render.PostRender(assignment.PostRender{Files: in.tree()}, nil)
	require.NoError(t, err)
	notices, err := os.ReadFile(stderr.Name())
	require.NoError(t, err)
	assert.Empty(t, string(notices))

	fsys := filesys.MakeFsInMemory()
	for name, text := range in {
		require.NoError(t, fsys.WriteFile("/"+name, []byte(text)))
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(fsys, "/")
	require.NoError(t, err)
	want, err := built.AsYaml()
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

func TestAnEnvFileIsNotYAML(t *testing.T) {
	got, err := render.PostRender(assignment.PostRender{Files: files{
		"kustomization.yaml": "configMapGenerator: [{name: a, envs: [a.env]}]",
		"a.env":              "QUERY=a&b\r\nCRON=* * * * *\r\nHEADER=x: y\r\n",
	}.tree()}, nil)
	require.NoError(t, err)
	assert.Contains(t, string(got), "HEADER: 'x: y'\n")
}

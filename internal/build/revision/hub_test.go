package revision_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const gitRepo = "apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata:\n  name: site\n"

func buildManaging(t *testing.T, files repo) (*revision.Revision, error) {
	t.Helper()
	src := everywhere(func(s *source.Spec) { s.Manages = []string{"stores", "default"} })
	return revision.Build(t.Context(), files.fs(), src, revision.Env{Local: cluster("local", "env=prod"), RenderChart: release.RenderAssigned})
}

func forHub(t *testing.T, r *revision.Revision) []string {
	t.Helper()
	var found []string
	for _, doc := range r.ForHub() {
		var o struct {
			Kind     string
			Metadata struct{ Name, Namespace string }
		}
		data, err := doc.JSON()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &o))
		found = append(found, doc.File+": "+o.Kind+" "+o.Metadata.Namespace+"/"+o.Metadata.Name)
	}
	return found
}

func TestWhatAManagingSourceTakesForTheHub(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\n  namespace: stores\n"
	const pod = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n"
	for name, tt := range map[string]struct {
		files repo
		hub   []string
		// rest counts the objects that a cluster gets.
		rest int
	}{
		"raw, beside others": {
			repo{"a.yaml": gitRepo, "b.yaml": secret, "c.yaml": configMap("app")},
			[]string{"a.yaml: GitRepo /site", "b.yaml: Secret stores/login"}, 1,
		},
		"the bundle's namespace": {
			repo{"fleet.yaml": "defaultNamespace: stores", "a.yaml": gitRepo, "c.yaml": configMap("hosts")},
			[]string{"a.yaml: GitRepo stores/site", "c.yaml: ConfigMap stores/hosts"}, 0,
		},
		"an application in a workspace's namespace": {repo{"fleet.yaml": "namespace: stores", "a.yaml": pod, "c.yaml": configMap("web")}, nil, 2},
		"pods that name no namespace":               {repo{"a.yaml": pod, "c.yaml": configMap("web") + "  namespace: default\n"}, nil, 2},
		"kustomize": {
			repo{"kustomization.yaml": "{resources: [a.yaml], namespace: stores, namePrefix: eu-}", "a.yaml": gitRepo},
			[]string{".: GitRepo stores/eu-site"}, 0,
		},
		"a chart, for the cluster local": {
			repo{
				"fleet.yaml": "helm: {values: {env: '${ .ClusterLabels.env }'}}\ntargetCustomizations: [{clusterName: local, helm: {values: {ns: stores}}}]",
				"Chart.yaml": chartYAML, "templates/a.yaml": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: {{ .Values.env }}, namespace: {{ .Values.ns }} }}",
			},
			[]string{".: GitRepo stores/prod"}, 0,
		},
		"a chart that lists nothing":  {repo{"Chart.yaml": chartYAML, "templates/a.yaml": "{{ range .Values.repos }}\n" + gitRepo + "{{ end }}"}, nil, 0},
		"a bundle for other clusters": {repo{"fleet.yaml": "overrideTargets: [{clusterName: edge}]", "a.yaml": gitRepo}, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := buildManaging(t, tt.files)
			require.NoError(t, err)
			assert.Equal(t, tt.hub, forHub(t, r))
			if tt.rest == 0 {
				assert.Empty(t, r.Assign(cluster("edge"), nil))
			} else {
				assert.Len(t, only(t, r, cluster("edge")).objects(t), tt.rest)
			}
		})
	}
}

func TestTheHubsSecretsAreNeitherAssignedNorStored(t *testing.T) {
	r, err := buildManaging(t, repo{
		"mixed/fleet.yaml": "helm: {valuesFiles: [own.yaml]}", "mixed/own.yaml": "password: hunter2", "mixed/Chart.yaml": chartYAML,
		"mixed/templates/login.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: stores}, stringData: {password: {{ .Values.password }} }}",
		"mixed/templates/app.yaml":   configMap("app"),
	})
	require.NoError(t, err)
	assert.Contains(t, string(r.ForHub()[0].Data), "hunter2")

	root, blobs, err := pack(r)
	require.NoError(t, err)
	for _, blob := range blobs {
		assert.NotContains(t, string(blob), "hunter2")
	}
	loaded, err := revision.Load(t.Context(), root, getFrom(blobs))
	require.NoError(t, err)
	assert.Empty(t, loaded.ForHub())
	assert.Equal(t, r.Assign(cluster("edge"), nil), loaded.Assign(cluster("edge"), nil))
	got := only(t, loaded, cluster("edge"))
	assert.Len(t, got.objects(t), 1)
	assert.Empty(t, got.content.Chart)
}

func TestBundlesBesideThoseOfTheHub(t *testing.T) {
	app := repo{
		"app/fleet.yaml": "helm: {values: {city: '${ .ClusterValues.city }'}}", "app/Chart.yaml": chartYAML, "app/templates/a.yaml": configMap("app"),
		"after/fleet.yaml": "dependsOn: [{name: shop-repos}, {name: shop-app}]", "after/a.yaml": configMap("after"),
		"repos/fleet.yaml": "", "repos/a.yaml": gitRepo,
		"varies/fleet.yaml": "targetCustomizations: [{clusterName: edge, yaml: {overlays: [edge]}}]",
		"varies/a.yaml":     gitRepo + "---\n" + configMap("varies"), "varies/overlays/edge/b.yaml": configMap("more"),
	}
	r, err := buildManaging(t, app)
	require.NoError(t, err)
	edge := cluster("edge")
	edge.Values = []byte(`{"city": "Lyon"}`)
	outcomes := r.Assign(edge, nil)
	require.Equal(t, []string{"shop-after", "shop-app", "shop-varies"}, names(outcomes))
	assert.Len(t, open(t, r, outcomes[0]).spec.DependsOn, 1, "no cluster gets shop-repos")
	assert.NotEmpty(t, open(t, r, outcomes[1]).content.Chart, "an application's chart renders in its cluster")
	assert.ErrorContains(t, *outcomes[2].Problem, "cannot differ by cluster")
	assert.Nil(t, r.Assign(cluster("local"), nil)[2].Problem)
}

func TestAManagingSourceIsReadWholeOrNotAtAll(t *testing.T) {
	for says, files := range map[string]repo{
		"not valid YAML":   {"a/fleet.yaml": "", "a/a.yaml": gitRepo, "b/fleet.yaml": "", "b/b.yaml": "kind: ["},
		"cannot be paused": {"fleet.yaml": "paused: true", "a.yaml": gitRepo},
		"name the repos":   {"Chart.yaml": chartYAML, "templates/a.yaml": gitRepo + `{{ fail "name the repos" }}`},
		"reads no cluster": {"fleet.yaml": "helm: {valuesFrom: [{secretKeyRef: {name: s}}]}", "Chart.yaml": chartYAML, "templates/a.yaml": gitRepo},
		"apply a Cluster":  {"fleet.yaml": "helm: {values: {a: '${ .ClusterValues.city }'}}", "Chart.yaml": chartYAML, "templates/a.yaml": gitRepo},
	} {
		_, err := buildManaging(t, files)
		assert.Contains(t, texts(problem.All(err)), says)
	}
}

func TestASourceThatManagesNothingIsToldHowTo(t *testing.T) {
	for _, files := range []repo{{"a.yaml": gitRepo}, {"Chart.yaml": chartYAML, "templates/a.yaml": gitRepo}} {
		r := build(t, files, everywhere())
		assert.Contains(t, texts(r.Problems()), "spec.manages")
		assert.Nil(t, r.Assign(cluster("edge"), nil)[0].Problem, "a cluster that runs Fleet takes it")
	}
	assert.Empty(t, build(t, repo{"a.yaml": configMap("a") + "data:\n  example: |\n    apiVersion: fleet.cattle.io/v1alpha1\n"}, everywhere()).Problems())
}

func TestOnlyASecretTakesADecryptedValueToTheHub(t *testing.T) {
	values, err := os.ReadFile("internal/sops/testdata/values.yaml")
	require.NoError(t, err)
	keys, err := os.ReadFile("internal/sops/testdata/keys.txt")
	require.NoError(t, err)
	for template, refused := range map[string]bool{
		"{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: stores}, stringData: {a: {{ .Values.password }} }}":                    false,
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: a}, spec: {templateValues: {a: plain}}}":                      false,
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: a}, spec: {templateValues: {a: 'x:{{ .Values.password }}'}}}": true,
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: HelmOp, metadata: {name: a}, spec: {helm: {values: {a: [{{ .Values.password }}]}}}}":    true,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: stores}, data: {a: {{ .Values.password | b64enc }} }}":              true,
	} {
		files := repo{"fleet.yaml": "helm: {valuesFiles: [own.yaml]}", "own.yaml": string(values), "Chart.yaml": chartYAML, "templates/a.yaml": template, "templates/b.yaml": gitRepo}
		src := everywhere(func(s *source.Spec) { s.Manages = []string{"stores", "default"} })
		_, err := revision.Build(t.Context(), files.fs(), src, revision.Env{Local: cluster("local"), RenderChart: release.RenderAssigned, AgeKeys: []string{string(keys)}})
		if refused {
			require.ErrorContains(t, err, "decrypted value, which", template)
			assert.NotContains(t, err.Error(), "hunter2")
		} else {
			require.NoError(t, err, template)
		}
	}
}

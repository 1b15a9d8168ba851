package revision_test

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// fingerprint also checks that Pack and Load keep it.
func fingerprint(t *testing.T, files repo, src source.Source, commit string) digest.Digest {
	t.Helper()
	env := revision.Env{Commit: commit}
	built, err := revision.Build(t.Context(), files.fs(), src, env)
	require.NoError(t, err)
	require.Equal(t, built.Fingerprint(), build(t, files, src, env).Fingerprint())
	return built.Fingerprint()
}

func TestAFingerprintFollowsTheBundles(t *testing.T) {
	files := repo{
		"README.md": "one",
		// JSON loses this empty map.
		"raw/fleet.yaml": "helm: {values: {}}", "raw/a.yaml": configMap("a"),
		"web/fleet.yaml": "helm: {chart: ., valuesFiles: [prod.yaml]}", "web/prod.yaml": "a: 1", "web/Chart.yaml": chartYAML,
		"built/kustomization.yaml": "configMapGenerator: [{name: a, files: [motd.txt]}]", "built/motd.txt": "one",
	}
	src := everywhere(func(s *source.Spec) { s.Paths = []string{"*"} })
	require.Empty(t, build(t, files, src).Problems())
	before := fingerprint(t, files, src, "one")
	for name, tc := range map[string]struct {
		change repo
		same   bool
	}{
		"only the commit":             {same: true},
		"a README at the root":        {change: repo{"README.md": "two"}, same: true},
		"a README among manifests":    {change: repo{"raw/README.md": "two"}, same: true},
		"a manifest":                  {change: repo{"raw/a.yaml": configMap("z")}},
		"an overlay":                  {change: repo{"raw/overlays/prod/a.yaml": configMap("z")}},
		"a values file":               {change: repo{"web/prod.yaml": "a: 2"}},
		"a file that a chart can get": {change: repo{"web/motd.txt": "two"}},
		"a file that Kustomize reads": {change: repo{"built/motd.txt": "two"}},
		"a strategy":                  {change: repo{"raw/fleet.yaml": "rolloutStrategy: {maxUnavailable: 1}"}},
		"a bundle that breaks":        {change: repo{"raw/fleet.yaml": "helm: ["}},
		"a new bundle":                {change: repo{"more/a.yaml": configMap("a")}},
	} {
		changed := maps.Clone(files)
		maps.Copy(changed, tc.change)
		assert.Equal(t, tc.same, fingerprint(t, changed, src, "two") == before, name)
	}
}

func TestAFingerprintFollowsAChartSourcesConfig(t *testing.T) {
	of := func(config string) digest.Digest {
		return fingerprint(t, nil, everywhere(func(s *source.Spec) { s.Chart = []byte(config) }), "")
	}
	assert.NotEqual(t, of(`{"helm": {"chart": "web", "values": {"a": 1}}}`), of(`{"helm": {"chart": "web", "values": {"a": 2}}}`))
}

func TestAFingerprintFollowsTheSettingsThatShapeAssignments(t *testing.T) {
	ignored := []string{
		"Repo", "Branch", "Revision", "Upload", "Folder", "Chart", "From", "Paths", "Bundles", "Manages", "Images",
		"ClientSecretName", "HelmSecretName", "HelmRepoURLRegex", "WebhookSecret", "CABundle", "InsecureSkipTLSVerify",
		"Paused", "Follow", "PollingInterval", "DisablePolling", "Rollout",
	}
	plain := revision.Empty(source.Source{Name: "shop"}).Fingerprint()
	for field := range reflect.TypeFor[source.Spec]().Fields() {
		src := source.Source{Name: "shop"}
		fill(reflect.ValueOf(&src.Spec).Elem().FieldByIndex(field.Index))
		require.NotZero(t, src.Spec, field.Name)
		assert.Equal(t, slices.Contains(ignored, field.Name), revision.Empty(src).Fingerprint() == plain, field.Name)
	}
	assert.NotEqual(t, plain, revision.Empty(source.Source{Name: "other"}).Fingerprint())
	assert.NotEqual(t, plain, revision.Empty(source.Source{Name: "shop", Labels: map[string]string{"a": "b"}}).Fingerprint())
}

// fill makes a value other than zero.
func fill(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString("a")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case kind == reflect.Struct:
		fill(v.Field(0))
	}
}

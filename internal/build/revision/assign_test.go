package revision_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// forProd is a fleet.yaml's customization for clusters labelled env=prod.
func forProd(options string) string {
	return "\ntargetCustomizations:\n- {name: prod, clusterSelector: {matchLabels: {env: prod}}, " + options + "}\n"
}

var dev, prod = cluster("one", "env=dev"), cluster("two", "env=prod")

func TestReleaseAndNamespace(t *testing.T) {
	for _, tc := range []struct {
		config, imposed, want string
		forced                bool
	}{
		{config: "", want: "default/shop"},
		{config: "name: a.b", want: "default/a-b-e32b629f"},
		{config: "defaultNamespace: root" + forProd("helm: {releaseName: web}"), want: "root/web"},
		{config: "defaultNamespace: root" + forProd("defaultNamespace: custom"), want: "custom/shop"},
		{config: "namespace: root" + forProd("defaultNamespace: custom"), want: "root/shop", forced: true},
		{config: "namespace: root" + forProd("namespace: custom"), want: "custom/shop", forced: true},
		{config: forProd("namespace: custom"), imposed: "source", want: "source/shop", forced: true},
	} {
		src := everywhere(func(s *source.Spec) { s.TargetNamespace = tc.imposed })
		got := only(t, build(t, repo{"fleet.yaml": tc.config, "a.yaml": configMap("a")}, src), prod)
		assert.Equal(t, tc.want, got.Assignment.Release.String())
		assert.Equal(t, tc.forced, got.spec.Namespace.Force)
	}
}

func TestValuesPrecedence(t *testing.T) {
	r := build(t, repo{
		"web/fleet.yaml": `
helm:
  chart: .
  values: {a: inline, b: inline, c: inline, d: inline, e: inline, f: {x: 1}, name: '${ .ClusterName }'}
  valuesFiles: [../shared/one.yaml, two.yaml]
  templateValues: {f: 'z: ${ .ClusterLabels.env }'}` + forProd("helm: {values: {d: custom, e: custom, a: null}, valuesFiles: [prod.yaml]}"),
		"shared/one.yaml": "{b: one, c: one, d: one}",
		"web/two.yaml":    "{c: two, env: global.fleet.clusterLabels.env}",
		"web/prod.yaml":   "e: prod",
		"web/Chart.yaml":  chartYAML,
	}, everywhere(paths("web")))
	assert.JSONEq(t, `{"a":"inline","b":"one","c":"two","d":"one","e":"inline","f":{"z":"dev"},"name":"one","env":"dev"}`, string(only(t, r, dev).spec.Values))
	assert.JSONEq(t, `{"a":null,"b":"one","c":"two","d":"custom","e":"prod","f":{"z":"prod"},"name":"two","env":"prod"}`, string(only(t, r, prod).spec.Values))
	assert.Empty(t, r.Problems())
}

func TestEveryOptionReachesTheSpec(t *testing.T) {
	src := everywhere(func(s *source.Spec) {
		s.Adopt, s.AllowEmpty, s.DeleteClaims, s.DeleteNamespace, s.KeepResources = true, true, true, true, true
		s.ServiceAccount, s.ForceSyncGeneration, s.CorrectDrift = "source", 2, &source.CorrectDrift{Enabled: true, Force: true}
	})
	src.Labels = map[string]string{"team": "source", "tier": "source"}
	r := build(t, repo{"a.yaml": configMap("a"), "fleet.yaml": `
labels: {tier: web}
paused: true
defaultNamespace: web
serviceAccount: root
createNamespace: false
namespaceLabels: {a: b, pod-security.kubernetes.io/enforce: privileged}
namespaceAnnotations: {c: d}
deleteCRDResources: true
forceSyncGeneration: 1
dependsOn: [{name: db, acceptedStates: [Modified]}]
ignore: {conditions: [{type: Active, status: "False"}]}
diff: {comparePatches: [{kind: Job, operations: [{op: ignore}]}]}
downstreamResources: [{kind: secret, name: copied}]
rolloutStrategy: {maxNew: 3}
helm:
  timeoutSeconds: 30
  maxHistory: 5
  waitForJobs: true
  atomic: true
  force: true
  disableDNS: true
  skipSchemaValidation: true
  valuesFrom:
  - {secretKeyRef: {name: copied, namespace: other}, configMapKeyRef: {name: copied, namespace: other, key: k, optional: true}}
` + forProd("serviceAccount: custom, correctDrift: {enabled: false}")}, src)

	copied := assignment.Copy{Kind: assignment.Secret, Name: "copied", Data: map[string][]byte{"k": []byte("v")}}
	resources := []assignment.Copy{{Kind: assignment.ConfigMap, Name: "copied"}, copied}
	got := open(t, r, r.Assign(dev, resources)[0])
	assert.Equal(t, assignment.Spec{
		Content: got.Content,
		ValuesFrom: []assignment.ValuesRef{
			{Kind: assignment.ConfigMap, Namespace: "other", Name: "copied", Key: "k", Optional: true},
			{Kind: assignment.Secret, Namespace: "web", Name: "copied", Key: "values.yaml"},
		},
		Copies:         []assignment.Copy{copied},
		DependsOn:      []assignment.Dependency{{Name: "db", AcceptedStates: []string{"Modified"}}},
		ServiceAccount: "source",
		Namespace:      assignment.Namespace{NoCreate: true, Labels: map[string]string{"a": "b"}, Annotations: map[string]string{"c": "d"}},
		Helm: assignment.Helm{
			TimeoutSeconds: 30, MaxHistory: 5, WaitForJobs: true, Atomic: true, Force: true,
			DisableDNS: true, SkipSchemaValidation: true, TakeOwnership: true, AllowEmpty: true,
		},
		Keep:             assignment.Keep{Resources: true, DeleteCRDs: true, DeleteNamespaces: true, DeleteClaims: true},
		Drift:            assignment.Drift{Correct: true, Force: true, ComparePatches: []assignment.ComparePatch{{Kind: "Job", Operations: []assignment.Operation{{Op: "ignore"}}}}},
		IgnoreConditions: []map[string]string{{"type": "Active", "status": "False"}},
		ForceSync:        3,
	}, got.spec)
	assert.True(t, got.Paused)
	assert.Equal(t, 30*time.Second, got.Timeout)
	assert.Equal(t, map[string]string{"team": "source", "tier": "web", "fleet.cattle.io/repo-name": "shop", "fleet.cattle.io/bundle-name": "shop"}, got.Assignment.Labels)
	assert.Equal(t, 3, *r.Strategies()[0].MaxNew)

	custom := open(t, r, r.Assign(prod, resources)[0]).spec
	assert.Equal(t, "custom", custom.ServiceAccount)
	assert.False(t, custom.Drift.Correct)
	assert.ErrorContains(t, r.Assign(dev, resources[:1])[0].Problem, "the workspace has no Secret copied")
}

func TestADefaultSpecHoldsOnlyItsContent(t *testing.T) {
	r := build(t, repo{"a.yaml": configMap("a"), "fleet.yaml": forProd("namespaceLabels: {}, diff: {comparePatches: []}, helm: {atomic: false, values: {}}")}, everywhere())
	got := only(t, r, prod)
	assert.JSONEq(t, fmt.Sprintf(`{"content":%q}`, got.Content), string(got.Assignment.Spec))
}

func TestAFaultOfSomeClustersSparesTheRest(t *testing.T) {
	for options, want := range map[string]string{
		"helm: {valuesFiles: [gone.yaml]}":                     "fleet.yaml:3: targetCustomizations[0].helm.valuesFiles[0]: gone.yaml does not exist",
		"helm: {chart: gone}":                                  "fleet.yaml:3: targetCustomizations[0].helm.chart: there is no chart at gone",
		"kustomize: {dir: gone}":                               "fleet.yaml:3: targetCustomizations[0].kustomize.dir: there is no gone/kustomization.yaml",
		"namespace: Prod":                                      "fleet.yaml:3: targetCustomizations[0].namespace",
		"helm: {values: {a: '${ .ClusterLabels.zone }'}}":      `fleet.yaml:3: targetCustomizations[0].helm.values: template: at <.ClusterLabels.zone>: map has no entry for key "zone"`,
		"helm: {templateValues: {a: '${ until 1000000000 }'}}": "fleet.yaml:3: targetCustomizations[0].helm.templateValues.a: the template does too much work",
		"yaml: {overlays: [bad]}":                              "overlays/bad/b.yaml:1: not valid YAML",
	} {
		r := build(t, repo{"fleet.yaml": forProd(options), "a.yaml": configMap("a"), "overlays/bad/b.yaml": "a: b: c"}, everywhere())
		assert.Equal(t, []string{"a"}, only(t, r, dev).objects(t))
		failed := r.Assign(prod, nil)[0]
		require.NotNil(t, failed.Problem, options)
		assert.Contains(t, failed.Problem.Error(), want)
		assert.Empty(t, r.Problems())
	}
}

func TestAMissingLabelIsPointedOut(t *testing.T) {
	r := build(t, repo{"Chart.yaml": chartYAML, "fleet.yaml": "helm: {values: {a: global.fleet.clusterLabels.env}}"}, everywhere())
	got := only(t, r, cluster("bare"))
	assert.JSONEq(t, `{"a":""}`, string(got.spec.Values))
	assert.Contains(t, texts(got.Warnings), "the cluster has no label env")
	assert.Empty(t, only(t, r, cluster("blank", "env=")).Warnings)
	assert.JSONEq(t, `{"a":"dev"}`, string(only(t, r, dev).spec.Values))
}

func TestTargets(t *testing.T) {
	files := repo{"a.yaml": configMap("a"), "fleet.yaml": forProd("doNotDeploy: true")}
	r := build(t, files, everywhere())
	assert.True(t, r.Targets(dev))
	assert.False(t, r.Targets(prod))
	assert.Empty(t, r.Assign(prod, nil))
	assert.False(t, build(t, files, source.Source{Name: "shop"}).Targets(dev))
}

// fleetOf returns a source of bundles with three customizations and a page of
// values each, of which the first few put a field of the cluster into a template.
func fleetOf(t testing.TB, bundles, templated int, field string) *revision.Revision {
	files := repo{}
	for i := range bundles {
		var config strings.Builder
		config.WriteString("helm:\n  values:\n")
		for key := range 20 {
			fmt.Fprintf(&config, "    key%d: {image: registry.example.com/team/app, replicas: %[1]d}\n", key)
		}
		if i < templated {
			fmt.Fprintf(&config, "    ingress: {host: '${ .%s }.example.com', class: nginx}\n", field)
		}
		config.WriteString("targetCustomizations:\n")
		for ring := range 3 {
			fmt.Fprintf(&config, "- {clusterSelector: {matchLabels: {ring: '%d'}}, helm: {values: {ring: %[1]d}}}\n", ring)
		}
		files[fmt.Sprintf("b%d/fleet.yaml", i)], files[fmt.Sprintf("b%d/Chart.yaml", i)] = config.String(), chartYAML
	}
	return build(t, files, everywhere())
}

func ringCluster(i int) target.Cluster { return cluster(fmt.Sprint("c", i), fmt.Sprint("ring=", i%4)) }

func TestAssignIsPureUnderConcurrency(t *testing.T) {
	shared, alone := fleetOf(t, 4, 2, "ClusterName"), fleetOf(t, 4, 2, "ClusterName")
	got := make([][]revision.Outcome, 64)
	var group sync.WaitGroup
	for i := range got {
		group.Go(func() { got[i] = shared.Assign(ringCluster(i), nil) })
	}
	group.Wait()
	for i := range got {
		require.Equal(t, alone.Assign(ringCluster(i), nil), got[i])
		var values struct{ Ingress struct{ Host string } }
		require.NoError(t, json.Unmarshal(open(t, shared, got[i][0]).spec.Values, &values))
		assert.Equal(t, fmt.Sprintf("c%d.example.com", i), values.Ingress.Host)
	}
}

// BenchmarkAssign measures one cluster with 50 bundles.
func BenchmarkAssign(b *testing.B) {
	for _, tc := range []struct {
		templated int
		field     string
	}{{0, "none"}, {50, "ClusterLabels.ring"}, {5, "ClusterName"}, {50, "ClusterName"}} {
		b.Run(fmt.Sprint(tc.field, "=", tc.templated), func(b *testing.B) {
			r := fleetOf(b, 50, tc.templated, tc.field)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.Assign(ringCluster(i), nil)
			}
		})
	}
}

func TestNamespaceMetadataIsTemplated(t *testing.T) {
	r := build(t, repo{"a.yaml": configMap("a"), "fleet.yaml": `
namespaceLabels: {team: shop, ring: '${ .ClusterLabels.ring }'}
namespaceAnnotations: {example.com/owner: '${ .ClusterName }: all'}
targetCustomizations:
- {clusterName: long, namespaceLabels: {team: '${ repeat 64 "a" }'}}
- {clusterName: plain, helm: {disablePreProcess: true}}
`}, everywhere())
	for _, name := range []string{"a", "b"} {
		got := only(t, r, cluster(name, "ring=01")).spec.Namespace
		assert.Equal(t, map[string]string{"team": "shop", "ring": "01"}, got.Labels)
		assert.Equal(t, map[string]string{"example.com/owner": name + ": all"}, got.Annotations)
	}
	assert.ErrorContains(t, r.Assign(cluster("bare"), nil)[0].Problem, "fleet.yaml:2: namespaceLabels.ring: template")
	assert.ErrorContains(t, r.Assign(cluster("long", "ring=1"), nil)[0].Problem, "fleet.yaml:5: targetCustomizations[0].namespaceLabels.team")
	assert.ErrorContains(t, r.Assign(cluster("plain", "ring=1"), nil)[0].Problem, "not a valid label value")
}

func TestADependencyMayNameFleetsWorkspace(t *testing.T) {
	r := build(t, repo{
		"db/fleet.yaml": "labels: {role: db}", "db/a.yaml": configMap("a"), "web/a.yaml": configMap("b"),
		"web/fleet.yaml": "dependsOn: [{selector: {matchLabels: {role: db, fleet.cattle.io/bundle-namespace: fleet-default}}}]",
	}, everywhere())
	outcomes := r.Assign(dev, nil)
	assert.True(t, target.Selects(open(t, r, outcomes[1]).spec.DependsOn[0].Selector, outcomes[0].Assignment.Labels))
}

func TestValuesThatFleetWouldLoseArePointedOut(t *testing.T) {
	for list, want := range map[string]string{
		"prod/values.yaml":              "the chart keeps its own values.yaml",
		"two.yaml":                      "two.yaml:3: all documents are merged",
		"values.yaml, prod/values.yaml": "",
	} {
		r := build(t, repo{
			"fleet.yaml": "helm: {chart: ., valuesFiles: [" + list + "]}", "Chart.yaml": chartYAML,
			"values.yaml": "a: 1", "prod/values.yaml": "b: 2", "two.yaml": "a: 1\n---\nb: 2",
		}, everywhere())
		assert.Contains(t, texts(r.Problems()), want)
		assert.Equal(t, want == "", len(r.Problems()) == 0, list)
	}
}

package release_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// withSecrets is a chart of one template, whose secret values are as valuesFrom gives them.
func (w *world) withSecrets(template string, secret data) release.Input {
	in := w.chart("web", map[string]string{"templates/a.yaml": template}, secret)
	in.Spec.Secrets, in.SecretValues = mask.Strings(secret), secret
	return in
}

func (w *world) diffText(in release.Input) string {
	changes, err := w.Diff(w.t.Context(), in)
	require.NoError(w.t, err)
	return changes.String()
}

// deriving is a ConfigMap whose keys end in suffix, so that no old value has a new one in its place.
func deriving(suffix, public string) string {
	return configMap("web", fmt.Sprintf(`public: %s,
  url%[2]s: 'db://app:{{ urlquery .Values.password }}@db', auth%[2]s: '{{ printf "app:%%s" .Values.password | b64enc }}',
  pin%[2]s: '{{ .Values.pin }}', next%[2]s: '{{ add .Values.pin 1 }}', '{{ .Values.password | b32enc | trunc 8 | lower }}': key`, public, suffix))
}

func assertHides(t *testing.T, text, password string, pin int) {
	t.Helper()
	for _, derived := range []string{
		url.QueryEscape(password), base64.StdEncoding.EncodeToString([]byte("app:" + password)), fmt.Sprint(float64(pin)), fmt.Sprint(pin + 1),
	} {
		assert.NotContains(t, text, derived)
	}
}

func TestADiffHidesWhatAChartMakesFromSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.withSecrets(deriving("A", "one"), data{"password": "first p@ss", "pin": 48151623.0})
	diff := w.diffText(first)
	assert.Contains(t, diff, "+  public: one\n")
	assertHides(t, diff, "first p@ss", 48151623)
	w.apply(first)
	require.Equal(t, "db://app:first+p%40ss@db", w.field("ConfigMap", "web", "data", "urlA"))
	require.Equal(t, "key", w.field("ConfigMap", "web", "data", "mzuxe43u"))

	w.restart()
	for _, next := range []release.Input{
		w.withSecrets(deriving("B", "two"), data{"password": "other/p@ss", "pin": 31415926.0}),
		w.raw("web", configMap("web", "public: two")),
	} {
		diff = w.diffText(next)
		assert.Contains(t, diff, "-  public: one\n")
		assert.Contains(t, diff, "+  public: two\n")
		assert.NotContains(t, diff, "mzuxe43u")
		assertHides(t, diff, "first p@ss", 48151623)
		assertHides(t, diff, "other/p@ss", 31415926)
	}
}

func TestADiffHidesWhatIsMadeFromAChartsOwnSecretsOrALookup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	w.put("someone", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hush@cluster}}")
	diff := w.diffText(w.withSecrets(configMap("web", `public: one, a: '{{ (lookup "v1" "Secret" "NS" "login").data.password | b64dec | urlquery }}'`), nil))
	assert.Contains(t, diff, "public: one")
	assert.NotContains(t, diff, "hush")

	in := w.chart("web", map[string]string{
		"values.yaml":      `password: "hush\x40values"`,
		"files/token":      "hush@file",
		"templates/a.yaml": configMap("web", `public: one, a: '{{ urlquery .Values.password }}', b: '{{ .Files.Get "files/token" | urlquery }}'`),
	}, nil)
	in.Spec.Secrets = []string{"hush@values", "hush@file"}
	diff = w.diffText(in)
	assert.Contains(t, diff, "public: one")
	assert.NotContains(t, diff, "hush")
}

func TestAChartThatRefusesOtherSecretsShowsNoValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const picky = `{{ if not (hasPrefix "hush" .Values.password) }}{{ fail "no" }}{{ end }}`
	in := w.withSecrets(picky+configMap("web", "a: '{{ urlquery .Values.password }}'"), data{"password": "hush@one"})
	assert.Contains(t, w.diffText(in), "+  a: '***'")
	w.apply(in)
	assert.Contains(t, w.diffText(w.raw("web", configMap("web", "b: plain"))), "-  a: '***'\n+  b: plain\n")

	in = w.withSecrets(picky+"{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: '{{ urlquery .Values.password }}'}}}", data{"password": "hush@two"})
	assert.NotContains(t, w.fails(in, wire.ReasonInvalidObject, true).text, "hush")
}

func TestADiffHidesTheOldValuesOfARevisionThatWasNotTraced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	w.helm("install", "web", writeChart(t, configMap("web", "same: kept, image: old, url: 'db://hush%40old'")))
	in := w.chart("web", map[string]string{"templates/a.yaml": configMap("web", "same: kept, image: new")}, nil)
	in.Spec.Helm.TakeOwnership, in.HadSecrets = true, true
	assert.Contains(t, w.diffText(in), "-  image: '*** (before)'\n+  image: new\n   same: kept\n-  url: '***'\n")
}

func TestAnAdoptionsDiffHidesWhatFleetMadeFromSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fleetInstalls(metav1.ManagedFieldsOperationUpdate, configMap("web", "old: 'db://hush%40old'"))
	in := w.withSecrets(configMap("web", "public: one, new: 'db://{{ urlquery .Values.password }}'"), data{"password": "hush@new"})
	_, err := w.Apply(t.Context(), in)
	var refusal *release.Error
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, refusal.Diff, "+  public: one")
	assert.NotContains(t, refusal.Diff, "hush")
}

func TestAnErrorHidesWhatAChartMakesFromSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	labelled := func(value string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: '" + value + "'}}}"
	}
	for _, c := range []struct {
		template, says string
		reason         wire.Reason
	}{
		{`{{ fail (print "cannot use " (urlquery .Values.password)) }}`, "cannot use ***", wire.ReasonRenderFailed},
		{`{{ if hasPrefix "hush" .Values.password }}{{ fail (urlquery .Values.password) }}{{ end }}`, "templates/a.yaml:1:45: the chart fails only with the real secrets", wire.ReasonRenderFailed},
		{`{{ required "give a host" .Values.host }}`, "give a host", wire.ReasonRenderFailed},
		{configMap("a/{{ urlquery .Values.password }}", ""), "may not contain '/'", wire.ReasonInvalidObject},
		{labelled("{{ urlquery .Values.password }}"), `Invalid value: "***"`, wire.ReasonInvalidObject},
	} {
		text := w.fails(w.withSecrets(c.template, data{"password": "hush@one"}), c.reason, true).text
		assert.Contains(t, text, c.says)
		assert.NotContains(t, text, "hush")
	}
}

func TestADiffHidesSecretBooleansAndShortNumbersOnlyWhereTheyStand(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.withSecrets("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"+`data: {publicCount: "3", publicSum: "738", publicFlag: "true",
  count: "{{ .Values.count }}", sum: "{{ add .Values.db.pin 1 }}", flag: "{{ .Values.tls }}", scheme: {{ ternary "https" "http" .Values.tls }}
  {{ if .Values.tls }}, host: db, verify: "--verify={{ index .Values.checks 0 }}" {{ end }}}
immutable: {{ not .Values.tls }}`,
		data{"count": 3.0, "db": data{"pin": 737.0}, "tls": true, "checks": []any{false}})
	const public = "+  publicCount: \"3\"\n+  publicFlag: \"true\"\n+  publicSum: \"738\"\n"
	assertHidden := func(diff, sign string) {
		t.Helper()
		for _, key := range []string{"  count", "  sum", "  flag", "  scheme", "  verify", "immutable"} {
			assert.Contains(t, diff, sign+key+": '***'\n")
		}
		assert.Contains(t, diff, sign+"  host: db\n")
	}
	diff := w.diffText(first)
	assertHidden(diff, "+")
	assert.Contains(t, diff, public)

	w.apply(first)
	require.Equal(t, "738", w.field("ConfigMap", "web", "data", "sum"))
	w.restart()
	assertHidden(w.diffText(w.raw("web", configMap("web", "other: one"))), "-")
}

func TestADiffHidesWhatKustomizeMakesFromAChartsSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.withSecrets(configMap("web", "public: one, password: unset"), nil)
	in.Spec.Secrets = []string{"db://app:hush@db", "login"}
	in.Content.PostRender = &assignment.PostRender{Dir: ".", Files: tree.Tree{
		"login.yaml": []byte(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {url: "db://app:hush@db"}}`),
		"kustomization.yaml": []byte(`{resources: [login.yaml], replacements: [{
  source: {kind: Secret, fieldPath: stringData.url, options: {delimiter: ":", index: 2}},
  targets: [{select: {kind: ConfigMap}, fieldPaths: [data.password]}]}]}`),
	}}
	assert.Contains(t, w.diffText(in), "+  password: '***'\n+  public: one\n")
	w.apply(in)
	assert.Equal(t, "hush@db", w.field("ConfigMap", "web", "data", "password"))
}

func TestAFailedLookupNamesNothingMadeFromASecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setFault(func(r *http.Request) (*http.Response, error) {
		if !strings.Contains(r.URL.Path, "/configmaps/") {
			return nil, nil
		}
		return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("may not get " + r.URL.Path))}, nil
	})
	in := w.withSecrets(`{{ lookup "v1" "ConfigMap" "NS" (lower .Values.password) }}`, data{"password": "HUSH"})
	assert.Equal(t, "templates/a.yaml:1:3: a lookup failed: Forbidden", w.fails(in, wire.ReasonForbidden, false).text)
}

func TestADiffHidesWhatOnlyAGentleDecoyCanTrace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const picky = `{{ if ne (len .Values.key) 8 }}{{ fail "no" }}{{ end }}`
	in := w.withSecrets(picky+configMap("web", "a: '{{ urlquery .Values.password }}', public: one"), data{"key": "0123abcd", "password": "!@#$&*"})
	assert.Contains(t, w.diffText(in), "+  a: '***'\n+  public: one\n")
}

func TestADiffHidesWhatKubectlRepeatsOfASecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	w.put("kubectl", `{apiVersion: v1, kind: Secret, stringData: {password: hush}, metadata: {name: login,
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"password":"hush"}}'}}}`)
	diff := w.diffText(w.withSecrets(configMap("web", `a: {{ (lookup "v1" "Secret" "NS" "login").metadata.annotations | toJson | quote }}`), nil))
	assert.Contains(t, diff, "+  a: '***'")
}

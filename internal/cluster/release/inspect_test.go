package release_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func (w *world) inspect(in release.Input, part wire.Part) (found wire.Inspection, text string) {
	w.t.Helper()
	_, writes := w.during(func() {
		var err error
		found, err = w.Inspect(w.t.Context(), in, part)
		require.NoError(w.t, err)
	})
	assert.Empty(w.t, writes)
	data, err := json.Marshal(found)
	require.NoError(w.t, err)
	return found, string(data)
}

func podOf(images ...string) string {
	containers := ""
	for i, image := range images {
		containers += fmt.Sprintf("{name: c%d, image: '%s'},", i, image)
	}
	return "\n---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {schedule: '0 0 1 1 *', " +
		"jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [" + containers + "]}}}}}}"
}

func TestAnInspectionHidesWhatADiffDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	template := deriving("A", "one") + podOf("web:1", "side:{{ sha1sum .Values.password }}") +
		"\n---\n{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {token: only-in-the-secret}}" +
		"\n---\n" + configMap("flags", "debug: '{{ .Values.debug }}', # {{ .Values.password | upper }}\n  size: '{{ .Values.size }}'")
	input := func(password string, pin float64, color string) release.Input {
		in := w.withSecrets(template, data{"password": password, "pin": pin, "debug": true, "size": 42.0})
		in.Values = data{"password": password, "pin": pin, "debug": true, "size": 42.0, "color": color, "list": []any{"x", "a " + password}, "on": true}
		return in
	}
	first := input("first p@ss", 48151623, "red")
	assert.Equal(t, &wire.Software{Chart: "app", ChartVersion: "1.2.3", Images: []string{"web:1", "***"}}, w.apply(first).Software)
	w.restart()

	values, _ := w.inspect(first, wire.PartValues)
	assert.JSONEq(t, `{"password": "***", "pin": "***", "debug": "***", "size": "***", "color": "red", "list": ["x", "***"], "on": true}`, string(values.Values))
	assert.Empty(t, values.Note)

	// The bundle has moved on, and no longer knows the secrets of the revision that runs.
	next := input("other/p@ss", 31415926, "blue")
	values, _ = w.inspect(next, wire.PartValues)
	assert.JSONEq(t, `{"password": "***", "pin": "***", "debug": "***", "size": "***", "color": "***", "list": ["x", "***"], "on": true}`, string(values.Values))
	assert.NotEmpty(t, values.Note)

	unassigned := release.Input{Source: first.Source, Release: first.Release}
	for _, in := range []release.Input{first, next, unassigned} {
		_, manifest := w.inspect(in, wire.PartManifest)
		assert.Contains(t, manifest, `"public":"one"`)
		assert.Contains(t, manifest, `"data":{"token":"***"}`)
		assert.Contains(t, manifest, `"data":{"debug":"***","size":"***"}`)
		_, history := w.inspect(in, wire.PartHistory)
		assert.Contains(t, history, `"images":["web:1","***"]`)
		_, values := w.inspect(in, wire.PartValues)
		assertHides(t, manifest+history+values, "first p@ss", 48151623)
		for _, secret := range []string{"first p@ss", "FIRST P@SS", "mzuxe43u", "side:"} {
			assert.NotContains(t, manifest+history+values, secret)
		}
	}

	unassigned.Source = "another"
	_, err := w.Inspect(t.Context(), unassigned, wire.PartValues)
	assert.ErrorContains(t, err, "does not belong to the source another")
}

func TestAnInspectionTracesARevisionThatWasNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.withSecrets(deriving("A", "one"), data{"password": "first p@ss", "pin": 48151623.0})
	// As an agent that does not trace leaves it.
	untraced := in
	untraced.Spec.Secrets, untraced.SecretValues = nil, nil
	w.apply(untraced)

	found, manifest := w.inspect(in, wire.PartManifest)
	assert.Contains(t, manifest, `"public":"one"`)
	assert.NotContains(t, manifest, "mzuxe43u")
	assertHides(t, manifest, "first p@ss", 48151623)
	assert.Empty(t, found.Note)

	found, manifest = w.inspect(w.withSecrets(deriving("A", "two"), data{"password": "other/p@ss", "pin": 31415926.0}), wire.PartManifest)
	assert.Contains(t, manifest, `"kind":"ConfigMap"`)
	assertHides(t, manifest, "first p@ss", 48151623)
	assert.NotEmpty(t, found.Note)
}

func TestADiffSaysWhatRunsAndWhatWould(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	diff := func(in release.Input) []*wire.Software {
		found, _ := w.Manager.Diff(t.Context(), in)
		return []*wire.Software{found.From, found.To}
	}
	raw, one := w.raw("web", podOf("web:1")), &wire.Software{Images: []string{"web:1"}}
	assert.Equal(t, []*wire.Software{nil, one}, diff(raw))
	w.apply(raw)
	assert.Equal(t, []*wire.Software{one, one}, diff(raw))
	assert.Equal(t, []*wire.Software{one, {Chart: "app", ChartVersion: "1.2.3", Images: []string{"web:2", "***"}}},
		diff(w.withSecrets(podOf("web:2", "side:{{ sha1sum .Values.password }}"), data{"password": "first p@ss"})))
	assert.Equal(t, []*wire.Software{one, nil}, diff(w.chart("web", map[string]string{"templates/a.yaml": `{{ fail "no" }}`}, nil)))
}

package manifest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/base/child"
)

var testRenderer = NewRenderer(1 << 30)

func templated(text string) Request {
	return testChart{files: files{"templates/a.yaml": text}}.request()
}

func TestARunawayChartFailsAlone(t *testing.T) {
	t.Parallel()
	const memory, clock = "at its limit of 128 MiB of memory", "at its limit of "
	for name, c := range map[string]struct {
		text, says string
		time       time.Duration
	}{
		"a computed count":        {`{{ until (int (mul 100000 100000)) }}`, memory, time.Minute},
		"a text that doubles":     {`{{ $s := "x" }}{{ range until 34 }}{{ $s = print $s $s }}{{ end }}`, memory, time.Minute},
		"a map that holds itself": {`{{ $m := dict }}{{ $_ := set $m "m" $m }}{{ $m }}`, memory, time.Minute},
		"a loop given to tpl":     {`{{ tpl "{{ range 1000000000000 }}{{ end }}" . }}`, clock + "5s", 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			renderer := newRenderer(child.Limits{Memory: 128 << 20, Time: c.time, Children: 1, Idle: time.Second})
			_, err := renderer.Render(t.Context(), templated(c.text))
			require.ErrorIs(t, err, ErrRunaway)
			require.ErrorContains(t, err, c.says)

			rendered, err := renderer.Render(t.Context(), templated("{apiVersion: v1, kind: ConfigMap, metadata: {name: a{{ add 1 1 }}}}"))
			require.NoError(t, err)
			require.Contains(t, rendered.Manifest, "name: a2")
		})
	}
}

func TestWhatSwellsIsNotHandedToTheParent(t *testing.T) {
	t.Parallel()
	const head, whole = "{apiVersion: v1, kind: A, metadata: {name: a}, ", "the bundle renders to more than 32 MiB"
	for name, c := range map[string]struct{ text, says string }{
		"aliases":    {"{{ range until 16 }}\n---\n" + head + `a: &a {{ repeat 100000 "x" }}, b: [{{ repeat 25 "*a, " }}]}` + "\n{{ end }}", whole},
		"nesting":    {head + `a: {{ repeat 9000 "{a: " }}1{{ repeat 9000 "}" }}}`, whole},
		"one object": {head + `a: {{ repeat 3200000 "x" }}}`, "templates/a.yaml is over the 3 MiB"},
	} {
		_, err := testRenderer.Render(t.Context(), templated(c.text))
		require.ErrorIs(t, err, ErrTooLarge, name)
		require.ErrorContains(t, err, c.says, name)
	}
}

func TestASlowClusterIsNotARunawayChart(t *testing.T) {
	t.Parallel()
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/api/v1":
			fmt.Fprint(w, `{"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`)
		case strings.HasSuffix(r.URL.Path, "/hangs"):
			<-r.Context().Done()
		default:
			fmt.Fprint(w, strings.Repeat(" ", maxRendered+1))
		}
	}))
	defer cluster.Close()
	lookUp := func(name string, limit time.Duration) error {
		req := templated(`{{ lookup "v1" "ConfigMap" "a" "` + name + `" }}`)
		req.Cluster = &rest.Config{Host: cluster.URL, Transport: cluster.Client().Transport}
		_, err := newRenderer(child.Limits{Memory: 128 << 20, Time: limit, Children: 1, Idle: time.Second}).Render(t.Context(), req)
		return err
	}
	err := lookUp("hangs", 5*time.Second)
	require.True(t, isLookupError(err), err)
	require.ErrorContains(t, lookUp("huge", time.Minute), "a lookup returned more than 32 MiB")
}

package manifest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
)

// subchartOf returns a chart whose dependency has one template.
func subchartOf(text string) *chart.Chart {
	top := &chart.Chart{Metadata: &chart.Metadata{Name: "top"}}
	top.AddDependency(&chart.Chart{Metadata: &chart.Metadata{Name: "sub"}, Templates: []*chart.File{{Name: "templates/a", Data: []byte(text)}}})
	return top
}

func TestRunawayTemplatesStop(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"an empty loop":   `{{ range 1000000000000 }}{{ end }}`,
		"nested loops":    `{{ $l := until 100000 }}{{ if false }}{{ else }}{{ with 1 }}{{ range $l }}{{ range $l }}{{ continue }}{{ end }}{{ end }}{{ end }}{{ end }}`,
		"forking include": `{{ define "f" }}{{ if lt . 99 }}{{ include "f" (add1 .) }}{{ template "f" (add1 .) }}{{ end }}{{ end }}{{ include "f" 0 }}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := subchartOf(text)
			require.NoError(t, stopAt(time.Now(), c))
			_, err := engine.Render(c, chartutil.Values{})
			require.ErrorContains(t, err, overdue)
		})
	}
}

func TestAHugeCountIsRefusedBeforeItIsBuilt(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`{{ range until 10000000000 }}{{ end }}`,
		`{{ 10000000000 | until }}`,
		`{{ if 1 }}{{ else }}{{ len (untilStep 0 -1e10 -1) }}{{ end }}`,
		`{{ define "d" }}{{ template "e" ("x" | repeat 10000000000) }}{{ end }}`,
	} {
		require.ErrorContains(t, stopAt(time.Now(), subchartOf("\n"+text)), "top/charts/sub/templates/a:2: ", text)
	}
	require.NoError(t, stopAt(time.Now(), subchartOf(`{{ mul 10000000000 2 | toString | indent 2 }}`)))
}

func TestTheChecksChangeNoOutput(t *testing.T) {
	t.Parallel()
	var texts []string
	for _, open := range []string{"}}", "-}}"} {
		for _, body := range []string{"", " \n ", "é\n", "\n x {{ . }}\n", " {{ . }} ", "\n {{- . }}", " {{/* c */}} y", " {{- /* c */ -}} y", "\n{{- /* c */}}\n{{- . -}} "} {
			for _, end := range []string{"{{ end }}", "{{- end }}"} {
				texts = append(texts,
					"a {{ range until 2 "+open+body+end+" b",
					`{{ define "d" `+open+body+end+`[{{ include "d" 1 }}]`,
					`{{ block "d" 1 `+open+body+end)
			}
		}
	}
	for _, text := range append(texts, `{{ define "d" }}x{{ end }}{{ define "d" }} {{ end }}{{ include "d" . }}`) {
		want, err := engine.Render(subchartOf(text), chartutil.Values{})
		require.NoError(t, err, text)
		c := subchartOf(text)
		require.NoError(t, stopAt(time.Now().Add(time.Hour), c))
		got, err := engine.Render(c, chartutil.Values{})
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

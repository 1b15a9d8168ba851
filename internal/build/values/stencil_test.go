package values

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestAStencilGivesWhatParsingDoes(t *testing.T) {
	fields := []string{"${ .ClusterName }", "${ .ClusterLabels.a }", "${ .ClusterValues.b }"}
	plain := slices.Concat(fields, []string{"host", ".example.com", "https://", " ", "-", strings.Repeat("long ", 17)})
	odd := []string{
		"tr", "1", "0", "e", ":", ": ", "#", "'", `"`, `\`, "\n", "[", "]", ",", "&", "*", "!!str ", "é", "<", "slipway1blank",
		"${/* note */}", "${- .ClusterName -}", "${ .ClusterLabels.gone }", labelPrefix,
	}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(slices.Concat(plain, plain, plain, plain, odd)), 1, 5), func(parts []string) string { return strings.Join(parts, "") })
	word := rapid.SampledFrom([]string{"paris", "paris", "eu-1", "a/b_c.d", "ue", "x1f", "5", "1.5", "no", "null", "-", "---", ".inf", "2026-01-01", "", "a b", "a,b", "it's", "<"})
	filled := 0
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SampledFrom([]string{"k10", "k10", "k10", "<<", "y", fields[0]}).Draw(t, "key")
		template, err := Compile(Input{Values: map[string]any{
			"k9": text.Draw(t, "top"), "fixed": 1e21, "m": map[string]any{key: []any{text.Draw(t, "item"), 1.5, "1e3"}, "n": nil},
		}})
		if err != nil {
			return
		}
		parsing := *template
		parsing.stencil = nil
		for range 20 {
			c := NewContext(target.Cluster{
				Name: word.Draw(t, "name"), Labels: map[string]string{"a": word.Draw(t, "a")},
				Values: json.RawMessage(`{"b": "` + word.Draw(t, "b") + `"}`),
			})
			got, gotErr := template.Run(c)
			want, wantErr := parsing.Run(c)
			if require.Equal(t, wantErr, gotErr); wantErr != nil {
				continue
			}
			gotValues, gotErr := got.Values()
			wantValues, wantErr := want.Values()
			require.Equal(t, wantErr, gotErr)
			require.Equal(t, string(wantValues), string(gotValues))
			if got.words != nil {
				if _, ok := template.stencil.fill(got.words); ok {
					filled++
				}
			}
		}
	})
	assert.Positive(t, filled)
}

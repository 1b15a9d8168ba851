package values_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestControlCharactersSurviveTemplates(t *testing.T) {
	const text = "a\x7f\u0085\u009fb"
	render := func(in map[string]any) (map[string]any, error) {
		template, err := values.Compile(values.Input{Values: in})
		require.NoError(t, err)
		output, err := template.Run(values.NewContext(target.Cluster{Name: "eu", Values: []byte(`{"text": "a\u007f\u0085\u009fb", "next": "a\u0085b"}`)}))
		require.NoError(t, err)
		encoded, err := output.Values()
		if err != nil {
			return nil, err
		}
		return values.Parse(encoded)
	}

	got, err := render(map[string]any{"fixed": text, "beside": text + "${ .ClusterName }", "quoted": "${ quote .ClusterValues.text }"})
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"fixed": text, "beside": text + "eu", "quoted": text}, got)

	_, err = render(map[string]any{"folded": "${ toJson .ClusterValues.next }"})
	require.ErrorContains(t, err, "U+0085")
}

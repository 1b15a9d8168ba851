package revision_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// The plain way is Fleet's: fill in the YAML text, parse it all, and encode it all.
func TestADigestDoesNotDependOnHowItWasComputed(t *testing.T) {
	const values = `fixed:
  text: <a> & "b" é
  list:
  - 1
  - 2.5
ingress:
  class: nginx
  hosts:
  - name: $.example.com
own: $
`
	config, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(values, "$", "${ .ClusterAnnotations.text }")))
	require.NoError(t, err)
	r := build(t, repo{"Chart.yaml": chartYAML, "fleet.yaml": `{helm: {atomic: true, values: ` + string(config) + `}}`}, everywhere())

	texts := rapid.OneOf(rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,8}`), rapid.StringMatching(`[a-z][ -~é\x{2028}]{0,6}`), rapid.StringMatching(`no|on|null|0?[0-9]{1,12}`))
	rapid.Check(t, func(t *rapid.T) {
		c, text := cluster("c"), texts.Draw(t, "text")
		c.Annotations = map[string]string{"text": text}
		got := r.Assign(c, nil)[0]

		var want map[string]any
		if yaml.Unmarshal([]byte(strings.ReplaceAll(values, "$", text)), &want) != nil {
			require.NotNil(t, got.Problem)
			return
		}
		require.Nil(t, got.Problem)
		spec, err := got.Assignment.Open()
		require.NoError(t, err)
		spec.Values, err = json.Marshal(want)
		require.NoError(t, err)
		plain, err := assignment.New(got.Bundle, got.Assignment.Release, spec)
		require.NoError(t, err)
		require.Equal(t, string(plain.Spec), string(got.Assignment.Spec))
		require.Equal(t, plain.Digest, got.Assignment.Digest)
	})
}

func TestATemplatedKeyThatRepeatsAFixedOneKeepsItsDigest(t *testing.T) {
	for fixed, want := range map[string]string{
		"text":                           `{"paris":{"b":2}}`,
		"global.fleet.clusterLabels.env": `{"paris":{"a":"prod","b":2}}`,
	} {
		config := "helm: {values: {paris: {a: " + fixed + "}, '${ .ClusterName }': {b: 2}}}"
		r := build(t, repo{"Chart.yaml": chartYAML, "fleet.yaml": config}, everywhere())
		assert.JSONEq(t, want, string(only(t, r, cluster("paris", "env=prod")).spec.Values))
	}
}

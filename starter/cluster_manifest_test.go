package starter

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestAManifestHoldsTheTokenAndTheValues(t *testing.T) {
	const token = "slipway-join-me"
	h := newFakeHub(t)
	h.on(api.AddCluster, api.JoinToken{Token: token})
	h.on(api.ClusterToken, api.JoinToken{Token: token})
	values := writeFile(t, "values.yaml", "{image: 'agent:1', nodeSelector: {pool: system}}")
	for _, command := range []string{"add", "token"} {
		got := runLine(t, "cluster "+command+" eu -o manifest --image agent:2 --namespace 007 --values", values)
		require.Equal(t, 0, got.code, got.stderr)
		for _, want := range []string{`name: "007"`, `namespace: "007"`, `image: "agent:2"`, "pool: system", base64.StdEncoding.EncodeToString([]byte(token))} {
			assert.Contains(t, got.stdout, want)
		}
		assert.NotContains(t, got.stderr, token)
	}
}

func TestBadFlagsOfAManifestCostNoToken(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.AddCluster, api.JoinToken{})
	h.on(api.ClusterToken, api.JoinToken{})
	values := func(text string) []string {
		return []string{"-o", "manifest", "--image", "agent:1", "--values", writeFile(t, "values.yaml", text)}
	}
	for want, flags := range map[string][]string{
		"add -o manifest":           {"--image", "agent:1"},
		"give --image":              {"-o", "manifest"},
		"/image":                    {"-o", "manifest", "--image", "an agent"},
		"is not a namespace's name": {"-o", "manifest", "--image", "agent:1", "--namespace", "a.b"},
		"no such file":              {"-o", "manifest", "--values", "missing.yaml"},
		"is not a map of values":    values("- a"),
		"leave join out":            values("join: {existingSecret: mine}"),
		"'proxy' not allowed":       values("proxy: http://me:hunter2@proxy"),
		"is not a proxy's URL":      values("link: {proxy: 'me:hunter2@proxy'}"),
		"selfManaged keeps":         values("selfManaged: true"),
	} {
		for _, command := range []string{"add", "token"} {
			got := runLine(t, "cluster "+command+" eu", flags...)
			assert.Equal(t, 2, got.code, want)
			assert.Contains(t, got.stderr, want)
			assert.NotContains(t, got.stderr, "hunter2")
			assert.Empty(t, got.stdout)
		}
	}
	assert.Empty(t, h.asked(api.AddCluster))
	assert.Empty(t, h.asked(api.ClusterToken))
}

func TestTheAgentsChartIsABundle(t *testing.T) {
	got := runLine(t, "lint --strict -o json ../deploy/slipway-agent")
	assert.Equal(t, 0, got.code)
	assert.JSONEq(t, `{"problems": [], "errors": 0, "warnings": 0}`, got.stdout)
}

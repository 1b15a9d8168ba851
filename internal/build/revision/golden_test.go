package revision_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// A digest that changes upgrades a release on every cluster. Each line of the file is what
// version 0.1.0 made of one seed, so neither the file nor the generator below may change.
func TestDigestsAreThoseOfTheFirstRelease(t *testing.T) {
	golden, err := os.ReadFile("testdata/digests-v0.1.0.txt")
	require.NoError(t, err)
	lines := strings.Fields(string(golden))
	require.NotEmpty(t, lines)
	for seed, want := range lines {
		config, outcomes := generated(t, seed)
		assert.Equal(t, want, summary(outcomes), "seed %d: %s", seed, config)
	}
}

// summary covers each digest, and which outcomes have none.
func summary(outcomes []revision.Outcome) string {
	var all []byte
	for _, o := range outcomes {
		all = fmt.Appendln(all, o.Assignment.Digest)
	}
	return digest.Of(all).Short()
}

// generated returns a seed's fleet.yaml, and its outcomes on that seed's clusters.
func generated(t *testing.T, seed int) (config string, outcomes []revision.Outcome) {
	t.Helper()
	g := generator{rand.New(rand.NewPCG(uint64(seed), 1)), seed%2 == 1}
	data, err := json.Marshal(g.config())
	require.NoError(t, err)
	r := build(t, repo{"Chart.yaml": chartYAML, "fleet.yaml": string(data)}, everywhere())
	resources := []assignment.Copy{{Kind: assignment.Secret, Name: "pull"}}
	for range 16 {
		outcomes = append(outcomes, r.Assign(g.cluster(), resources)...)
	}
	return string(data), outcomes
}

// generator draws values and clusters. A wild one adds functions, and what YAML and JSON give a meaning to.
type generator struct {
	*rand.Rand
	wild bool
}

var (
	plainPieces = []string{
		"${ .ClusterName }", "${ .ClusterLabels.env }", "${ .ClusterValues.word }",
		"host", ".example.com", "https://", "-", " ", "1", "tr", strings.Repeat("long ", 17),
	}
	wildPieces = []string{
		"${ .ClusterName | upper }", `${ get .ClusterLabels "gone" | default "dev" }`, "${ .ClusterValues.word | quote }",
		"${ toJson .ClusterValues.db }", "${ .ClusterValues.db.port }", "${- .ClusterName -}", "${/* note */}",
		`${ if eq .ClusterLabels.env "paris" }a${ else }b${ end }`, "global.fleet.clusterLabels.env",
		": ", "#", "'", `"`, `\`, "\n", "[", ",", "&", "é", "<", "\u2028", "slipway1blank",
	}
	plainKeys  = []string{"a", "b", "B", "k9", "k10", "paris"}
	wildKeys   = []string{"${ .ClusterName }", "${ .ClusterName }", "y", "é<", "1", ""}
	plainWords = []string{"paris", "paris", "eu-1", "a/b_c.d", "a", "ue", "0042-store"}
	wildWords  = []string{"5", "1.5", "010", "1e3", "0x1f", "no", "null", "-", "2026-01-01", "", "a b", "it's", "<", "{c: 1}", "x\nb: {c: 1}"}
	constants  = []any{nil, true, 3, 1.5, 1e21, "1e3", "<é\"\n", []any{}, map[string]any{}}
)

func oneOf[T any](g generator, options []T) T { return options[g.IntN(len(options))] }

func (g generator) mostly(plain, wild []string) string {
	if g.wild && g.IntN(3) == 0 {
		return oneOf(g, wild)
	}
	return oneOf(g, plain)
}

func (g generator) text() (text string) {
	for range 1 + g.IntN(3) {
		text += g.mostly(plainPieces, wildPieces)
	}
	return text
}

func (g generator) value(depth int) any {
	switch kind := g.IntN(8); {
	case kind < 3 && depth > 0:
		return g.values(depth - 1)
	case kind == 3 && depth > 0:
		return []any{g.value(depth - 1), g.value(depth - 1)}
	case kind == 4 && g.wild:
		return "global.fleet.clusterLabels." + oneOf(g, []string{"env", "gone"})
	case kind%2 == 0:
		return oneOf(g, constants)
	}
	return g.text()
}

func (g generator) values(depth int) map[string]any {
	values := map[string]any{}
	for range 1 + g.IntN(4) {
		key := g.mostly(plainKeys, wildKeys)
		values[key] = g.value(depth)
	}
	return values
}

func (g generator) config() map[string]any {
	helm := map[string]any{"values": g.values(2), "atomic": g.IntN(2) == 0}
	config := map[string]any{"helm": helm}
	switch g.IntN(10) {
	case 0:
		helm["templateValues"] = map[string]string{"a": g.text(), "b": "${ toJson .ClusterValues.db }"}
	case 1:
		helm["disablePreProcess"] = true
	case 2:
		config["namespaceAnnotations"] = map[string]string{"owner": g.text()}
	case 3:
		config["downstreamResources"] = []any{map[string]string{"kind": "Secret", "name": "pull"}}
	case 4:
		config["targetCustomizations"] = []any{map[string]any{"clusterName": "paris", "helm": map[string]any{"values": g.values(2)}}}
	}
	return config
}

func (g generator) cluster() target.Cluster {
	g.wild = g.IntN(2) == 0
	word := func() string { return g.mostly(plainWords, wildWords) }
	c := cluster(word(), "env="+word())
	c.Values = fmt.Appendf(nil, `{"word": %q, "db": {"port": 5432, "user": "global.fleet.clusterLabels.env"}}`, word())
	return c
}

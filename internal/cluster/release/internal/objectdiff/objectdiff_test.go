package objectdiff_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/objectdiff"
)

func TestUnified(t *testing.T) {
	const secret = "kind: Secret, apiVersion: v1, "
	for name, c := range map[string]struct {
		before, after string
		changed       []string
	}{
		"only the server's fields differ": {
			"metadata: {uid: a, resourceVersion: '1', labels: {}}, status: {ready: 1}", "metadata: {generation: 2}", nil,
		},
		"a new Secret": {
			"", secret + "data: {a: hush}",
			[]string{"+apiVersion: v1", "+data:", "+  a: '***'", "+kind: Secret"},
		},
		"a Secret's keys come, go and change": {
			secret + "data: {gone: hush1, same: hush2, changed: hush3}", secret + "data: {new: hush4, same: hush2, changed: hush5}",
			[]string{"-  changed: '*** (before)'", "-  gone: '***'", "+  changed: '*** (after)'", "+  new: '***'"},
		},
		"kubectl's copy of a Secret": {
			secret + "metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: hush}}", secret + "metadata: {}, type: a",
			[]string{"+type: a"},
		},
		"a secret's old value in a list that moved": {
			"env: [{name: KEY, value: hush-old}]", "env: [{name: A, value: b}, {name: KEY, value: known-hush}]",
			[]string{"+- name: A", "+  value: b", "-  value: '*** (before)'", "+  value: '*** (after)'"},
		},
		"a secret's old value in a plain list": {
			"args: [hush-old]", "args: [--key=known-hush]",
			[]string{"-- '*** (before)'", "+- '*** (after)'"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			diff, err := objectdiff.Unified("it", parse(t, c.before), parse(t, c.after), objectdiff.Secrets{
				Known: func(s string) bool { return strings.Contains(s, "known") },
			})
			require.NoError(t, err)
			assert.NotContains(t, diff, "hush")
			var changed []string
			for i, line := range strings.Split(diff, "\n") {
				if i > 1 && strings.IndexAny(line, "+-") == 0 {
					changed = append(changed, line)
				}
			}
			assert.Equal(t, c.changed, changed)
		})
	}
}

// A diff that is not bounded takes longer over this than the tests may run.
func TestALargeTableOfRepeatedLinesIsCompared(t *testing.T) {
	table := func(step int) *unstructured.Unstructured {
		var rows strings.Builder
		for i := range 100_000 {
			fmt.Fprintln(&rows, i*step%151)
		}
		return &unstructured.Unstructured{Object: map[string]any{"rows": rows.String()}}
	}
	diff, err := objectdiff.Unified("it", table(1), table(7), objectdiff.Secrets{Known: func(string) bool { return false }})
	require.NoError(t, err)
	assert.Contains(t, diff, "-  1\n-  2\n")
	assert.Contains(t, diff, "+  7\n+  14\n")
}

func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	if fields == "" {
		return nil
	}
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object))
	return object
}

package crd

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// definition stores the first of its versions, which all have the given properties.
func definition(t *testing.T, labels, properties string, versions ...string) *unstructured.Unstructured {
	t.Helper()
	var listed string
	for i, name := range versions {
		listed += fmt.Sprintf("{name: %s, storage: %t, schema: {openAPIV3Schema: {properties: {%s}}}}, ", name, i == 0, properties)
	}
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, "{kind: CRD, metadata: {labels: {%s}}, spec: {versions: [%s]}}", labels, listed), object))
	return object
}

func TestEveryStepForwardIsTakenAndNoneBack(t *testing.T) {
	d := func(labels, properties string, versions ...string) *unstructured.Unstructured {
		return definition(t, labels, properties, versions...)
	}
	for name, c := range map[string]struct {
		older, newer *unstructured.Unstructured
		why          string
	}{
		"a stable version":        {d("", "", "v1beta2"), d("", "", "v1"), "lacks the version v1"},
		"the next major's alpha":  {d("", "", "v1"), d("", "", "v1", "v2alpha1"), "lacks the version v2alpha1"},
		"another stored version":  {d("", "", "v1", "v2"), d("", "", "v2", "v1"), "does not store the version v2"},
		"a field":                 {d("", "a: {}", "v1"), d("", "a: {}, b: {}", "v1"), "lacks the field v1.b"},
		"a field of an item":      {d("", "a: {items: {}}", "v1"), d("", "a: {items: {properties: {b: {}}}}", "v1"), "lacks the field v1.a[].b"},
		"a value":                 {d("", "a: {enum: [x]}", "v1"), d("", "a: {enum: [x, z]}", "v1"), "lacks the value z of v1.a"},
		"a removal with a number": {d("a/version: v1.9.0", "a: {}, b: {}", "v1"), d("a/version: v1.10.0", "a: {}", "v1"), "has a lower a/version"},
		"a retired alpha":         {d("a/version: v1.9.0", "", "v1", "v2alpha1"), d("a/version: v1.10.0", "", "v1"), "has a lower a/version"},
		"free fields":             {d("", "a: {properties: {b: {}}}", "v1"), d("", "a: {properties: {b: {}}, "+preserveUnknown+": true}", "v1"), "lacks the free fields of v1.a"},
		"a newer generator":       {d(generator+": v0.1.0", "a: {}", "v1"), d(generator+": v0.2.0", "b: {}", "v1"), "lacks the field v1.b"},
		"an older generator":      {d(generator+": v0.2.0", "a: {}", "v1"), d(generator+": v0.1.0", "a: {}, b: {}", "v1"), ""},
		"only a number":           {d("a/version: v1.9.0", "", "v1"), d("a/version: v1.10.0", "", "v1"), "has a lower a/version"},
		"a chart's number":        {d("helm.sh/chart: a-b-1.0.0", "a: {}", "v1"), d("helm.sh/chart: a-b-1.1.0-rc.1", "b: {}", "v1"), "has a lower version of the chart a-b"},
	} {
		next, _ := Advance(c.older, c.newer)
		assert.Equal(t, c.newer, next, name)
		_, why := Advance(c.newer, c.older)
		assert.Equal(t, c.why, why, name)
	}
}

func TestWithNoSignOfOrderNoFieldIsLost(t *testing.T) {
	live, desired := definition(t, "", "a: {}, b: {type: string}", "v1"), definition(t, "", "b: {type: integer}, c: {}", "v1")
	next, _ := Advance(live, desired)
	assert.Equal(t, definition(t, "", "a: {}, b: {type: integer}, c: {}", "v1"), next)
}

package merge

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// settings is the model of an object: a flat map, which object spells both as a map and as a list with keys.
type settings map[string]string

func randomSettings(random *rand.Rand) settings {
	s := settings{}
	for range random.IntN(6) {
		s[fmt.Sprint("key", random.IntN(8))] = fmt.Sprint(random.IntN(3))
	}
	return s
}

func (s settings) object(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{Object: map[string]any{"kind": "Thing"}}
	if len(s) == 0 {
		return object
	}
	data, list, managed := map[string]any{}, []any{}, map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		data[key], list = s[key], append(list, map[string]any{"id": key, "value": s[key]})
		managed[fmt.Sprintf(`k:{"id":%q}`, key)] = map[string]any{}
	}
	object.Object["data"], object.Object["list"] = data, list
	raw, err := json.Marshal(map[string]any{"f:list": managed})
	require.NoError(t, err)
	object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "anyone", FieldsV1: metav1.NewFieldsV1(string(raw))}})
	return object
}

func (s settings) manifest(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	object := s.object(t)
	delete(object.Object, "metadata")
	return object
}

func TestAMergeAgreesWithAFlatModel(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		live, desired := randomSettings(random), randomSettings(random)
		sides := Sides{Live: live.object(t), Desired: desired.manifest(t), Replace: random.IntN(5) == 0}
		want := maps.Clone(live)
		for range random.IntN(3) {
			former := randomSettings(random)
			sides.Former = append(sides.Former, former.manifest(t))
			maps.DeleteFunc(want, func(key, _ string) bool { return former[key] != "" })
		}
		if sides.Replace {
			clear(want)
		}
		maps.Copy(want, desired)

		merged := Object(sides)
		fromMap, fromList := settings{}, settings{}
		data, _, _ := unstructured.NestedStringMap(merged.Object, "data")
		maps.Copy(fromMap, data)
		items, _ := merged.Object["list"].([]any)
		for _, item := range items {
			fromList[keyOf(item, "id")] = keyOf(item, "value")
		}
		require.Equal(t, want, fromMap, "seed %d", seed)
		require.Equal(t, want, fromList, "seed %d", seed)
		require.Len(t, items, len(want), "seed %d", seed)
		require.Equal(t, live.object(t), sides.Live, "seed %d wrote to a side", seed)
		require.Equal(t, desired.manifest(t), sides.Desired, "seed %d wrote to a side", seed)
	}
}

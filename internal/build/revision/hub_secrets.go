package revision

import (
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/mask"
)

// shortestSecret keeps a word such as "prod", which an encrypted file may hold too, from counting as a secret.
const shortestSecret = 6

// exposes reports whether an object for the hub has something that the bundle decrypted among its values.
// The hub keeps only a Secret's data as secret, so diffs and `release values` would show it.
func (b *resolved) exposes(o hubObject) bool {
	secrets := slices.DeleteFunc(b.secretsOf(slices.Collect(maps.Keys(b.Secrets))), func(s string) bool { return len(s) < shortestSecret })
	var object map[string]any
	if o.kind == "Secret" || len(secrets) == 0 || yaml.Unmarshal(o.data, &object) != nil {
		return false
	}
	return slices.ContainsFunc(valuesIn(object), mask.Of(secrets...).In)
}

// valuesIn returns the strings under each key that holds free values.
func valuesIn(node any) (found []string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			found = append(found, valuesIn(item)...)
		}
	case map[string]any:
		for key, item := range node {
			if slices.Contains([]string{"templateValues", "values", "data", "binaryData"}, key) {
				found = append(found, mask.Strings(item)...)
			} else {
				found = append(found, valuesIn(item)...)
			}
		}
	}
	return found
}

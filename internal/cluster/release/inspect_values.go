package release

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// inspectValues shows a revision's values. Current says that they are the input's.
func (c *call) inspectValues(r *record.Record, current bool) (wire.Inspection, error) {
	masker := valuesMasker{known: c.secrets, outdated: !current && c.mayHaveHadSecrets(r)}
	encoded, err := c.encodeShown(masker.mask(r.Release.Config, c.Values, c.SecretValues))
	if err != nil {
		return wire.Inspection{}, err
	}
	out := wire.Inspection{Values: encoded[0]}
	if masker.outdated {
		out.Note = "This revision may have had secrets that the bundle no longer has, so each value that has changed since is masked too."
	}
	return out, nil
}

type valuesMasker struct {
	known mask.Set
	// outdated means that known may lack some of the revision's secrets.
	outdated bool
}

// mask returns a masked copy of a stored value. Present is what the input has in its place, and secret what a Secret gives it there.
func (m valuesMasker) mask(stored, present, secret any) any {
	switch stored := stored.(type) {
	case nil:
		return nil
	case map[string]any:
		presents, _ := present.(map[string]any)
		secrets, _ := secret.(map[string]any)
		masked := make(map[string]any, len(stored))
		for key, item := range stored {
			masked[key] = m.mask(item, presents[key], secrets[key])
		}
		return masked
	case []any:
		masked := make([]any, len(stored))
		for i, item := range stored {
			masked[i] = m.mask(item, itemAt(present, i), itemAt(secret, i))
		}
		return masked
	}
	if secret != nil || m.holdsKnown(stored) || m.outdated && !reflect.DeepEqual(stored, present) {
		return mask.Hidden
	}
	return stored
}

func (m valuesMasker) holdsKnown(scalar any) bool {
	if _, isBool := scalar.(bool); isBool {
		return false
	}
	return slices.ContainsFunc(append(mask.Strings(scalar), fmt.Sprint(scalar)), m.known.In)
}

func itemAt(list any, i int) any {
	if items, _ := list.([]any); i < len(items) {
		return items[i]
	}
	return nil
}

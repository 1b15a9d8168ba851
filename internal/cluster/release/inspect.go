package release

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// maxInspection keeps an answer well within what the hub takes.
const maxInspection = 8 << 20

// Inspect returns one part of a source's release, masked as a diff is, and writes
// nothing. In is the assignment that the release has now, as far as that is known:
// it tells what is secret. Only the manifest needs its Content.
func (m *Manager) Inspect(ctx context.Context, in Input, part wire.Part) (wire.Inspection, error) {
	var out wire.Inspection
	err := m.do(ctx, in, func(ctx context.Context, c *call) error {
		found, err := c.find(ctx)
		switch {
		case err != nil:
			return err
		case found.Revision == 0:
			return permanent(wire.ReasonNotOwned, "release %s is not installed", in.Release)
		case found.Source != in.Source:
			return permanent(wire.ReasonNotOwned, "release %s does not belong to the source %s", in.Release, in.Source)
		}
		shown := cmp.Or(found.history.Deployed(), found.history.Latest())
		if err := c.store.Open(ctx, shown); err != nil {
			return err
		}
		hash, err := c.Hash()
		if err != nil {
			return err
		}
		c.secrets = mask.Set(union(c.secrets, mask.Of(shown.Ledger.Secrets...)))
		switch current := shown.Stamp.Hash == hash; part {
		case wire.PartValues:
			out, err = c.inspectValues(shown, current)
		case wire.PartManifest:
			out, err = c.inspectManifest(ctx, shown, current)
		case wire.PartHistory:
			out, err = c.inspectHistory(ctx, found.history)
		default:
			err = permanent(wire.ReasonAgentTooOld, "this agent cannot show a release's %s: upgrade it", part)
		}
		out.Revision = shown.Release.Version
		return err
	})
	return out, err
}

// mayHaveHadSecrets is false only of a revision that is known to have been made without any.
func (c *call) mayHaveHadSecrets(r *record.Record) bool {
	// Values that no chart reads are not traced.
	unread := !isRealChart(r.Release.Chart) && len(r.Release.Config) > 0
	return r.Ledger.Tracing != record.NotTraced || r.Stamp.Revision == 0 || unread || c.mayHideSecrets(r)
}

func (c *call) inspectHistory(ctx context.Context, history record.History) (wire.Inspection, error) {
	if err := c.store.Open(ctx, history...); err != nil {
		return wire.Inspection{}, err
	}
	return wire.Inspection{History: mapped(history, func(r *record.Record) wire.HelmRevision {
		info := r.Release.Info
		description := info.Description
		if c.mayHaveHadSecrets(r) {
			// The cause of a failure may quote a secret that nobody knows any more.
			description, _, _ = strings.Cut(description, ":")
		}
		return wire.HelmRevision{
			Revision: r.Release.Version, Status: info.Status.String(), Updated: info.LastDeployed.Time,
			Description: c.secrets.Text(description), Digest: r.Stamp.Digest, Software: c.storedSoftware(r),
		}
	})}, nil
}

// encodeShown returns masked trees as JSON, with the secrets in their keys masked too.
func (c *call) encodeShown(trees ...any) ([]json.RawMessage, error) {
	encoded, size := make([]json.RawMessage, len(trees)), 0
	for i, tree := range trees {
		var err error
		if encoded[i], err = json.Marshal(maskKeys(tree, c.secrets)); err != nil {
			return nil, fmt.Errorf("encode release %s: %w", c.Release, err)
		}
		if size += len(encoded[i]); size > maxInspection {
			return nil, permanent(wire.ReasonTooLarge, "release %s has over %d MiB to show: use `helm get` in the cluster", c.Release, maxInspection>>20)
		}
	}
	return encoded, nil
}

func maskKeys(value any, secrets mask.Set) any {
	switch value := value.(type) {
	case map[string]any:
		masked := make(map[string]any, len(value))
		for key, item := range value {
			masked[secrets.Text(key)] = maskKeys(item, secrets)
		}
		return masked
	case []any:
		for i, item := range value {
			value[i] = maskKeys(item, secrets)
		}
	}
	return value
}

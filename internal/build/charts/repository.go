package charts

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

func (r *Resolver) fromRepository(ctx context.Context, ref Ref) (Chart, error) {
	entry, err := r.findEntry(ctx, ref)
	if err != nil {
		return Chart{}, err
	}
	if len(entry.URLs) == 0 {
		return Chart{}, permanent(fmt.Sprintf("the index gives no URL for version %q", entry.Version), "")
	}
	address, err := joinURL(ref.Repo, entry.URLs[0])
	if err != nil {
		return Chart{}, err
	}
	var chart Chart
	switch {
	case isOCI(address):
		chart, err = r.fromRegistry(ctx, address, entry.Version)
	case isHTTP(address):
		var data []byte
		if data, err = r.downloadChart(ctx, ref.Repo, address, archiveTypes); err == nil {
			chart, err = Unpack(data)
		}
	default:
		err = permanent("this is not an HTTP(S) or OCI URL", "")
	}
	chart.Version = entry.Version
	return chart, outbound.About(credential.Redact(address), err)
}

func (r *Resolver) findEntry(ctx context.Context, ref Ref) (indexEntry, error) {
	if ref.Chart == "" {
		return indexEntry{}, permanent("no chart is named", "set helm.chart")
	}
	address, err := joinURL(ref.Repo, "index.yaml")
	if err != nil {
		return indexEntry{}, err
	}
	idx, err := r.indexes.get(address, func() (index, error) { return r.readIndex(ctx, ref.Repo, address) })
	if err != nil {
		return indexEntry{}, outbound.About("index.yaml", err)
	}
	entries := idx.Entries[ref.Chart]
	if len(entries) == 0 {
		return indexEntry{}, permanent("the repository has no such chart", "check its name with `helm search repo`")
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	version, err := pickVersion(versions, ref.Version)
	if err != nil {
		return indexEntry{}, err
	}
	return entries[slices.Index(versions, version)], nil
}

// joinURL resolves ref against a repository. As in Helm, a relative one keeps the repository's query.
func joinURL(repo, ref string) (string, error) {
	base, baseErr := url.Parse(repo)
	target, err := url.Parse(ref)
	if baseErr != nil || err != nil {
		return "", permanent("the repository's URL, or one in its index, is not valid", "")
	}
	base = base.JoinPath("/") // ends it in one slash, however many it had
	joined := base.ResolveReference(target)
	if target.Host == "" && target.RawQuery == "" {
		joined.RawQuery = base.RawQuery
	}
	return joined.String(), nil
}

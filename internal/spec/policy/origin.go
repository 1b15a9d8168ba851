package policy

import (
	"net/url"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Origin is a place that a revision has content from. Revisions store theirs, since
// a promotion or a rollback fetches nothing, and must be judged all the same.
type Origin struct {
	Kind OriginKind `json:"kind"`
	// URL has no login, query or tag.
	URL string `json:"url,omitempty"`
}

// OriginKind says which of a policy's lists judges an origin.
type OriginKind string

// The kinds of origin.
const (
	// Repository is a source's Git repository, or a submodule of it.
	Repository OriginKind = "repository"
	// Chart is where a chart, a chart's dependency or a kustomization's remote file comes from.
	Chart OriginKind = "chart"
	// Direct is content that was given to the hub: an uploaded folder, or a source that is only a chart and its values.
	Direct OriginKind = "direct"
)

// At returns the origin of what is fetched from a URL. One that is no URL gives an origin that no list allows.
func At(kind OriginKind, address string) Origin {
	u, err := credential.ParseURL(address)
	if err != nil {
		return Origin{Kind: kind}
	}
	plain := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	if u.Scheme == "oci" {
		plain.Path, _, _ = imageref.Split(u.Path)
	}
	return Origin{Kind: kind, URL: plain.String()}
}

// OriginOf returns where a source that has no upstream takes its bundles from.
func OriginOf(spec source.Spec) Origin {
	if spec.Repo == "" {
		return Origin{Kind: Direct}
	}
	return At(Repository, spec.Repo)
}

// CheckOrigin refuses a place that the source may not fetch from.
func (r Rules) CheckOrigin(o Origin) error {
	return r.check(func(rule rule) error { return rule.checkOrigin("", o) })
}

func (r rule) checkOrigin(field string, o Origin) error {
	switch {
	case o.Kind == Direct && r.Repositories != nil:
		return r.forbids(field, "an uploaded folder or a bare chart, since it limits repositories")
	case o.Kind == Repository && !under(r.Repositories, o.URL):
		return r.forbids(field, "the repository %s", o.URL)
	case o.Kind == Chart && !under(r.Charts, o.URL):
		return r.forbids(field, "charts or files from %s", o.URL)
	default:
		return nil
	}
}

// CheckRevision refuses a stored revision by the settings that it was fetched with, and by its origins.
func (r Rules) CheckRevision(fetchedWith source.Spec, origins []Origin) error {
	limited := slices.IndexFunc(r.all, func(rule rule) bool { return rule.Repositories != nil || rule.Charts != nil })
	if limited >= 0 && len(origins) == 0 {
		return problem.Problem{
			Severity: problem.Error, Message: r.all[limited].title + " limits where content comes from, and this version has no record of that",
			Fix: "deploy its commit again",
		}
	}
	for _, o := range origins {
		if err := r.CheckOrigin(o); err != nil {
			return err
		}
	}
	return r.fleet.checkOrigin(fetchedWith)
}

package fetch

import (
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Exposure is a credential with no URL of its own, and where a source has it sent.
// Whoever can choose the place can read the secret there.
type Exposure struct {
	Credential string
	// To is a repository's scheme and host, or a pattern of chart and image URLs.
	To string
}

// Exposures returns the exposures that lookupFor makes for a source. A credential that
// is named and missing counts as one: it may be applied later.
func Exposures(spec source.Spec, all credential.Set) []Exposure {
	git := spec.ClientSecretName
	if _, covered := all.For(spec.Repo); git == "" && !covered {
		implied, _ := all.Named(fleetGitCredential)
		git = implied.Name
	}
	var exposures []Exposure
	for _, exposure := range []Exposure{{git, site(spec.Repo)}, {spec.HelmSecretName, spec.HelmRepoURLRegex}} {
		if c, _ := all.Named(exposure.Credential); exposure.Credential != "" && exposure.To != "" && c.URL == "" {
			exposures = append(exposures, exposure)
		}
	}
	return exposures
}

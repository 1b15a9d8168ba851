package fetch

import (
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Loan is a credential with no URL of its own, and where a source has it sent.
// Whoever can choose the place can read the secret there.
type Loan struct {
	Credential string
	// To is a repository's scheme and host, or a pattern of chart URLs.
	To string
}

// Loans returns the loans that lookupFor makes for a source. A credential that
// is named and missing counts as one: it may be applied later.
func Loans(spec source.Spec, all credential.Set) []Loan {
	git := spec.ClientSecretName
	if _, covered := all.For(spec.Repo); git == "" && !covered {
		implied, _ := all.Named(fleetGitCredential)
		git = implied.Name
	}
	var loans []Loan
	for _, loan := range []Loan{{git, site(spec.Repo)}, {spec.HelmSecretName, spec.HelmRepoURLRegex}} {
		if c, _ := all.Named(loan.Credential); loan.Credential != "" && loan.To != "" && c.URL == "" {
			loans = append(loans, loan)
		}
	}
	return loans
}

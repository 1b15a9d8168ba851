package fetch

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// fleetGitCredential is the Secret that Fleet uses for a GitRepo that names none.
const fleetGitCredential = "gitcredential" //nolint:gosec // A name, not a secret.

// lookupFor decides which credential each of a source's URLs gets. One that was
// given a URL prefix never goes elsewhere. One with none, as a Fleet Secret has
// none, goes only where a source that names it says.
func lookupFor(spec source.Spec, all credential.Set) (credential.Lookup, *chartPattern, error) {
	git, err := named(all, "clientSecretName", spec.ClientSecretName)
	if err != nil {
		return nil, nil, err
	}
	if _, covered := all.For(spec.Repo); spec.ClientSecretName == "" && !covered {
		git, _ = all.Named(fleetGitCredential)
	}
	helm, err := named(all, "helmSecretName", spec.HelmSecretName)
	if err != nil {
		return nil, nil, err
	}
	helmURLs, err := newChartPattern(spec.HelmRepoURLRegex)
	if err != nil {
		return nil, nil, err
	}

	return func(_ context.Context, url string) (credential.Credential, bool) {
		c, found := all.For(url)
		switch {
		case url == spec.Repo && serves(git, url):
			c, found = bind(git, url), true
		case serves(helm, url) && helmURLs.admits(url):
			c, found = bind(helm, url), true
		case !found && site(url) == site(spec.Repo) && serves(git, url): // A submodule.
			c, found = bind(git, url), true
		}
		if len(spec.CABundle) > 0 || spec.InsecureSkipTLSVerify {
			c, found = bind(c, url), true
			c.CABundle += "\n" + string(spec.CABundle)
			c.InsecureSkipVerify = c.InsecureSkipVerify || spec.InsecureSkipTLSVerify
		}
		return c, found
	}, helmURLs, nil
}

func named(all credential.Set, field, name string) (credential.Credential, error) {
	c, ok := all.Named(name)
	if name != "" && !ok {
		return c, problem.Problem{
			Severity: problem.Error, Field: field, Message: fmt.Sprintf("the workspace has no credential %q", name),
			Fix: "apply its Secret, or add it with `slipway credential set`",
		}
	}
	return c, nil
}

func serves(c credential.Credential, url string) bool {
	return c.Name != "" && (c.URL == "" || c.Serves(url))
}

// bind confines a credential that has no prefix to the URL's host.
func bind(c credential.Credential, url string) credential.Credential {
	if c.URL == "" {
		c.URL = site(url)
	}
	return c
}

func site(url string) string {
	u, err := credential.ParseURL(url)
	if err != nil {
		return url
	}
	return u.Scheme + "://" + u.Host
}

// Package oci reaches the registries that hold charts and container images.
// An error that retrying cannot mend is a problem.Problem.
package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	// MaxManifestBytes is the largest manifest that is read.
	MaxManifestBytes = 4 << 20
	maxTags          = 100_000
)

// Open returns the repository at host/path, which may have a tag or a digest. It gives the
// credential to the registry and, as the protocol demands, to the token service that the registry names.
// It fails only if the reference is malformed, with an error that may quote it.
func Open(ctx context.Context, reference string, creds credential.Lookup) (*remote.Repository, error) {
	repo, err := remote.NewRepository(reference)
	if err != nil {
		return nil, err
	}
	c := creds.For(ctx, "oci://"+repo.Reference.Registry+"/"+repo.Reference.Repository)
	repo.PlainHTTP = c.PlainHTTP
	repo.Client = &auth.Client{
		Client:     outbound.RegistryClient(c),
		Cache:      auth.NewCache(),
		Credential: auth.StaticCredential(repo.Reference.Registry, login(c)),
	}
	return repo, nil
}

// login gives a user's token as the password, for the token service to
// trade: a registry takes no personal access token as a bearer token.
func login(c credential.Credential) auth.Credential {
	if c.Username == "" && c.Token != "" {
		return auth.Credential{AccessToken: c.Token}
	}
	return auth.Credential{Username: c.Username, Password: cmp.Or(c.Password, c.Token), RefreshToken: c.IdentityToken}
}

// Tags returns all of a repository's tags. It gives up on a list with no end.
func Tags(ctx context.Context, repo *remote.Repository) ([]string, error) {
	var all []string
	listed := 0
	err := repo.Tags(ctx, "", func(tags []string) error {
		if listed += max(len(tags), 1); listed > maxTags {
			return problem.Problem{Severity: problem.Error, Message: fmt.Sprintf("it has more than %d tags", maxTags), Fix: "give an exact version"}
		}
		all = append(all, tags...)
		return nil
	})
	return all, err
}

// Explain rewords a registry's error, less all that it may echo. It returns notFound for what the registry lacks.
func Explain(err, notFound error) error {
	status := 0
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		status = response.StatusCode
	}
	switch {
	case status == http.StatusNotFound, errors.Is(err, errdef.ErrNotFound):
		return notFound
	case status != 0:
		return outbound.Refusal(status)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return outbound.Refusal(http.StatusUnauthorized)
	default:
		return outbound.Explain(err)
	}
}

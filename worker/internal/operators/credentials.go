package operators

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

func (a *API) setCredential(ctx context.Context, r request, c credential.Credential) (none, error) {
	c.Name = r.PathValue("credential")
	if err := cmp.Or(checkName("credential", c.Name), c.Validate()); err != nil {
		return none{}, bad("%v", err)
	}
	return none{}, a.Store.Update(ctx, func(tx *store.Tx) error {
		_, err := putCredential(ctx, tx, r.workspace, c)
		return err
	})
}

// withoutFallback changes one credential, and fails if a source that it covered would then send gitcredential instead.
// A deployer may have chosen that source's host while another credential stood before it.
func withoutFallback(ctx context.Context, tx *store.Tx, workspace, name string, change func() error) error {
	// Only a credential with a URL covers a source that does not name it.
	switch old, err := store.Credentials.Get(ctx, &tx.Queries, workspace, name); {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return err
	case old.URL == "":
		return change()
	}
	before, err := store.Credentials.List(ctx, &tx.Queries, workspace)
	if err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	after, err := store.Credentials.List(ctx, &tx.Queries, workspace)
	if err != nil {
		return err
	}
	sources, err := tx.Sources(ctx, workspace)
	if err != nil {
		return err
	}
	for _, src := range sources {
		for _, exposure := range realExposures(src.Spec, after) {
			if !src.Removed && exposure.Credential != name && !slices.Contains(realExposures(src.Spec, before), exposure) {
				return conflict("the source %s would then send the credential %s to %s: first remove that source, or name a credential in its clientSecretName",
					src.Name, exposure.Credential, exposure.To)
			}
		}
	}
	return nil
}

// putCredential stores a credential. If that is news, a source that has failed may have lacked just this.
func putCredential(ctx context.Context, tx *store.Tx, workspace string, c credential.Credential) (result api.ApplyResult, err error) {
	err = withoutFallback(ctx, tx, workspace, c.Name, func() (err error) {
		result, err = put(ctx, tx, store.Credentials, workspace, c.Name, c)
		return err
	})
	if err != nil || result == api.Unchanged {
		return result, err
	}
	return result, refetchFailed(ctx, tx, workspace)
}

// refetchFailed has each source fetched again that follows, and could not be read in full.
func refetchFailed(ctx context.Context, tx *store.Tx, workspace string) error {
	sources, err := tx.Sources(ctx, workspace)
	if err != nil {
		return err
	}
	for _, src := range sources {
		latest, err := tx.LatestRollouts(ctx, src.ID, 1)
		if err != nil {
			return err
		}
		if src.Spec.Follow && !src.Spec.Paused && !src.Removed && slices.ContainsFunc(latest, failedToRead) {
			src.Poll.Seen, src.PollAt = "", time.Now()
			if err := tx.PutSource(ctx, src); err != nil {
				return err
			}
		}
	}
	return nil
}

func failedToRead(r rollout.Rollout) bool {
	return r.State == rollout.Failed && (r.BadInput || (r.Plan != nil && r.Plan.Changes.Broken > 0))
}

func (a *API) listCredentials(ctx context.Context, r request) ([]api.Credential, error) {
	all, err := store.Credentials.List(ctx, &a.Store.Queries, r.workspace)
	views := make([]api.Credential, len(all))
	for i, c := range all {
		views[i] = api.Credential{Name: c.Name, URL: c.URL, Holds: holds(c)}
	}
	return views, err
}

func holds(c credential.Credential) []string {
	kinds := []string{}
	for _, kind := range []struct {
		name string
		held bool
	}{
		{"password", c.Password != ""},
		{"token", c.Token != ""},
		{"GitHub App", c.GitHubApp != credential.GitHubApp{}},
		{"SSH key", c.SSHKey != ""},
		{"known hosts", c.KnownHosts != ""},
		{"CA", c.CABundle != ""},
		{"age keys", c.AgeKeys != ""},
		{"webhook secret", c.Webhook != credential.Webhook{}},
		{"signing key", c.SigningKey != ""},
		{"Slack URL", c.SlackURL != ""},
	} {
		if kind.held {
			kinds = append(kinds, kind.name)
		}
	}
	return kinds
}

func (a *API) removeCredential(ctx context.Context, r request) (none, error) {
	name := r.PathValue("credential")
	err := a.Store.Update(ctx, func(tx *store.Tx) error {
		return withoutFallback(ctx, tx, r.workspace, name, func() error { return store.Credentials.Delete(ctx, tx, r.workspace, name) })
	})
	return none{}, orMissing(err, "credential", name, r.workspace)
}

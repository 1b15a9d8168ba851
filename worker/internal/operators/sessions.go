package operators

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

func (a *API) whoAmI(_ context.Context, r request) (api.Caller, error) { return r.who.Caller, nil }

func (a *API) signOut(ctx context.Context, r request) (api.SignedOut, error) {
	ended, err := a.auth.SignOut(ctx, r.who)
	return api.SignedOut{Ended: ended}, err
}

func (a *API) getSignOn(ctx context.Context, _ request) (api.SignOn, error) {
	return a.auth.SignOn(ctx)
}

func (a *API) startLogin(_ context.Context, r request) (api.Login, error) {
	return a.auth.StartLogin(r.Request)
}

func (a *API) finishLogin(_ context.Context, r request, in api.LoginSecret) (api.IssuedSession, error) {
	return a.withCA(a.auth.FinishLogin(r.Request, in.Secret))
}

func (a *API) logInJob(_ context.Context, r request, in api.JobLogin) (api.IssuedSession, error) {
	return a.withCA(a.auth.LogInJob(r.Request, in.IDToken))
}

// withCA lets the CLI pin the hub from now on, as it does with a token.
func (a *API) withCA(issued api.IssuedSession, err error) (api.IssuedSession, error) {
	if issued.Secret != "" {
		issued.CA = a.CA.PEM()
	}
	return issued, err
}

func (a *API) listSessions(ctx context.Context, _ request) ([]api.Session, error) {
	return a.auth.Sessions(ctx)
}

func (a *API) endSessions(ctx context.Context, _ request, in api.RevokeSessions) (api.RevokedSessions, error) {
	return a.auth.Revoke(ctx, in.Name)
}

func (a *API) listProviders(ctx context.Context, _ request) ([]api.Provider, error) {
	return a.auth.Providers(ctx)
}

func (a *API) setProvider(ctx context.Context, r request, p access.Provider) (api.Provider, error) {
	if err := r.mayChangeProviders(); err != nil {
		return api.Provider{}, err
	}
	p.Name = r.PathValue("provider")
	if err := cmp.Or(checkName("provider", p.Name), p.Validate()); err != nil {
		return api.Provider{}, bad("%v", err)
	}
	return a.auth.SetProvider(ctx, p)
}

func (a *API) removeProvider(ctx context.Context, r request) (none, error) {
	if err := r.mayChangeProviders(); err != nil {
		return none{}, err
	}
	name := r.PathValue("provider")
	err := a.Store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteProvider(ctx, name) })
	if errors.Is(err, store.ErrNotFound) {
		err = web.Refuse(http.StatusNotFound, "there is no provider %q: see `slipway provider list`", name)
	}
	return none{}, err
}

// mayChangeProviders keeps a job, or a token that expires, from giving itself a role that outlasts it.
func (r request) mayChangeProviders() error {
	if r.who.Root() || r.who.Kind == access.Person {
		return nil
	}
	return forbidden("%s ends at %s, and a provider's rules would outlast it: sign in as an admin, or use an admin's token that never expires", r.who, stamp(r.who.Expires))
}

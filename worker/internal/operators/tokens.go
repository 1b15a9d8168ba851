package operators

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/auth"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const defaultTokenTTL = duration.Duration(90 * 24 * time.Hour)

func (a *API) createToken(ctx context.Context, r request, in api.NewToken) (api.IssuedToken, error) {
	if err := checkToken(in); err != nil {
		return api.IssuedToken{}, err
	}
	t := store.Token{Name: in.Name, Role: in.Role, Workspaces: sortedSet(in.Workspaces), Sources: sortedSet(in.Sources), Labels: in.Labels}
	if !in.Forever {
		t.TTL = cmp.Or(in.TTL, defaultTokenTTL)
	}
	secret := r.renew(&t)
	if !r.administers(t.Workspaces) {
		return api.IssuedToken{}, forbidden("as an admin, %s works only in %s, so it cannot make a token for %s", r.who, r.reach(api.RoleAdmin), scope(t.Workspaces))
	}
	// Only the default is cut short: a lifetime that was asked for is given or refused.
	if (in.Forever && !t.Expires.IsZero()) || (in.TTL > 0 && t.Expires.Before(t.Issued.Add(in.TTL.Std()))) {
		return api.IssuedToken{}, forbidden("%s makes tokens that last until %s, and none that outlasts it: shorten --ttl, or leave it out", r.who, stamp(t.Expires))
	}
	return a.issued(t, secret), a.Store.Update(ctx, func(tx *store.Tx) error {
		switch _, err := tx.Token(ctx, t.Name); {
		case err == nil:
			return conflict("the name %s is taken: choose another, or give that token a new secret with `slipway token rotate %[1]s`", t.Name)
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
		return tx.PutToken(ctx, t)
	})
}

func checkToken(in api.NewToken) error {
	enrol := in.Role == api.RoleEnrol
	switch {
	case !enrol && !in.Role.Includes(api.RoleViewer):
		return bad("%q is not a role: use viewer, planner, approver, deployer, admin or enrol", in.Role)
	case in.Name == rollout.Automatic:
		return bad("%s is who the hub's own rollouts are by: choose another name", in.Name)
	case in.AllWorkspaces == (len(in.Workspaces) > 0):
		return bad("a token works either in the workspaces that it names or in all: give one of the two")
	case enrol && len(in.Workspaces) != 1:
		return bad("an enrolment token brings clusters into one workspace: name exactly one")
	case enrol && len(in.Sources) > 0:
		return bad("an enrolment token works on no source: leave --source out")
	case !enrol && len(in.Labels) > 0:
		return bad("labels are for the clusters that a token enrols: leave them out, or give --role enrol")
	case in.Forever && in.TTL > 0:
		return bad("a token lasts either for its TTL or for ever: give one of the two")
	}
	for _, workspace := range in.Workspaces {
		if err := checkWorkspace(workspace); err != nil {
			return err
		}
	}
	grant := access.Grant{Role: in.Role, Workspaces: in.Workspaces, AllWorkspaces: in.AllWorkspaces, Sources: in.Sources}
	if err := grant.Validate(); err != nil && !enrol {
		return bad("%v", err)
	}
	return cmp.Or(checkName("token", in.Name), checkLabels(in.Labels))
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// renew gives a token a new secret, which lasts for its TTL or to the caller's horizon, whichever is less.
// The caller sees that secret, so from now on the token's approvals count as the caller's. The
// exception is a token like the hub's first, which is how people get theirs where there is no provider.
func (r request) renew(t *store.Token) (secret string) {
	secret, now := transport.NewSecret(), time.Now().UTC()
	t.Hash, t.Issued, t.IssuedBy, t.Expires = wire.Hash(secret), now, r.by, r.horizon(now)
	if t.TTL > 0 {
		t.Expires = sooner(t.Expires, now.Add(t.TTL.Std()))
	}
	if !r.who.Root() {
		t.Holder = r.who.Person
	}
	return secret
}

// horizon is when the tokens that the caller makes end at the latest, or zero for never.
// A person is not bound by one sign-in, since they can sign in again.
func (r request) horizon(now time.Time) time.Time {
	if r.who.Kind == access.Person {
		return now.Add(defaultTokenTTL.Std())
	}
	return r.who.Expires
}

// sooner compares times of expiry, of which zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func (a *API) issued(t store.Token, secret string) api.IssuedToken {
	if t.Role == access.Enrol {
		return api.IssuedToken{Token: tokenView(t), Text: a.joinToken(secret)}
	}
	return api.IssuedToken{Token: tokenView(t), Text: api.Config{Address: a.Advertise, CA: a.CA.PEM(), Token: secret}.Encode()}
}

func tokenView(t store.Token) api.Token {
	return api.Token{
		Name: t.Name, Role: t.Role, Workspaces: t.Workspaces, AllWorkspaces: len(t.Workspaces) == 0,
		Sources: t.Sources, Labels: t.Labels, Issued: t.Issued, IssuedBy: t.IssuedBy, Expires: t.Expires,
	}
}

func (a *API) listTokens(ctx context.Context, r request) ([]api.Token, error) {
	all, err := a.Store.Tokens(ctx)
	if err != nil {
		return nil, err
	}
	overlaps, err := a.Store.Overlaps(ctx, time.Now())
	views := []api.Token{}
	for _, t := range all {
		if r.administers(t.Workspaces) {
			view := tokenView(t)
			view.OverlapEnds, view.Own = overlaps[t.Name], t.Name == r.by
			views = append(views, view)
		}
	}
	return views, err
}

// managed returns the token that a request names, if it reaches no further than the caller's.
func (r request) managed(ctx context.Context, tx *store.Tx) (store.Token, error) {
	t, err := tx.Token(ctx, r.PathValue("token"))
	if errors.Is(err, store.ErrNotFound) || (err == nil && !r.administers(t.Workspaces)) {
		// The name is not repeated: it may be a token, pasted by mistake.
		return t, web.Refuse(http.StatusNotFound, "there is no token of that name within %s: see `slipway token list`", r.reach(api.RoleAdmin))
	}
	return t, err
}

// outlives refuses a caller that ends before a token does. An old secret ends before its own token, so it cannot take that over.
func (r request) outlives(t store.Token) error {
	if horizon := r.horizon(time.Now()); !sooner(t.Expires, horizon).Equal(t.Expires) {
		return forbidden("the token %s outlasts the one in use, which reaches to %s: ask an admin whose token lasts as long", t.Name, stamp(horizon))
	}
	return nil
}

func (a *API) rotateToken(ctx context.Context, r request, in api.Rotation) (out api.IssuedToken, err error) {
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		t, err := r.managed(ctx, tx)
		if err := cmp.Or(err, r.outlives(t)); err != nil {
			return err
		}
		now := time.Now().UTC()
		until := sooner(t.Expires, now.Add(in.Overlap.Std()))
		if err := tx.RetireSecret(ctx, &t, until); err != nil {
			return err
		}
		secret := r.renew(&t)
		out = a.issued(t, secret)
		if out.Own = t.Name == r.by; until.After(now) {
			out.OverlapEnds = until
		}
		return tx.PutToken(ctx, t)
	})
	return out, err
}

func (a *API) revokeToken(ctx context.Context, r request) (out api.Token, err error) {
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		t, err := r.managed(ctx, tx)
		if err == nil && t.Role == access.Admin {
			err = r.outlives(t)
		}
		if err != nil {
			return err
		}
		all, err := tx.Tokens(ctx)
		if err != nil {
			return err
		}
		if unbounded(t) && !slices.ContainsFunc(all, func(other store.Token) bool { return other.Name != t.Name && unbounded(other) }) {
			return conflict("%s is the last admin's token that works everywhere and never expires: if it has leaked, run `slipway token rotate %[1]s --overlap 0`", t.Name)
		}
		out = tokenView(t)
		return tx.DeleteToken(ctx, t.Name)
	})
	return out, err
}

// unbounded reports whether a token can manage every other.
func unbounded(t store.Token) bool { return auth.OfToken(t).Root() }

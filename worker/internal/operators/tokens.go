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
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const defaultTokenTTL = duration.Duration(90 * 24 * time.Hour)

func (a *API) createToken(ctx context.Context, r request, in api.NewToken) (api.IssuedToken, error) {
	if err := checkToken(in); err != nil {
		return api.IssuedToken{}, err
	}
	t := store.Token{Name: in.Name, Role: store.Role(in.Role), Workspaces: slices.Compact(slices.Sorted(slices.Values(in.Workspaces))), Labels: in.Labels}
	if !in.Forever {
		t.TTL = cmp.Or(in.TTL, defaultTokenTTL)
	}
	secret := r.renew(&t)
	if !covers(r.token, t.Workspaces) {
		return api.IssuedToken{}, forbidden("the token %s works only in %s, so it cannot make one for %s", r.by, scope(r.token.Workspaces), scope(t.Workspaces))
	}
	// Only the default is cut short: a lifetime that was asked for is given or refused.
	if (in.Forever && !r.token.Expires.IsZero()) || (in.TTL > 0 && t.Expires.Before(t.Issued.Add(in.TTL.Std()))) {
		return api.IssuedToken{}, forbidden("the token %s ends at %s, and cannot make one that outlasts it: shorten --ttl, or leave it out", r.by, stamp(r.token.Expires))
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
	case !enrol && !slices.Contains(ranks, in.Role):
		return bad("%q is not a role: use viewer, deployer, admin or enrol", in.Role)
	case in.Name == rollout.Automatic:
		return bad("%s is who the hub's own rollouts are by: choose another name", in.Name)
	case in.AllWorkspaces == (len(in.Workspaces) > 0):
		return bad("a token works either in the workspaces that it names or in all: give one of the two")
	case enrol && len(in.Workspaces) != 1:
		return bad("an enrolment token brings clusters into one workspace: name exactly one")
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
	return cmp.Or(checkName("token", in.Name), checkLabels(in.Labels))
}

// renew gives a token a new secret, which lasts for its TTL or as long as the caller's, whichever is less.
func (r request) renew(t *store.Token) (secret string) {
	secret = transport.NewSecret()
	t.Hash, t.Issued, t.IssuedBy, t.Expires = store.Hash(secret), time.Now().UTC(), r.by, r.token.Expires
	if t.TTL > 0 {
		t.Expires = sooner(t.Expires, t.Issued.Add(t.TTL.Std()))
	}
	return secret
}

// sooner compares times of expiry, of which zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func (a *API) issued(t store.Token, secret string) api.IssuedToken {
	if t.Role == store.RoleEnrol {
		return api.IssuedToken{Token: tokenView(t), Text: a.joinToken(secret)}
	}
	return api.IssuedToken{Token: tokenView(t), Text: api.Config{Address: a.Advertise, CA: a.CA.PEM(), Token: secret}.Encode()}
}

func tokenView(t store.Token) api.Token {
	return api.Token{
		Name: t.Name, Role: api.Role(t.Role), Workspaces: t.Workspaces, AllWorkspaces: len(t.Workspaces) == 0,
		Labels: t.Labels, Issued: t.Issued, IssuedBy: t.IssuedBy, Expires: t.Expires,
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
		if covers(r.token, t.Workspaces) {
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
	if errors.Is(err, store.ErrNotFound) || (err == nil && !covers(r.token, t.Workspaces)) {
		// The name is not repeated: it may be a token, pasted by mistake.
		return t, web.Refuse(http.StatusNotFound, "there is no token of that name within %s: see `slipway token list`", scope(r.token.Workspaces))
	}
	return t, err
}

// outlives refuses a caller that ends before a token does. An old secret ends before its own token, so it cannot take that over.
func (r request) outlives(t store.Token) error {
	if !sooner(t.Expires, r.token.Expires).Equal(t.Expires) {
		return forbidden("the token %s outlasts the one in use, which ends at %s: ask an admin whose token lasts as long", t.Name, stamp(r.token.Expires))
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
		if err := tx.RetireSecret(ctx, t, until); err != nil {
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
		if err == nil && t.Role == store.RoleAdmin {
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
func unbounded(t store.Token) bool {
	return t.Role == store.RoleAdmin && len(t.Workspaces) == 0 && t.Expires.IsZero()
}

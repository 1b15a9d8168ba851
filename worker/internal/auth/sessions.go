package auth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// recordedClaims go into the audit log with a sign-in. They say who it really is, and what a job runs for.
var recordedClaims = []string{"sub", "actor", "user_login", "ref", "sha"}

// newSession is for the holder of some claims that a provider has just vouched for.
func newSession(provider access.Provider, claims access.Claims) store.Session {
	now := time.Now().UTC()
	return store.Session{Provider: provider.Name, Claims: claims, Started: now, Expires: now.Add(provider.Lifetime())}
}

// start stores a session under a new secret, and writes it to the audit log. It refuses a holder who has no role.
// Verified is the provider as it was when it vouched for the claims.
func start(ctx context.Context, tx *store.Tx, verified access.Provider, session store.Session, r *http.Request) (api.IssuedSession, error) {
	provider, err := tx.Provider(ctx, verified.Name)
	if err != nil {
		return api.IssuedSession{}, fmt.Errorf("read the provider %s: %w", verified.Name, err)
	}
	if !provider.SameClient(verified) {
		return api.IssuedSession{}, web.Refuse(http.StatusConflict, "the provider %s has just been changed: sign in again", provider.Name)
	}
	secret := api.SessionPrefix + transport.NewSecret()
	session.Hash, session.Address = wire.Hash(secret), web.Address(r).String()
	p := ofSession(provider, session)
	if len(p.Grants) == 0 {
		return api.IssuedSession{}, noRole(provider, p, session.Claims)
	}
	if err := tx.AddSession(ctx, session); err != nil {
		return api.IssuedSession{}, fmt.Errorf("store the session of %s: %w", p.Name, err)
	}
	detail := p.Grants.String() + "; " + describe(session.Claims, recordedClaims...)
	entry := store.AuditEntry{By: p.Name, Address: session.Address, Action: "login", Subject: provider.Name, Detail: detail, Result: store.AuditDone}
	return api.IssuedSession{Secret: secret, Caller: p.Caller}, tx.Audit(ctx, &entry)
}

// shownGroups bounds the groups that a refusal lists.
const shownGroups = 20

// noRole tells a holder what an admin needs to know to write a rule for it.
func noRole(provider access.Provider, p Principal, claims access.Claims) error {
	why := p.Warning
	switch {
	case why != "":
	case p.Kind == access.Job:
		why = "it has " + describe(claims, "repository_id", "repository_owner_id", "project_id", "namespace_id", "ref", "event_name", "pipeline_source", "environment")
	case len(p.Groups) == 0:
		why = "the claim " + provider.GroupsClaim() + " names no group, and it has " + describe(claims, "sub")
	default:
		why = fmt.Sprintf("it has %s, and the groups %q", describe(claims, "sub"), p.Groups[:min(len(p.Groups), shownGroups)])
	}
	return forbidden("no rule of the provider %s gives %s a role: %s", provider.Name, p.Name, why)
}

func describe(claims access.Claims, names ...string) string {
	var pairs []string
	for _, name := range names {
		if value := claims.One(name); value != "" {
			pairs = append(pairs, name+"="+access.OneWord(value))
		}
	}
	return strings.Join(pairs, " ")
}

// SignOut ends the principal's own session, and reports whether it had one.
func (s *Service) SignOut(ctx context.Context, p Principal) (bool, error) {
	if p.session == "" {
		return false, nil
	}
	return true, s.store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteSession(ctx, p.session) })
}

// heldSession is a session with its holder.
type heldSession struct {
	store.Session
	holder Principal
}

func allSessions(ctx context.Context, q *store.Queries) ([]heldSession, error) {
	providers, err := q.Providers(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the providers: %w", err)
	}
	sessions, err := q.Sessions(ctx, time.Now())
	if err != nil {
		return nil, fmt.Errorf("read the sessions: %w", err)
	}
	var held []heldSession
	for _, session := range sessions {
		if i := slices.IndexFunc(providers, func(p access.Provider) bool { return p.Name == session.Provider }); i >= 0 {
			held = append(held, heldSession{session, ofSession(providers[i], session)})
		}
	}
	return held, nil
}

// Sessions returns those that have not ended.
func (s *Service) Sessions(ctx context.Context) ([]api.Session, error) {
	all, err := allSessions(ctx, &s.store.Queries)
	views := make([]api.Session, len(all))
	for i, session := range all {
		views[i] = api.Session{Caller: session.holder.Caller, Subject: session.Claims.One("sub"), Started: session.Started, Address: session.Address}
		views[i].Grants = append(access.Grants{}, views[i].Grants...)
	}
	return views, err
}

// Revoke ends every session that has a name. For a person, it also ends those from before a change of name.
func (s *Service) Revoke(ctx context.Context, name string) (out api.RevokedSessions, err error) {
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		out = api.RevokedSessions{Name: name}
		all, err := allSessions(ctx, &tx.Queries)
		if err != nil {
			return err
		}
		people := map[string]bool{}
		for _, session := range all {
			if session.holder.Name == name && session.holder.Kind == access.Person {
				people[session.holder.Person] = true
			}
		}
		for _, session := range all {
			if session.holder.Name != name && !people[session.holder.Person] {
				continue
			}
			if err := tx.DeleteSession(ctx, session.Hash); err != nil {
				return err
			}
			out.Sessions++
		}
		tokens, err := tx.Tokens(ctx)
		for _, t := range tokens {
			if t.IssuedBy == name || people[t.Person()] {
				out.Tokens = append(out.Tokens, t.Name)
			}
		}
		if err == nil && out.Sessions+len(out.Tokens) == 0 {
			// The name is not repeated: it may be a secret, pasted by mistake.
			return web.Refuse(http.StatusNotFound, "nobody of that name is signed in, or has issued a token: see `slipway session list`")
		}
		return err
	})
	return out, err
}

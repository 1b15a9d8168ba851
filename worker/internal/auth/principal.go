package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// Principal is who a request comes from.
type Principal struct {
	api.Caller
	// Person is equal for all principals that one person may be behind, so that approvals count people.
	Person string
	// session is empty for a token.
	session digest.Digest
}

// String names the principal in a sentence.
func (p Principal) String() string {
	if p.Kind == access.Token {
		return "the token " + p.Name
	}
	return p.Name
}

// Root reports whether it is an admin's token that works everywhere and never expires, as the hub's first does.
func (p Principal) Root() bool {
	return p.Kind == access.Token && p.Grants.Everywhere(access.Admin) && p.Expires.IsZero()
}

// Identify returns the holder of a Bearer secret, or a refusal that says why there is none.
func (s *Service) Identify(ctx context.Context, secret string) (Principal, error) {
	// A token as `token create` prints it also says where the hub is.
	if printed, err := api.DecodeConfig(secret); err == nil {
		secret = printed.Token
	}
	switch {
	case secret == "":
		return Principal{}, unauthorized("the request has no token: sign in with `slipway login`, or have an admin make one with `slipway token create`")
	case strings.HasPrefix(secret, api.SessionPrefix):
		_, p, err := signedIn(ctx, &s.store.Queries, wire.Hash(secret))
		return p, err
	default:
		return s.holderOfToken(ctx, secret)
	}
}

func (s *Service) holderOfToken(ctx context.Context, secret string) (Principal, error) {
	token, err := s.store.TokenBySecret(ctx, secret)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return Principal{}, unauthorized("the token was revoked, or is not this hub's: get one from `slipway token create` or `slipway-worker admin-config`")
	case err != nil:
		return Principal{}, fmt.Errorf("read the caller's token: %w", err)
	case token.Expired(time.Now()) && token.Hash != wire.Hash(secret):
		return Principal{}, unauthorized("the token %s was rotated, and this secret ended at %s: use the new one", token.Name, stamp(token.Expires))
	case token.Expired(time.Now()):
		return Principal{}, unauthorized("the token %s expired at %s: an admin renews it with `slipway token rotate %[1]s`", token.Name, stamp(token.Expires))
	case token.Role == access.Enrol:
		return Principal{}, forbidden("the token %s only enrols clusters: give it to `slipway-agent --join`", token.Name)
	}
	return OfToken(token), nil
}

// OfToken returns the holder of a token.
func OfToken(t store.Token) Principal {
	return Principal{
		Caller: api.Caller{Kind: access.Token, Name: t.Name, Grants: access.Grants{t.Grant()}, Expires: t.Expires},
		Person: t.Person(),
	}
}

// signedIn returns a session that is in force, and its holder.
func signedIn(ctx context.Context, q *store.Queries, hash digest.Digest) (store.Session, Principal, error) {
	session, err := q.Session(ctx, hash, time.Now())
	var provider access.Provider
	if err == nil {
		provider, err = q.Provider(ctx, session.Provider)
	}
	if errors.Is(err, store.ErrNotFound) {
		return session, Principal{}, unauthorized("the session has expired, or was ended: sign in again with `slipway login`")
	}
	if err != nil {
		return session, Principal{}, fmt.Errorf("read the caller's session: %w", err)
	}
	p := ofSession(provider, session)
	if len(p.Grants) == 0 {
		return session, Principal{}, unauthorized("no rule of the provider %s gives %s a role any more: ask an admin", provider.Name, p.Name)
	}
	return session, p, nil
}

func ofSession(provider access.Provider, session store.Session) Principal {
	p := Principal{
		Caller: api.Caller{
			Kind: provider.Kind(), Name: provider.NameOf(session.Claims), Groups: provider.Groups(session.Claims),
			Grants: provider.Grants(session.Claims), Expires: session.Expires,
		},
		// Whoever can start one job can start many, so all the jobs of an issuer are one person.
		Person:  "jobs " + provider.Issuer,
		session: session.Hash,
	}
	if p.Kind == access.Person {
		p.Person = "person " + provider.Issuer + " " + session.Claims.One("sub")
	}
	if provider.GroupsLeftOut(session.Claims) {
		p.Warning = "the provider sent no groups, because there are too many: have it send only those that are assigned to the hub, or use roles with groupsClaim"
	}
	return p
}

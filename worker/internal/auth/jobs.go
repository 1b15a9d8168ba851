package auth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// clockSkew keeps a spent token on record for a worker whose clock is behind.
const clockSkew = time.Hour

// LogInJob trades a CI job's identity token for a session. It takes each token
// once, so neither a copy from a log nor the job itself can undo a revocation.
func (s *Service) LogInJob(r *http.Request, idToken string) (out api.IssuedSession, err error) {
	ctx := r.Context()
	provider, err := s.providerOfJob(ctx, idToken)
	if err != nil {
		return out, err
	}
	issuer, err := s.issuers.of(ctx, provider)
	if err != nil {
		return out, err
	}
	token, payload, err := issuer.verify(ctx, provider, s.audience(provider), idToken)
	if err != nil {
		return out, err
	}
	claims, err := access.ParseClaims(payload)
	if err != nil {
		return out, err
	}
	session := newSession(provider, claims)
	// Any customer of the CI system can get this far, and must not cost a transaction.
	if p := ofSession(provider, session); len(p.Grants) == 0 {
		return out, noRole(provider, p, claims)
	}
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		// The payload names the token, since a signature can be spelt in several ways.
		fresh, err := tx.SpendIDToken(ctx, digest.Of(payload), token.Expiry.Add(clockSkew))
		if err != nil {
			return fmt.Errorf("record the identity token: %w", err)
		}
		if !fresh {
			return unauthorized("this identity token has been used already: sign in once in each job")
		}
		out, err = start(ctx, tx, provider, session, r)
		return err
	})
	return out, err
}

// providerOfJob believes a token's issuer only so far as to choose among those that an admin has named.
func (s *Service) providerOfJob(ctx context.Context, idToken string) (access.Provider, error) {
	var unverified jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(idToken, &unverified); err != nil {
		return access.Provider{}, unauthorized("this is not an identity token: give the whole JWT that the CI system has made")
	}
	all, err := s.store.Providers(ctx)
	if err != nil {
		return access.Provider{}, fmt.Errorf("read the providers: %w", err)
	}
	i := slices.IndexFunc(all, func(p access.Provider) bool { return p.Jobs != nil && p.Issuer == unverified.Issuer })
	if i < 0 {
		return access.Provider{}, unauthorized("this hub takes no jobs of the issuer %s: an admin adds it with `slipway provider set`", access.OneWord(unverified.Issuer))
	}
	return all[i], nil
}

package auth

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// A browser signs on by the authorization code flow, with PKCE.

const (
	attemptCookie   = "__Host-slipway-signon"
	attemptLifetime = 15 * time.Minute
	maxNext         = 1000
)

// attempt is a sign-on under way. The browser keeps it in a cookie, so any worker can finish it, and a stranger stores nothing.
type attempt struct {
	// verifier is PKCE's. The state and the nonce derive from it, which binds all three to the one browser.
	verifier string
	next     string
}

func (a attempt) state() string { return string(digest.Of([]byte("state " + a.verifier))) }
func (a attempt) nonce() string { return string(digest.Of([]byte("nonce " + a.verifier))) }

func (a attempt) encode() string {
	return url.Values{"verifier": {a.verifier}, "next": {a.next}}.Encode()
}

// attemptOf returns the attempt that a callback belongs to.
func attemptOf(r *http.Request) (attempt, error) {
	var fields url.Values
	if cookie, err := r.Cookie(attemptCookie); err == nil {
		fields, _ = url.ParseQuery(cookie.Value) // One that is damaged has no verifier.
	}
	a := attempt{verifier: fields.Get("verifier"), next: localPath(fields.Get("next"))}
	if a.verifier == "" || subtle.ConstantTimeCompare([]byte(a.state()), []byte(r.URL.Query().Get("state"))) != 1 {
		return a, unauthorized("this browser has not started this sign-in, has started another since, or took too long")
	}
	return a, nil
}

// localPath returns a path on the hub as it is, and for anything that could lead elsewhere the root.
func localPath(next string) string {
	_, err := url.Parse(next)
	if err != nil || len(next) > maxNext || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}

// setCookie deletes the cookie if its lifetime is negative.
func setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (s *Service) beginSignOn(w http.ResponseWriter, r *http.Request) error {
	provider, err := s.people(r.Context())
	if err != nil {
		return err
	}
	query := r.URL.Query()
	a := attempt{verifier: oauth2.GenerateVerifier(), next: localPath(query.Get("next"))}
	// The callback sees only the cookies of its own host. A proxy may hide that this is the one, so the browser moves only once.
	if home := s.hubURL(provider); "https://"+r.Host != home && !query.Has("moved") {
		http.Redirect(w, r, home+api.PathSignOn+"?"+url.Values{"next": {a.next}, "moved": {"1"}}.Encode(), http.StatusSeeOther)
		return nil
	}
	issuer, err := s.issuers.of(r.Context(), provider)
	if err != nil {
		return err
	}
	setCookie(w, attemptCookie, a.encode(), attemptLifetime)
	target := s.client(provider, issuer).AuthCodeURL(a.state(), oauth2.S256ChallengeOption(a.verifier), oidc.Nonce(a.nonce()))
	http.Redirect(w, r, target, http.StatusSeeOther)
	return nil
}

func (s *Service) client(p access.Provider, issuer *issuer) *oauth2.Config {
	scopes := p.People.Scopes
	if len(scopes) == 0 {
		scopes = []string{"profile", "email"}
		var published struct {
			Scopes []string `json:"scopes_supported"`
		}
		// Some issuers send groups only with this scope, and others refuse a scope that they do not know.
		if issuer.Claims(&published) == nil && slices.Contains(published.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	if !slices.Contains(scopes, oidc.ScopeOpenID) {
		scopes = append([]string{oidc.ScopeOpenID}, scopes...)
	}
	return &oauth2.Config{
		ClientID: p.People.ClientID, ClientSecret: p.People.ClientSecret, Endpoint: issuer.Endpoint(), RedirectURL: s.hubURL(p) + pathCallback, Scopes: scopes,
	}
}

func (s *Service) finishSignOn(w http.ResponseWriter, r *http.Request) error {
	ctx, query := r.Context(), r.URL.Query()
	a, err := attemptOf(r)
	if err != nil {
		return err
	}
	setCookie(w, attemptCookie, "", -time.Second)
	provider, err := s.people(ctx)
	if err != nil {
		return err
	}
	if refusal := query.Get("error"); refusal != "" {
		return unauthorized("the provider %s did not sign you in: %.100s %.300s", provider.Name, refusal, query.Get("error_description"))
	}
	claims, err := s.redeemCode(ctx, provider, a, query.Get("code"))
	if err != nil {
		return err
	}
	var issued api.IssuedSession
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		issued, err = start(ctx, tx, provider, newSession(provider, claims), r)
		return err
	})
	if err != nil {
		return err
	}
	setCookie(w, api.SessionCookie, issued.Secret, provider.Lifetime())
	// Not http.Redirect, which would clean the path after it has been checked.
	w.Header().Set("Location", a.next)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// redeemCode returns the claims that a provider vouches for. None of its tokens is kept.
func (s *Service) redeemCode(ctx context.Context, p access.Provider, a attempt, code string) (access.Claims, error) {
	issuer, err := s.issuers.of(ctx, p)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, issuer.client)
	tokens, err := s.client(p, issuer).Exchange(ctx, code, oauth2.VerifierOption(a.verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its body may echo the client's secret.
		return nil, web.Refuse(http.StatusBadGateway, "the provider %s refused the hub with HTTP %d %s: if it happens again, an admin should check the client's ID, secret and redirect URL",
			p.Name, refusal.Response.StatusCode, access.OneWord(refusal.ErrorCode))
	}
	if err != nil {
		return nil, unreachable(p, err)
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, payload, err := issuer.verify(ctx, p, p.People.ClientID, raw)
	if err != nil {
		return nil, err
	}
	claims, err := access.ParseClaims(payload)
	if err != nil {
		return nil, err
	}
	if party := claims.One("azp"); token.Nonce != a.nonce() || (party != "" && party != p.People.ClientID) {
		return nil, unauthorized("the identity token was made for another sign-in")
	}
	if issuer.UserInfoEndpoint() == "" || len(p.Groups(claims)) > 0 || p.GroupsLeftOut(claims) {
		return claims, nil
	}
	return withUserInfo(ctx, p, issuer, tokens, claims)
}

// withUserInfo adds the claims that a provider keeps out of its identity tokens, as GitLab and Okta do with groups.
func withUserInfo(ctx context.Context, p access.Provider, issuer *issuer, tokens *oauth2.Token, claims access.Claims) (access.Claims, error) {
	var payload json.RawMessage
	info, err := issuer.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err == nil {
		err = info.Claims(&payload)
	}
	if err != nil {
		// The cause may quote the access token.
		return nil, web.Refuse(http.StatusBadGateway, "the provider %s did not answer the hub's request for your groups: try again", p.Name)
	}
	if info.Subject != claims.One("sub") {
		return nil, unauthorized("the provider %s answered about another person", p.Name)
	}
	more, err := access.ParseClaims(payload)
	if err != nil {
		return nil, err
	}
	maps.Copy(more, claims)
	return more, nil
}

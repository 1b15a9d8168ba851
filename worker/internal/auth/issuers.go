package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const (
	// keepKeys is how long a key that an issuer has withdrawn is still trusted. A new key is fetched when a token first names it.
	keepKeys = 5 * time.Minute
	// issuerTimeout and maxAnswer bound each request to an issuer.
	issuerTimeout = 15 * time.Second
	maxAnswer     = 1 << 20
)

// issuer is what a provider has published: its endpoints and its keys.
type issuer struct {
	*oidc.Provider
	client     *http.Client
	discovered time.Time
}

// issuers keeps each provider's issuer for a while. The zero value is ready.
type issuers struct {
	flights singleflight.Group
	known   sync.Map
}

func (all *issuers) of(ctx context.Context, p access.Provider) (*issuer, error) {
	key := p.Issuer + "\n" + p.CABundle
	if known, ok := all.known.Load(key); ok && time.Since(known.(*issuer).discovered) < keepKeys {
		return known.(*issuer), nil
	}
	found, err, _ := all.flights.Do(key, func() (any, error) {
		// Others may be waiting for this answer, so one caller's leaving must not end it.
		found, err := discover(context.WithoutCancel(ctx), p)
		if err == nil {
			all.known.Store(key, found)
		}
		return found, err
	})
	if err != nil {
		return nil, unreachable(p, err)
	}
	return found.(*issuer), nil
}

func discover(ctx context.Context, p access.Provider) (*issuer, error) {
	client := outbound.Client(credential.Credential{URL: p.Issuer, CABundle: p.CABundle}, nil)
	client.Transport, client.Timeout = boundedAnswers{client.Transport}, issuerTimeout
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), p.Issuer)
	if err != nil {
		return nil, err
	}
	return &issuer{Provider: provider, client: client, discovered: time.Now()}, nil
}

type boundedAnswers struct{ http.RoundTripper }

func (b boundedAnswers) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswer)
	}
	return resp, err
}

// unreachable keeps the cause for the log, since a stranger may be asking.
func unreachable(p access.Provider, cause error) error {
	return errors.Join(cause, web.Refuse(http.StatusBadGateway, "the hub got no usable answer from the provider %s: try again, or read the hub's log", p.Name))
}

// verify checks an identity token's signature, issuer, audience and times. It returns the token, and its claims as JSON.
func (i *issuer) verify(ctx context.Context, p access.Provider, audience, raw string) (*oidc.IDToken, json.RawMessage, error) {
	token, err := i.Verifier(&oidc.Config{ClientID: audience}).Verify(ctx, raw)
	if expired, ok := errors.AsType[*oidc.TokenExpiredError](err); ok {
		return nil, nil, unauthorized("the identity token expired at %s: get a new one, and check the clocks", stamp(expired.Expiry))
	}
	if err != nil {
		return nil, nil, unauthorized("the identity token is not one that the provider %s has made for this hub: %.300s", p.Name, err)
	}
	if token.Subject == "" {
		return nil, nil, unauthorized("the identity token has no sub claim")
	}
	var claims json.RawMessage
	if err := token.Claims(&claims); err != nil {
		return nil, nil, fmt.Errorf("read the claims of an identity token: %w", err)
	}
	return token, claims, nil
}

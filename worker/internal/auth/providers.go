package auth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// SetProvider stores a valid provider, once its issuer has answered. Sessions stay, and so does a client secret
// that is not given again, unless the issuer or the client is another.
func (s *Service) SetProvider(ctx context.Context, p access.Provider) (api.Provider, error) {
	before, err := s.store.Providers(ctx)
	if err != nil {
		return api.Provider{}, fmt.Errorf("read the providers: %w", err)
	}
	// Rules can be changed while the issuer is down.
	known := slices.ContainsFunc(before, func(old access.Provider) bool { return old.SameClient(p) && old.CABundle == p.CABundle })
	if !known {
		if _, err := discover(ctx, p); err != nil {
			return api.Provider{}, web.Refuse(http.StatusBadRequest, "issuer: its discovery document cannot be used: %.300s: check the URL, and caBundle", err)
		}
	}
	return s.view(p), s.store.Update(ctx, func(tx *store.Tx) error { return putProvider(ctx, tx, p) })
}

func putProvider(ctx context.Context, tx *store.Tx, p access.Provider) error {
	all, err := tx.Providers(ctx)
	if err != nil {
		return fmt.Errorf("read the providers: %w", err)
	}
	for _, old := range all {
		switch {
		case old.Name == p.Name && !old.SameClient(p):
			if err := tx.DeleteProvider(ctx, old.Name); err != nil {
				return err
			}
		case old.Name == p.Name && p.People != nil:
			p.People = new(*p.People)
			p.People.ClientSecret = cmp.Or(p.People.ClientSecret, old.People.ClientSecret)
		case old.Name == p.Name, old.Kind() != p.Kind():
		case p.Kind() == access.Person:
			// With a second, one person could approve twice, and a group's name would have two meanings.
			return web.Refuse(http.StatusConflict, "people sign in through one provider, which is %s: change that one, or remove it first", old.Name)
		case old.Issuer == p.Issuer:
			return web.Refuse(http.StatusConflict, "the provider %s already takes the jobs of this issuer: add the rules to that one", old.Name)
		}
	}
	return tx.PutProvider(ctx, p)
}

// Providers returns all, without their secrets.
func (s *Service) Providers(ctx context.Context) ([]api.Provider, error) {
	all, err := s.store.Providers(ctx)
	views := make([]api.Provider, len(all))
	for i, p := range all {
		views[i] = s.view(p)
	}
	return views, err
}

func (s *Service) view(p access.Provider) api.Provider {
	if p.People != nil {
		return api.Provider{Provider: p.WithoutSecret(), RedirectURL: s.hubURL(p) + pathCallback}
	}
	return api.Provider{Provider: p, Audience: s.audience(p)}
}

// hubURL is where the browsers of a provider's people reach the hub.
func (s *Service) hubURL(p access.Provider) string {
	return cmp.Or(p.People.HubURL, strings.TrimSuffix(s.advertise, "/"))
}

func (s *Service) audience(p access.Provider) string {
	return cmp.Or(p.Jobs.Audience, strings.TrimSuffix(s.advertise, "/"))
}

// SignOn says whether people can sign in.
func (s *Service) SignOn(ctx context.Context) (api.SignOn, error) {
	p, _, err := s.findPeople(ctx)
	return api.SignOn{Provider: p.Name}, err
}

func (s *Service) findPeople(ctx context.Context) (access.Provider, bool, error) {
	all, err := s.store.Providers(ctx)
	if err != nil {
		return access.Provider{}, false, fmt.Errorf("read the providers: %w", err)
	}
	if i := slices.IndexFunc(all, func(p access.Provider) bool { return p.People != nil }); i >= 0 {
		return all[i], true, nil
	}
	return access.Provider{}, false, nil
}

// people returns the provider through which people sign in, or a refusal.
func (s *Service) people(ctx context.Context) (access.Provider, error) {
	p, found, err := s.findPeople(ctx)
	if err == nil && !found {
		err = web.Refuse(http.StatusConflict, "this hub has no provider for people: use a token, or have an admin run `slipway provider set`")
	}
	return p, err
}

package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// The CLI signs in by a code, which a person types into a browser that may be on another machine.

const (
	loginLifetime = 10 * time.Minute
	// A code is two halves of base 32, which has no 0, 1 or 8 to mistake for a letter.
	codeHalf = 4
)

// StartLogin makes a code for a person to confirm, and the secret with which the CLI then gets its session.
func (s *Service) StartLogin(r *http.Request) (api.Login, error) {
	ctx := r.Context()
	provider, err := s.people(ctx)
	if err != nil {
		return api.Login{}, err
	}
	if !s.logins.Allow() {
		return api.Login{}, web.Refuse(http.StatusTooManyRequests, "too many sign-ins are being started: try again shortly")
	}
	secret, code, now := transport.NewSecret(), rand.Text()[:2*codeHalf], time.Now().UTC()
	login := store.Login{Hash: wire.Hash(secret), CodeHash: wire.Hash(code), Started: now, Expires: now.Add(loginLifetime), Address: web.Address(r).String()}
	if err := s.store.Update(ctx, func(tx *store.Tx) error { return tx.PutLogin(ctx, login) }); err != nil {
		return api.Login{}, fmt.Errorf("store a login: %w", err)
	}
	// The URL leaves the code out. Whoever could send a link that has it could have a stranger sign them in with one click.
	return api.Login{Code: code[:codeHalf] + "-" + code[codeHalf:], URL: s.hubURL(provider) + pathCode, Secret: secret, Expires: login.Expires}, nil
}

// FinishLogin gives the CLI a session of its own, once. It ends when the browser's would, so one session cannot prolong itself by another.
func (s *Service) FinishLogin(r *http.Request, secret string) (out api.IssuedSession, err error) {
	ctx := r.Context()
	login, err := s.store.LoginBySecret(ctx, secret, time.Now())
	if err == nil && login.ConfirmedBy == "" {
		return api.IssuedSession{Waiting: true}, nil
	}
	if err == nil {
		err = s.store.Update(ctx, func(tx *store.Tx) error {
			out, err = redeem(ctx, tx, login, r)
			return err
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		return out, unauthorized("the code was refused in the browser, or has expired: run `slipway login` again")
	}
	return out, err
}

func redeem(ctx context.Context, tx *store.Tx, login store.Login, r *http.Request) (api.IssuedSession, error) {
	if err := tx.DeleteLogin(ctx, login); err != nil {
		return api.IssuedSession{}, err
	}
	session, _, err := signedIn(ctx, &tx.Queries, login.ConfirmedBy)
	if err != nil {
		return api.IssuedSession{}, err
	}
	provider, err := tx.Provider(ctx, session.Provider)
	if err != nil {
		return api.IssuedSession{}, err
	}
	return start(ctx, tx, provider, session, r)
}

// waitingLogin returns the login whose code a person has typed, in whichever case and with whichever gaps.
func waitingLogin(ctx context.Context, q *store.Queries, typed string) (store.Login, error) {
	code := strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(typed, "-", " ")), ""))
	login, err := q.LoginByCode(ctx, code, time.Now())
	if errors.Is(err, store.ErrNotFound) || login.ConfirmedBy != "" {
		return login, unauthorized("no terminal waits with this code: check it, or run `slipway login` again")
	}
	return login, err
}

// answerLogin confirms a code as a person, or else ends its login.
func (s *Service) answerLogin(ctx context.Context, by Principal, typed string, confirm bool) error {
	return s.store.Update(ctx, func(tx *store.Tx) error {
		login, err := waitingLogin(ctx, &tx.Queries, typed)
		if err != nil {
			return err
		}
		if !confirm {
			return tx.DeleteLogin(ctx, login)
		}
		login.ConfirmedBy = by.session
		return tx.PutLogin(ctx, login)
	})
}

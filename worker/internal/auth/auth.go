// Package auth says who a request comes from. A token, a signed-in person and a CI job
// each become a Principal. People and jobs prove themselves through an OpenID Connect
// provider once, and then hold a session: an opaque secret, whose hash is in the store.
//
// Every request reads its token or session, and the provider's rules, from the
// store. So a revocation or a changed rule holds on every worker at once.
package auth

import (
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// Service is one worker's side of signing in.
type Service struct {
	store *store.Store
	// advertise is the hub's address.
	advertise string
	issuers   issuers
	// logins rations the one write that a stranger can cause.
	logins *rate.Limiter
}

// New returns the service of the hub that is advertised at an address.
func New(s *store.Store, advertise string) *Service {
	return &Service{store: s, advertise: advertise, logins: rate.NewLimiter(5, 200)}
}

func unauthorized(format string, args ...any) error {
	return web.Refuse(http.StatusUnauthorized, format, args...)
}

func forbidden(format string, args ...any) error {
	return web.Refuse(http.StatusForbidden, format, args...)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

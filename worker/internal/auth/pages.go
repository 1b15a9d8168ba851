package auth

import (
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const (
	pathCallback = "/auth/callback"
	pathCode     = "/auth/cli"

	// recent is how long after its sign-on a browser is shown the form for a code. The CLI's session ends with the browser's.
	recent = 10 * time.Minute
)

var pageLimits = web.Limits{Bytes: 4 << 10, Time: time.Minute}

//go:embed pages.html
var pagesText string

var pages = template.Must(template.New("").Parse(pagesText))

// page is all that a template may show.
type page struct {
	Title, Message string
	// Again is where to start over.
	Again  string
	Caller api.Caller
	Code   string
	// From and Ago tell of the terminal that waits. Elsewhere means that the browser has another address.
	From      string
	Ago       time.Duration
	Elsewhere bool
}

// Route adds the pages that browsers see.
func (s *Service) Route(mux *web.Mux) {
	for _, route := range []struct {
		pattern string
		serve   web.Handler
	}{
		{"GET " + api.PathSignOn, s.beginSignOn},
		{"GET " + pathCallback, s.finishSignOn},
		{"GET " + pathCode, s.askForCode},
		{"POST " + pathCode, s.takeCode},
	} {
		mux.Handle(route.pattern, web.Within(pageLimits, asPage(mux.Log(), route.serve)))
	}
}

// asPage guards a handler as a page must be, and shows its refusals as one.
func asPage(log *zap.Logger, serve web.Handler) web.Handler {
	sameOrigin := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		err := forbidden("the request came from another site")
		if sameOrigin.Check(r) == nil {
			err = serve(w, r)
		}
		refusal, ok := errors.AsType[*transport.Error](err)
		if !ok {
			return err
		}
		if refusal.Status == http.StatusForbidden || refusal.Status >= http.StatusInternalServerError {
			log.Info("A sign-in failed", zap.Stringer("from", web.Address(r)), zap.Error(err))
		}
		again := pathCode
		if r.URL.Path != pathCode {
			a, _ := attemptOf(r) // One that is refused still has a path to come back to.
			again = signOnPath(a.next)
		}
		return show(w, refusal.Status, "message", page{Title: "Not signed in", Message: refusal.Message, Again: again})
	}
}

func show(w http.ResponseWriter, status int, name string, p page) error {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	return pages.ExecuteTemplate(w, name, p)
}

func signOnPath(next string) string { return api.PathSignOn + "?next=" + url.QueryEscape(next) }

// visitor returns the person whose session is in a browser's cookie. The cookie may also hold a token or a job's session, which confirm nothing.
func (s *Service) visitor(r *http.Request) (store.Session, Principal, error) {
	cookie, err := r.Cookie(api.SessionCookie)
	if err != nil {
		cookie = &http.Cookie{}
	}
	session, p, err := signedIn(r.Context(), &s.store.Queries, wire.Hash(cookie.Value))
	if transport.StatusOf(err) == http.StatusUnauthorized || (err == nil && p.Kind != access.Person) {
		return session, Principal{}, unauthorized("this browser is not signed in")
	}
	return session, p, err
}

func (s *Service) askForCode(w http.ResponseWriter, r *http.Request) error {
	session, p, err := s.visitor(r)
	if err != nil && transport.StatusOf(err) != http.StatusUnauthorized {
		return err
	}
	if err != nil || time.Since(session.Started) > recent {
		http.Redirect(w, r, signOnPath(pathCode), http.StatusSeeOther)
		return nil
	}
	return show(w, http.StatusOK, "code", page{Title: "Sign in a terminal", Caller: p.Caller})
}

// takeCode first shows where the terminal is, and then takes the person's answer.
func (s *Service) takeCode(w http.ResponseWriter, r *http.Request) error {
	_, p, err := s.visitor(r)
	if err != nil {
		return err
	}
	code, answer := r.PostFormValue("code"), r.PostFormValue("answer")
	if answer == "" {
		login, err := waitingLogin(r.Context(), &s.store.Queries, code)
		if err != nil {
			return err
		}
		return show(w, http.StatusOK, "confirm", page{
			Title: "Is this your terminal?", Caller: p.Caller, Code: code,
			From: login.Address, Ago: time.Since(login.Started).Round(time.Second), Elsewhere: login.Address != web.Address(r).String(),
		})
	}
	confirmed := answer == "confirm"
	if err := s.answerLogin(r.Context(), p, code, confirmed); err != nil {
		return err
	}
	if !confirmed {
		return show(w, http.StatusOK, "message", page{Title: "Refused", Message: "The terminal was not signed in."})
	}
	return show(w, http.StatusOK, "message", page{Title: "Signed in", Message: "Go back to your terminal. You can close this page."})
}

// Package console serves the hub's web pages. It holds no rule of its own: it calls the
// API in process with the visitor's secret, so roles, masking and the audit log are the CLI's.
//
// Every view is a whole page at a URL, and works without scripts. The one script
// fetches the same URL again, and changes what differs.
package console

import (
	"net/http"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/worker/internal/web"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

var (
	// brief is for what a stranger may ask, and patient for pages that may wait for agents.
	brief   = web.Limits{Bytes: 16 << 10, Time: 30 * time.Second}
	patient = web.Limits{Bytes: 64 << 10, Time: 4 * time.Minute}
)

// Console is the pages of one worker.
type Console struct {
	// API serves the routes of package api.
	API http.Handler
	// TemporalUI is the address of the built-in Temporal UI, if there is one.
	TemporalUI string
	Log        *zap.Logger
}

// Route adds the pages.
func (c *Console) Route(mux *web.Mux) {
	const workspace = "GET /w/{workspace}"
	pages := http.NewServeMux()
	for pattern, show := range map[string]func(*visit) (page, error){
		"GET /{$}":              start,
		workspace:               home,
		workspace + "/fleet":    fleet,
		workspace + "/rollouts": rollouts,
		workspace + "/rollouts/{source}/{number}":          rollout,
		workspace + "/rollouts/{source}/{number}/clusters": rolloutClusters,
		workspace + "/sources":                             sources,
		workspace + "/sources/{source}":                    source,
		workspace + "/clusters/{cluster}":                  cluster,
		workspace + "/clusters/{cluster}/{bundle}":         release,
		workspace + "/audit":                               audit,
		workspace + "/do/{action}":                         ask,
		"POST /w/{workspace}/do/{action}":                  act,
		"/w/":                                              missing,
	} {
		pages.Handle(pattern, c.signedIn(show))
	}
	pages.Handle("GET /signin", c.anyone(offerSignIn))
	pages.Handle("POST /signin", c.anyone(signIn))
	pages.Handle("POST /signout", c.anyone(signOut))
	pages.HandleFunc("GET /static/{file}", serveStatic)
	pages.Handle(temporalPath+"/", c.temporal())

	guarded := gzhttp.GzipHandler(secured(http.NewCrossOriginProtection().Handler(pages)))
	for pattern, limits := range map[string]web.Limits{
		"/{$}": brief, "/signin": brief, "/signout": brief, "/static/": brief, "/w/": patient, temporalPath + "/": patient,
	} {
		mux.Handle(pattern, web.Within(limits, func(w http.ResponseWriter, r *http.Request) error {
			guarded.ServeHTTP(w, r)
			return nil
		}))
	}
}

func secured(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

package console

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// temporalPath is where the built-in Temporal UI is reached from the hub's port.
const temporalPath = "/temporal"

var (
	// metadataQuery is the one POST that the UI reads with.
	metadataQuery = regexp.MustCompile(`^/temporal/api/v1/namespaces/[\w-]+/workflows/[^/]+/query/__temporal_workflow_metadata$`)
	anotherCall   = regexp.MustCompile(`/(signal|signal-with-start|update|\.\.)/`)
	inlineScript  = regexp.MustCompile(`(?s)<script>(.*?)</script>`)
	policyTag     = regexp.MustCompile(`<meta http-equiv="content-security-policy"[^>]*>`)
)

// temporal passes reads on to the built-in Temporal UI, which has no login of its own.
func (c *Console) temporal() http.Handler {
	target, _ := url.Parse(c.TemporalUI) // The worker made it.
	proxy := http.StripPrefix(temporalPath, &httputil.ReverseProxy{
		Transport: &http.Transport{},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			// The visitor's secret stays here. The console has checked where the request comes from.
			r.Out.Header = http.Header{"Accept": r.In.Header["Accept"], "Content-Type": r.In.Header["Content-Type"], "Sec-Fetch-Site": {"same-origin"}}
		},
		ModifyResponse: relocate,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The Temporal UI does not answer.", http.StatusBadGateway)
		},
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r)
		if err := v.mayReadTemporal(); err != nil {
			c.signedIn(func(*visit) (page, error) { return page{}, err }).ServeHTTP(w, r)
			return
		}
		w.Header().Del("Content-Security-Policy")
		w.Header().Del("Cache-Control")
		proxy.ServeHTTP(w, r)
	})
}

func (v *visit) mayReadTemporal() error {
	if err := v.identify(); err != nil {
		return err
	}
	r := v.request
	switch {
	case v.console.TemporalUI == "":
		return refuse(http.StatusNotFound, "this hub has no built-in Temporal UI")
	case !v.Caller.Grants.Everywhere(api.RoleViewer):
		return refuse(http.StatusForbidden, "the Temporal UI shows every workspace and source, and %s has a role in only some", v.Caller.Name)
	case r.Method != http.MethodGet && (r.Method != http.MethodPost || !isMetadataQuery(r.URL)):
		return refuse(http.StatusForbidden, "the Temporal UI is read-only here: steer a rollout on its page in the console")
	default:
		return nil
	}
}

// isMetadataQuery takes no workflow ID that holds the route of another call, in case the UI's router unescapes it.
func isMetadataQuery(u *url.URL) bool {
	return metadataQuery.MatchString(u.EscapedPath()) && strings.Count(u.Path, "/query/") == 1 && !anotherCall.MatchString(u.Path)
}

// temporalLink returns where the visitor can see a rollout's workflow, if anywhere.
func (v *visit) temporalLink(r api.Rollout) string {
	rest, builtIn := strings.CutPrefix(r.URL, v.console.TemporalUI)
	if !builtIn || v.console.TemporalUI == "" {
		return r.URL
	}
	return temporalPath + rest
}

// relocate has the UI's start page work under temporalPath, and its settings hide the buttons that write.
func relocate(resp *http.Response) error {
	resp.Header.Del("Set-Cookie")
	resp.Header.Set("Cache-Control", "no-store")
	switch path := resp.Request.URL.Path; {
	case resp.StatusCode != http.StatusOK, path == "/render":
		return nil
	case strings.HasPrefix(path, "/_app/immutable/"):
		resp.Header.Set("Cache-Control", "private, max-age=31536000, immutable")
		return nil
	case path == "/api/v1/settings":
		return rewrite(resp, readOnlySettings)
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return rewrite(resp, func(page []byte) ([]byte, error) {
			page = relocatedPage(page)
			resp.Header.Set("Content-Security-Policy", policyFor(page))
			return page, nil
		})
	default:
		return nil
	}
}

func rewrite(resp *http.Response, change func([]byte) ([]byte, error)) error {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return fmt.Errorf("read the Temporal UI's answer: %w", err)
	}
	body, err = change(body)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")
	return err
}

func readOnlySettings(body []byte) ([]byte, error) {
	settings := map[string]any{}
	if err := json.Unmarshal(body, &settings); err != nil {
		return nil, fmt.Errorf("read the Temporal UI's settings: %w", err)
	}
	settings["DisableWriteActions"] = true
	return json.Marshal(settings)
}

// relocatedPage does what the UI's own setting publicPath does. That one would move it on loopback too, and leave it with no policy.
func relocatedPage(page []byte) []byte {
	moved := strings.NewReplacer(`base: ""`, `base: "`+temporalPath+`"`, `"/_app/`, `"`+temporalPath+`/_app/`).Replace(string(page))
	return policyTag.ReplaceAll([]byte(moved), nil)
}

// policyFor lets only the page's own scripts run, since the UI shares the console's origin.
func policyFor(page []byte) string {
	scripts := "'self'"
	for _, script := range inlineScript.FindAllSubmatch(page, -1) {
		sum := sha256.Sum256(script[1])
		scripts += " 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'self'; script-src " + scripts + "; style-src 'self' 'unsafe-inline'; img-src 'self' data:; font-src 'self' data:; " +
		"object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
}

package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const defaultWorkspace = "default"

// visit is one request for a page. Templates use its exported fields and methods.
type visit struct {
	api.Pages
	Workspace  string
	Workspaces []api.Workspace
	// Caller has no name until the visitor has signed in.
	Caller api.Caller
	// Relayed means that `slipway ui` sends the secret, so there is no cookie to set or to clear.
	Relayed bool
	Now     time.Time

	// reason is why the visitor takes an action.
	reason  string
	console *Console
	writer  http.ResponseWriter
	request *http.Request
	secret  string
	// refusals are those that have been asked for, by query.
	refusals map[string]api.Refusals
}

func (c *Console) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	v := &visit{console: c, writer: w, request: r, Now: time.Now().UTC(), secret: web.Bearer(r), refusals: map[string]api.Refusals{}}
	v.Relayed = v.secret != ""
	if cookie, err := r.Cookie(api.SessionCookie); err == nil && !v.Relayed {
		v.secret = cookie.Value
	}
	v.Workspace = r.PathValue("workspace")
	return v
}

// anyone serves a page that takes no sign-in.
func (c *Console) anyone(show func(*visit) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r)
		p, err := show(v)
		if err != nil {
			p = v.failure(err)
		}
		v.send(p)
	})
}

func (c *Console) signedIn(show func(*visit) (page, error)) http.Handler {
	return c.anyone(func(v *visit) (page, error) {
		if err := v.identify(); err != nil {
			return page{}, err
		}
		var err error
		if v.Workspaces, err = get[[]api.Workspace](v, api.ListWorkspaces, nil); err != nil {
			return page{}, err
		}
		v.Workspace = cmp.Or(v.Workspace, firstWorkspace(v.Workspaces, v.Caller))
		v.Pages = api.Pages(v.Workspace)
		return show(v)
	})
}

func (v *visit) identify() (err error) {
	if v.secret == "" {
		return refuse(http.StatusUnauthorized, "nobody is signed in")
	}
	v.Caller, err = get[api.Caller](v, api.WhoAmI, nil)
	return err
}

// firstWorkspace chooses where a visitor starts.
func firstWorkspace(visible []api.Workspace, caller api.Caller) string {
	var names []string
	for _, w := range visible {
		names = append(names, w.Name)
	}
	for _, grant := range caller.Grants {
		names = append(names, grant.Workspaces...)
	}
	if len(names) == 0 || slices.Contains(names[:len(visible)], defaultWorkspace) {
		return defaultWorkspace
	}
	return names[0]
}

//nolint:unparam // Every page has this signature.
func start(v *visit) (page, error) { return page{redirect: v.Home()}, nil }

func missing(*visit) (page, error) {
	return page{}, refuse(http.StatusNotFound, "the console has no page at this address")
}

// failure returns the page that tells of an error, or the way to the sign-in.
func (v *visit) failure(err error) page {
	status := transport.StatusOf(err)
	if status == http.StatusUnauthorized && !v.Relayed {
		back := v.request.URL.RequestURI()
		if v.request.Method != http.MethodGet {
			back = ""
		}
		return page{redirect: withQuery("/signin", values("next", back))}
	}
	status, message := v.explain(err)
	titles := map[int]string{
		http.StatusBadRequest: "The hub cannot use this address", http.StatusUnauthorized: "The hub no longer accepts your sign-in",
		http.StatusForbidden: "You may not see this", http.StatusNotFound: "There is no such page",
	}
	title := cmp.Or(titles[status], "The hub cannot show this now")
	return page{template: "error", Title: title, status: status, Live: status >= http.StatusInternalServerError, Body: message}
}

// Query returns a value of the page's own query.
func (v *visit) Query(name string) string { return v.request.URL.Query().Get(name) }

// number returns a value of the query that counts from zero.
func (v *visit) number(name string) int {
	n, _ := strconv.Atoi(v.Query(name)) // What is no number is the start.
	return max(n, 0)
}

// Here returns the page's own address, with some of its query changed.
func (v *visit) Here(pairs ...any) string {
	query := changed(v.request.URL.Query(), "done", "", "wait", "")
	for name := range query {
		changed(query, name, query.Get(name))
	}
	return withQuery(v.request.URL.EscapedPath(), changed(query, pairs...))
}

// Kept returns those values of the query that a form carries along unseen.
func (v *visit) Kept(names ...string) url.Values {
	kept := url.Values{}
	for _, name := range names {
		changed(kept, name, v.Query(name))
	}
	return kept
}

// At returns the address of one of the workspace's lists.
func (v *visit) At(list string, pairs ...any) string {
	return withQuery(v.Home()+"/"+list, values(pairs...))
}

// Release returns the address of a release's page.
func (v *visit) Release(cluster, source, bundle string) string {
	return withQuery(v.Cluster(cluster)+"/"+url.PathEscape(bundle), values("source", source))
}

// waits reports whether the page is to hold the part that takes agents or Git. Without it, the script asks again for that part.
func (v *visit) waits() bool { return v.Query("wait") != "" }

// slow is a part of a page that takes agents or Git.
type slow[T any] struct {
	// Loaded is false until the page is asked to wait for it. It then has an Error, or its Value.
	Loaded bool
	Error  string
	Value  T
}

func load[T any](v *visit, fetch func() (T, error)) slow[T] {
	if !v.waits() {
		return slow[T]{}
	}
	value, err := fetch()
	if err != nil {
		_, message := v.explain(err)
		return slow[T]{Loaded: true, Error: message}
	}
	return slow[T]{Loaded: true, Value: value}
}

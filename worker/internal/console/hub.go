package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// get calls a GET route as the visitor. Path fills the placeholders that follow the workspace.
func get[T any](v *visit, route api.Route, query url.Values, path ...any) (T, error) {
	return call[T](v, route, query, nil, path)
}

// post is get for a route that changes something.
func post[T any](v *visit, route api.Route, body any, path ...any) (T, error) {
	return call[T](v, route, url.Values{api.ReasonQuery: {v.reason}}, body, path)
}

func call[T any](v *visit, route api.Route, query url.Values, body any, path []any) (out T, err error) {
	for _, part := range path {
		// The router would take these as steps in the path, and so find another route.
		if part == "" || part == "." || part == ".." {
			return out, refuse(http.StatusBadRequest, "the address lacks the name of a source, a cluster or a bundle")
		}
	}
	if strings.Contains(string(route), "{workspace}") {
		path = append([]any{v.Workspace}, path...)
	}
	method, target := route.With(path...)
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return out, fmt.Errorf("encode a request for %s: %w", route, err)
		}
	}
	r, err := http.NewRequestWithContext(v.request.Context(), method, target+"?"+query.Encode(), bytes.NewReader(data))
	if err != nil {
		return out, fmt.Errorf("build a request for %s: %w", route, err)
	}
	r.RemoteAddr = v.request.RemoteAddr
	if v.secret != "" {
		r.Header.Set("Authorization", "Bearer "+v.secret)
	}

	got := &answer{header: http.Header{}, status: http.StatusOK}
	v.console.API.ServeHTTP(got, r)
	if got.status != http.StatusOK {
		refusal := &transport.Error{Status: got.status, Message: http.StatusText(got.status)}
		_ = json.Unmarshal(got.Bytes(), refusal) // The status's own text stands.
		return out, refusal
	}
	if err := json.Unmarshal(got.Bytes(), &out); err != nil {
		return out, fmt.Errorf("read the answer of %s: %w", route, err)
	}
	return out, nil
}

// answer is an http.ResponseWriter in memory. It has no connection, so its deadlines have nothing to end.
type answer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *answer) Header() http.Header              { return a.header }
func (a *answer) WriteHeader(status int)           { a.status = status }
func (a *answer) SetReadDeadline(time.Time) error  { return nil }
func (a *answer) SetWriteDeadline(time.Time) error { return nil }

func refuse(status int, format string, args ...any) error {
	return &transport.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// values builds a query from names and values in turn. It leaves out those that are empty.
func values(pairs ...any) url.Values { return changed(url.Values{}, pairs...) }

// changed sets some of a query's values, and drops those that are given as empty or zero.
func changed(query url.Values, pairs ...any) url.Values {
	for i := 0; i+1 < len(pairs); i += 2 {
		name, value := fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1])
		if value == "" || pairs[i+1] == 0 {
			query.Del(name)
		} else {
			query.Set(name, value)
		}
	}
	return query
}

func withQuery(path string, query url.Values) string {
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

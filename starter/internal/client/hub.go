// Package client is the CLI's client of the hub's API. Every call has a deadline,
// and all text in an answer is safe to show on a terminal.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

const (
	// readTimeout is for a question that the hub answers from its store.
	readTimeout = 20 * time.Second
	// grace lets the hub's own answer to a request that took too long arrive.
	grace = 10 * time.Second
)

// Client calls one hub, in one workspace.
type Client struct {
	// Reason is sent with every change, for the audit log.
	Reason string

	link      *transport.Client
	workspace string
	// config and address are for errors.
	config, address string
	// sessionFile is the config file, if that is for a session and not for a token.
	sessionFile string
}

// Transport reaches the hub with the client's token, for a proxy.
func (c *Client) Transport() http.RoundTripper { return c.link }

// Transient reports whether a call that failed so is worth making again.
func Transient(err error) bool {
	status := transport.StatusOf(err)
	return status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// request is one call of a route.
type request struct {
	// verbatim leaves control characters in the answer.
	verbatim bool
	// slow marks a GET that the hub does not answer from its store.
	slow  bool
	route api.Route
	// path fills the placeholders that follow the workspace.
	path  []any
	query url.Values
	body  any
}

// timeout outlasts the hub's own limit wherever the hub has work to do: a caller
// that left sooner would cancel that work.
func (r request) timeout() time.Duration {
	if !r.route.Writes() && !r.slow {
		return readTimeout
	}
	return r.route.TimeLimit() + grace
}

func (c *Client) send(ctx context.Context, r request, answer any) error {
	if strings.Contains(string(r.route), "{workspace}") {
		r.path = append([]any{c.workspace}, r.path...)
	}
	method, path := r.route.With(r.path...)
	if r.route.Writes() {
		r.query = url.Values{api.ReasonQuery: {c.Reason}}
	}
	for key := range r.query {
		if r.query.Get(key) == "" {
			r.query.Del(key)
		}
	}
	if len(r.query) > 0 {
		path += "?" + r.query.Encode()
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout())
	defer cancel()
	if err := c.link.Call(ctx, method, path, r.body, answer); err != nil {
		return c.explain(ctx, err)
	}
	if !r.verbatim {
		clean(reflect.ValueOf(answer))
	}
	return nil
}

func fetch[T any](ctx context.Context, c *Client, r request) (T, error) {
	var answer T
	err := c.send(ctx, r, &answer)
	return answer, err
}

// list never returns nil for an answer, so that JSON shows an empty list as one.
func list[T any](ctx context.Context, c *Client, r request) ([]T, error) {
	items, err := fetch[[]T](ctx, c, r)
	return append([]T{}, items...), err
}

// explain words an error for the person at the keyboard.
func (c *Client) explain(ctx context.Context, err error) error {
	status := transport.StatusOf(err)
	switch {
	case status == http.StatusUnauthorized && !c.SignedIn():
		return &transport.Error{Status: status, Message: fmt.Sprintf(
			"the hub at %s does not accept the token in %s: %s", c.address, c.config, screen.Clean(err.Error()))}
	case status != 0:
		return &transport.Error{Status: status, Message: screen.Clean(err.Error())}
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("cannot reach the hub at %s: connection refused; start slipway-worker, or check the address in %s", c.address, c.config)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the hub at %s did not answer in time; check that slipway-worker is running, and read its log", c.address)
	default:
		return fmt.Errorf("%s; check that slipway-worker is running, and the address in %s", screen.Clean(err.Error()), c.config)
	}
}

// clean applies screen.Clean to every string in v, so that no view can forget to.
func clean(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String && v.CanSet():
		v.SetString(screen.Clean(v.String()))
	case kind == reflect.Slice && v.Type() == reflect.TypeFor[json.RawMessage]() && v.CanSet():
		v.SetBytes([]byte(screen.Clean(string(v.Bytes()))))
	case kind == reflect.Pointer:
		clean(v.Elem())
	case kind == reflect.Slice:
		for i := range v.Len() {
			clean(v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				clean(v.Field(i))
			}
		}
	case kind == reflect.Map && v.Len() > 0:
		cleaned := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			cleaned.SetMapIndex(cleanCopy(key), cleanCopy(value))
		}
		v.Set(cleaned)
	}
}

func cleanCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	clean(copied)
	return copied
}

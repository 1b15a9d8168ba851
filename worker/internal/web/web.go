// Package web is the HTTP plumbing that the hub's routes share: JSON in and
// out, limits, and errors that tell callers only what is meant for them.
package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// Handler serves a request. If it has written nothing, its error is the answer.
type Handler func(http.ResponseWriter, *http.Request) error

// Mux routes requests to Handlers.
type Mux struct {
	// Observe, if it is set before serving begins, is told of each request that
	// has ended. Route is its pattern, which is "/" for a path that has none.
	Observe func(route string, status int, took time.Duration)

	mux      *http.ServeMux
	patterns []string
	limiter  limiter
	log      *zap.Logger
}

// NewMux returns a Mux with no routes.
func NewMux(log *zap.Logger) *Mux {
	m := &Mux{mux: http.NewServeMux(), limiter: newLimiter(), log: log}
	m.Handle("/", func(http.ResponseWriter, *http.Request) error {
		return Refuse(http.StatusNotFound, "the hub has no such route: it may be older than its caller")
	})
	return m
}

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// Log returns the log, for a handler that answers its own refusals.
func (m *Mux) Log() *zap.Logger { return m.log }

// Patterns returns the routes, in the order in which they were added.
func (m *Mux) Patterns() []string { return slices.Clone(m.patterns) }

// Handle adds a route, under the rate limits. An error that is not a refusal is logged, and not shown to the caller.
func (m *Mux) Handle(pattern string, h Handler) {
	m.patterns, h = append(m.patterns, pattern), m.limiter.limit(h)
	m.mux.HandleFunc(pattern, func(plain http.ResponseWriter, r *http.Request) {
		w, start := &statusWriter{ResponseWriter: plain, status: http.StatusOK}, time.Now()
		if err := h(w, r); err != nil {
			m.refuse(w, r, err)
		}
		if m.Observe != nil {
			m.Observe(pattern, w.status, time.Since(start))
		}
	})
}

func (m *Mux) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal := explain(err)
	switch {
	case refusal.Status == http.StatusForbidden:
		m.log.Info("A request was forbidden", zap.String("route", r.Pattern), zap.Stringer("from", Address(r)), zap.String("why", refusal.Message))
	case error(refusal) != err && refusal.Status >= http.StatusInternalServerError && r.Context().Err() == nil: //nolint:errorlint // A bare refusal hides no cause.
		m.log.Error("A request failed", zap.String("route", r.Pattern), zap.Error(err))
	}
	if refusal.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	// The server drains what is left of the body, and must not wait for it for ever.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(grace))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refusal.Status)
	_ = json.NewEncoder(w).Encode(refusal) // The caller has gone.
}

// explain returns what a caller is told of an error.
func explain(err error) *transport.Error {
	refusal, ok := errors.AsType[*transport.Error](err)
	_, noTemporal := errors.AsType[*serviceerror.Unavailable](err)
	switch {
	case ok:
		return refusal
	case noTemporal:
		return &transport.Error{Status: http.StatusServiceUnavailable, Message: "the hub cannot reach Temporal: try again shortly"}
	case store.IsFull(err):
		return &transport.Error{Status: http.StatusInsufficientStorage, Message: "the hub's disk or database is full: make room there, and try again"}
	case errors.Is(err, store.ErrUnreachable):
		return &transport.Error{Status: http.StatusServiceUnavailable, Message: "the hub cannot reach its database: try again shortly"}
	default:
		return &transport.Error{Status: http.StatusInternalServerError, Message: "the hub could not do this: its log says why"}
	}
}

// statusWriter notes the status of an answer.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets deadlines and WebSockets reach the connection.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Refuse returns an error that the caller is shown.
func Refuse(status int, format string, args ...any) error {
	return &transport.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Bearer returns the request's token, or nothing. A Git host's Basic login is no token.
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimLeft(token, " ")
}

// Body reads the whole body.
func Body(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, Refuse(http.StatusRequestEntityTooLarge, "the request is over the limit of %d KiB", tooLarge.Limit>>10)
	}
	if err != nil && transport.StatusOf(err) == 0 {
		return nil, Refuse(http.StatusBadRequest, "the request was cut short")
	}
	return body, err
}

// Decode reads a JSON body, which may be empty. Strict refuses unknown fields,
// for requests that must not be half understood.
func Decode(r *http.Request, into any, strict bool) error {
	body, err := Body(r)
	if err != nil || len(body) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(into); err != nil {
		return Refuse(http.StatusBadRequest, "the hub does not understand the request, and may be older than its caller: %v", err)
	}
	return nil
}

// Encode answers with JSON.
func Encode(w http.ResponseWriter, answer any) error {
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // The caller has gone.
	return nil
}

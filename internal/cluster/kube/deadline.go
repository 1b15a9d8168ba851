package kube

import (
	"context"
	"io"
	"net/http"
	"time"
)

// requestTimeout is a little over the minute after which an API server gives up by itself.
const requestTimeout = 65 * time.Second

type finishWritesKey struct{}

// FinishWrites returns a context whose end refuses new requests, but lets a
// write that was already sent run to its answer. Hanging up would not take such
// a write back: it could land after the caller had let go of its lock.
func FinishWrites(ctx context.Context) context.Context {
	return context.WithValue(ctx, finishWritesKey{}, true)
}

// deadlines bounds every request but watches, and carries out FinishWrites.
type deadlines struct{ next http.RoundTripper }

func (d deadlines) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	switch {
	case request.Method == http.MethodGet && request.URL.Query().Get("watch") == "true":
		return d.next.RoundTrip(request)
	case request.Method != http.MethodGet && ctx.Err() == nil && ctx.Value(finishWritesKey{}) != nil:
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	response, err := d.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = cancelOnClose{ReadCloser: response.Body, cancel: cancel}
	return response, nil
}

type cancelOnClose struct {
	io.ReadCloser

	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

const (
	// grace is the time that a refusal has, beyond its request's limit.
	grace = 5 * time.Second
	// smallBody is how much of a body is read before it counts as large.
	smallBody = 256 << 10
)

// Limits bound one route's requests.
type Limits struct {
	Bytes int64
	Time  time.Duration
	// Large is how many large bodies are held at once, or zero for any number.
	Large int
	// Small is the size up to which a body is not large. Zero means 256 KiB.
	Small int64
}

// Within bounds a handler's request, its reading and its answer.
func Within(limits Limits, h Handler) Handler {
	places := make(chan struct{}, limits.Large)
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), limits.Time)
		defer cancel()
		control := http.NewResponseController(w)
		deadline := time.Now().Add(limits.Time + grace)
		if err := errors.Join(control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)); err != nil {
			return err
		}
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, limits.Bytes)
		if limits.Large > 0 {
			body := &rationedBody{ReadCloser: r.Body, places: places, small: cmp.Or(limits.Small, smallBody)}
			defer body.leave()
			r.Body = body
		}
		err := h(w, r)
		if err != nil && transport.StatusOf(err) == 0 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return errors.Join(err, Refuse(http.StatusGatewayTimeout, "the hub did not finish within its limit of %s: its log says what it waited for", limits.Time))
		}
		return err
	}
}

// rationedBody takes a place once it turns out to be large.
type rationedBody struct {
	io.ReadCloser
	places chan struct{}
	small  int64
	read   int64
	placed bool
}

func (b *rationedBody) Read(p []byte) (int, error) {
	if b.read > b.small && !b.placed {
		select {
		case b.places <- struct{}{}:
			b.placed = true
		default:
			return 0, tooMany("the hub is busy with other large requests")
		}
	}
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	return n, err
}

func (b *rationedBody) leave() {
	if b.placed {
		<-b.places
	}
}

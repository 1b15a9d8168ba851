package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	// A call waits out this many answers of 429, if none asks for more than maxPause.
	maxPauses = 3
	maxPause  = 30 * time.Second
	// maxRetryAfter keeps a mistaken header from silencing an agent for long.
	maxRetryAfter = 10 * time.Minute
)

// busyError is a 429, from the hub or a proxy, that says when to come back.
type busyError struct {
	error
	after time.Duration
}

func (e busyError) Unwrap() error { return e.error }

// RetryAfter returns how long a caller must wait before it repeats the call that failed with err.
func RetryAfter(err error) time.Duration {
	busy, _ := errors.AsType[busyError](err)
	return busy.after
}

// withRetryAfter adds up to a quarter to what a 429 asks for, so that its callers do not return in step.
func withRetryAfter(err error, resp *http.Response) error {
	if resp.StatusCode != http.StatusTooManyRequests {
		return err
	}
	var after time.Duration
	header := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		after = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		after = time.Until(at)
	}
	if after = min(after, maxRetryAfter); after <= 0 {
		return err
	}
	return busyError{err, after + rand.N(after/4+1)} //nolint:gosec // Jitter needs no secrecy.
}

// retrying repeats a request that was turned away unread: after the pause that
// a 429 asks for, if ctx has the time, or with the token that has replaced its own.
func retrying[T any](ctx context.Context, c *Client, try func(token string) (T, error)) (T, error) {
	for pauses := 0; ; pauses++ {
		token := c.tokens.Load().current
		answer, err := try(token)
		if next := c.tokens.Load().next; next != token && StatusOf(err) == http.StatusUnauthorized {
			answer, err = try(next)
		}
		pause := RetryAfter(err)
		if deadline, ok := ctx.Deadline(); pause == 0 || pause > maxPause || pauses == maxPauses || ok && time.Until(deadline) < pause {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return answer, err
		case <-time.After(pause):
		}
	}
}

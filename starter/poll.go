package starter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

const (
	shortestPause = 20 * time.Millisecond
	longestPause  = time.Second
)

func timeoutFlag(cmd *cobra.Command, timeout *duration.Duration) {
	durationFlag(cmd, timeout, "timeout", 30*time.Minute, "how long to wait, or 0 for no limit; the hub carries on regardless")
}

func waitContext(ctx context.Context, timeout duration.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout.Std())
}

// stoppedWaiting says why a waitContext ended.
func stoppedWaiting(ctx context.Context, timeout duration.Duration) string {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Sprintf("Timed out after %s.", timeout)
	}
	return "Detached."
}

// poll calls look until it is done, the hub refuses, or ctx ends. It outlasts a
// hub that restarts, so call the hub once first to learn whether it is there at
// all. Pauses grow with the wait, which they lengthen by 4% at most.
func (a *app) poll(ctx context.Context, look func() (done bool, err error)) error {
	return a.pollEvery(ctx, shortestPause, look)
}

// pollEvery is poll with pauses of at least the given length.
func (a *app) pollEvery(ctx context.Context, pause time.Duration, look func() (done bool, err error)) error {
	start, lost := time.Now(), false
	for {
		done, err := look()
		switch {
		case done:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && !client.Transient(err):
			return err
		case err != nil && !lost:
			a.log.Print(a.log.Hang(a.log.Paint(screen.Notice, "Still trying:")+" ", err.Error()))
		case err == nil && lost:
			a.sayf("The hub answers again.")
		}
		lost = err != nil
		wait := min(max(time.Since(start)/25, pause), longestPause)
		if transport.StatusOf(err) == http.StatusTooManyRequests {
			wait = longestPause
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

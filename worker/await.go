package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
)

const (
	// startPatience is how long a worker waits for a server that it needs.
	startPatience = 5 * time.Minute
	retryPause    = 500 * time.Millisecond
	remindEvery   = 10 * time.Second
)

// errStopped means that the worker was told to stop while it waited. That is no failure.
var errStopped = errors.New("stopped")

// await calls try for as long as it fails in a way that may pass, and logs why it waits.
func (h *hub) await(ctx context.Context, what string, transient func(error) bool, try func() error) error {
	var reminded time.Time
	for began := time.Now(); ; {
		err := try()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return errStopped
		case !transient(err):
			return err
		case time.Since(began) > startPatience:
			return fmt.Errorf("waited %s for %s: %w", startPatience, what, err)
		case time.Since(reminded) > remindEvery:
			h.log.Warn("Waiting for "+what, zap.Error(err))
			reminded = time.Now()
		}
		select {
		case <-ctx.Done():
			return errStopped
		case <-time.After(retryPause):
		}
	}
}

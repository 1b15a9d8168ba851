package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/activities"
	"github.com/slipway-cd/slipway/internal/base/temporalsdk"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/worker/internal/embedded"
	"github.com/slipway-cd/slipway/worker/internal/operators"
	"github.com/slipway-cd/slipway/worker/internal/outside"
	"github.com/slipway-cd/slipway/workflows"
)

const (
	idSetting = "id"
	// restartPause is the rest between Temporal workers, and the time that a new one's polls get to be noticed.
	restartPause = 5 * time.Second
)

// openTemporal connects to the Temporal that the flags name, or else starts the embedded one.
func (h *hub) openTemporal(ctx context.Context) (closeIt func(), err error) {
	if h.options.temporal.Address == "" {
		return h.embedTemporal(ctx)
	}
	h.namespace, h.ui = h.options.temporal.Namespace, h.options.temporal.ui
	if h.id, err = hubID(ctx, h.store); err != nil {
		return nil, err
	}
	err = h.await(ctx, "Temporal", outside.Transient, func() (err error) {
		if h.temporal, err = outside.Dial(ctx, h.options.temporal.Options, h.id, h.log); err != nil {
			return err
		}
		if err = h.prepareNamespace(ctx); err != nil {
			h.temporal.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return h.temporal.Close, nil
}

func (h *hub) embedTemporal(ctx context.Context) (stop func(), err error) {
	o := h.options
	server, err := embedded.Start(ctx, embedded.Options{Data: o.data, Address: o.embeddedTemporal, UI: o.ui, Log: h.log.Named("temporal")})
	if err != nil {
		return nil, err
	}
	h.namespace, h.ui = embedded.Namespace, server.UI
	h.temporal, err = temporalsdk.Dial(ctx, client.Options{HostPort: server.Address, Namespace: h.namespace}, h.log)
	if err != nil {
		server.Stop(stopTimeout)
		return nil, fmt.Errorf("connect to Temporal: %w", err)
	}
	return func() {
		h.temporal.Close()
		server.Stop(stopTimeout)
	}, nil
}

// hubID returns the name that all workers of a store share.
func hubID(ctx context.Context, s *store.Store) (string, error) {
	var id []byte
	err := s.Update(ctx, func(tx *store.Tx) (err error) {
		if id, err = store.Settings.Get(ctx, &tx.Queries, "", idSetting); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		id = []byte(rand.Text()[:8])
		return store.Settings.Put(ctx, tx, "", idSetting, id)
	})
	return string(id), err
}

func (h *hub) outside() outside.Namespace {
	return outside.Namespace{Client: h.temporal, Options: h.options.temporal.Options, Hub: h.id, Log: h.log}
}

func (h *hub) prepareNamespace(ctx context.Context) error {
	return h.outside().Prepare(ctx, func(alone func() error) error {
		return h.store.Update(ctx, func(*store.Tx) error { return alone() })
	})
}

// keepWorking runs the workflows and activities until ctx ends. The SDK stops a
// worker for good after some errors, such as a namespace that was missing for a while.
func (h *hub) keepWorking(ctx context.Context, routes *operators.API) error {
	routes.Planner.AwaitReports(ctx)
	for again := false; ; again = true {
		err := h.work(ctx, routes, again)
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, outside.ErrTaken) {
			return err
		}
		h.log.Error("The Temporal worker stopped: starting another", zap.Error(err))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(restartPause):
		}
	}
}

func (h *hub) work(ctx context.Context, routes *operators.API, again bool) error {
	shared := h.options.temporal.Address != ""
	if shared && again {
		if err := h.prepareNamespace(ctx); err != nil {
			return err
		}
	}
	fatal := make(chan error, 1)
	w := temporalworker.New(h.temporal, flow.TaskQueue, temporalworker.Options{
		MaxHeartbeatThrottleInterval: h.timing.CheckIn.Std() / 2,
		OnFatalError:                 func(err error) { fatal <- err },
	})
	workflows.Register(w)
	activities.Register(w, h.temporal, routes.Planner, routes.Page, routes.NextChanges)
	if err := w.Start(); err != nil {
		return fmt.Errorf("start the Temporal worker: %w", err)
	}
	for settled := time.After(restartPause); ; {
		select {
		case err := <-fatal:
			return err // The SDK stops the worker itself.
		case <-ctx.Done():
			w.Stop()
			return nil
		case <-settled:
		}
		// Two hubs that started together have not seen each other yet.
		if shared {
			if err := h.outside().CheckAlone(ctx); errors.Is(err, outside.ErrTaken) {
				w.Stop()
				return err
			}
		}
	}
}

package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

const (
	// keyReload is how often, at the least, a worker reads its key file.
	keyReload = 5 * time.Second
	// keyHold is how long a worker that has died can hold up a rotation.
	keyHold = time.Minute
)

// keyKeeper keeps a running worker's keys in step with its file and the store.
type keyKeeper struct {
	*hub
	name string
	// told is what the store was last told that this worker holds, and toldAt when.
	told   []string
	toldAt time.Time
}

// keepKeys runs until ctx ends. It fails if the store needs a key that the
// worker lacks, or has a newer format: such a worker could only fail the
// requests and tasks that it takes.
func (h *hub) keepKeys(ctx context.Context) error {
	if h.options.key.made && h.options.database != "" {
		h.log.Warn("Made the hub's key. The database cannot be read without it: back it up, and give it to every worker with --key-file",
			zap.String("file", h.options.keyFile()))
	}
	host, _ := os.Hostname()
	k := &keyKeeper{hub: h, name: fmt.Sprintf("%s (%s)", host, h.listener.Addr())}
	defer k.withdraw(ctx)
	interval := min(keyReload, h.timing.CheckIn.Std())
	for logged := ""; ctx.Err() == nil; {
		// Any other failure to read the store is met again below.
		if err := h.store.CheckFormat(ctx); errors.Is(err, store.ErrNewer) {
			return fmt.Errorf("another worker has migrated the store: %w", err)
		}
		warning, err := k.reload(ctx)
		if errors.Is(err, seal.ErrWrongKey) {
			return fmt.Errorf("%w: add it to %s, and start this worker again", err, h.options.keyFile())
		}
		if err == nil {
			err = k.tell(ctx)
		}
		if err = errors.Join(warning, err); err == nil {
			logged = ""
		} else if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			h.log.Error("Cannot follow the key file, so the worker keeps the keys that it has", zap.String("file", h.options.keyFile()), zap.Error(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
	return nil
}

// reload takes up the file's keys. A file that cannot be read, or that drops a
// key too soon, is only a warning while the keys in memory will do.
func (k *keyKeeper) reload(ctx context.Context) (warning, err error) {
	keys, warning := identity.ReadKeys(k.options.keyFile())
	if warning == nil {
		if keys, warning = k.store.Fit(ctx, keys); warning != nil && !errors.Is(warning, seal.ErrWrongKey) {
			return nil, warning
		}
	}
	if warning != nil {
		if keys, err = k.store.Fit(ctx, k.keys); err != nil {
			return warning, err
		}
	}
	if ids := keys.IDs(); !slices.Equal(ids, k.keys.IDs()) {
		k.log.Info("The worker's keys have changed", zap.String("inUse", ids[0]), zap.Strings("others", ids[1:]))
	}
	k.keys.Replace(keys)
	return warning, nil
}

func (k *keyKeeper) tell(ctx context.Context) error {
	ids, now := k.keys.IDs(), time.Now()
	if slices.Equal(ids, k.told) && now.Sub(k.toldAt) < keyHold/3 {
		return nil
	}
	err := k.store.Update(ctx, func(tx *store.Tx) error { return tx.HoldKeys(ctx, k.name, ids, now.Add(keyHold)) })
	if err == nil {
		k.told, k.toldAt = ids, now
	}
	return err
}

func (k *keyKeeper) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If this fails, the note expires.
	_ = k.store.Update(ctx, func(tx *store.Tx) error { return tx.HoldKeys(ctx, k.name, nil, time.Time{}) })
}

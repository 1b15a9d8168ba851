package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

const storeFile = "slipway.db"

func (o *options) checkDatabase() error {
	if o.database == "" {
		return nil
	}
	if err := store.CheckURL(o.database); err != nil {
		return fmt.Errorf("--database: %w", err)
	}
	return nil
}

func (o *options) storeLocation() string {
	return cmp.Or(o.database, filepath.Join(o.data, storeFile))
}

// openStore opens the store that the flags name, with its keys.
func (o *options) openStore(ctx context.Context) (*store.Store, *seal.Keys, error) {
	location := o.storeLocation()
	exists, err := store.Exists(ctx, location)
	if err != nil {
		return nil, nil, err
	}
	keys, err := o.loadKeys(!exists)
	if err != nil {
		return nil, nil, err
	}
	s, err := store.Open(ctx, location, keys)
	return s, keys, err
}

// awaitStore is openStore for a worker, which may have started before PostgreSQL.
func (h *hub) awaitStore(ctx context.Context) error {
	down := func(err error) bool { return errors.Is(err, store.ErrUnreachable) }
	return h.await(ctx, "PostgreSQL", down, func() (err error) {
		if err := h.checkUnusedStore(ctx); err != nil {
			return err
		}
		h.store, h.keys, err = h.options.openStore(ctx)
		return err
	})
}

// checkUnusedStore refuses to make a new hub in PostgreSQL beside a built-in store that has yet to be copied there.
func (h *hub) checkUnusedStore(ctx context.Context) error {
	unused := filepath.Join(h.options.data, storeFile)
	if _, err := os.Stat(unused); err != nil || h.options.database == "" || h.options.copied() {
		return nil
	}
	vacant, err := store.Vacant(ctx, h.options.database)
	if err != nil {
		return err
	}
	if vacant {
		return fmt.Errorf("the database is empty, and %s holds a hub: run `slipway-worker copy --to URL` first, or give a new hub another --data", h.options.data)
	}
	h.log.Warn("The data folder holds a store, which is neither used nor copied: --database names another", zap.String("file", unused))
	return nil
}

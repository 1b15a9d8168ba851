package identity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

const (
	caSetting = "ca"
	// ReloadEvery is how often a worker calls Reload.
	ReloadEvery   = time.Second
	reloadTimeout = 5 * time.Second
)

// CA is the authority that tokens and agents pin, and those that it replaced
// until they are retired. They sign only the workers' own certificates.
type CA struct {
	store *store.Store
	// authorities has the newest first.
	authorities atomic.Pointer[[]authority]
	// reloading is held during Reload, so that an older reading never replaces a newer one.
	reloading chan struct{}
}

// LoadCA reads the CA from the store, where the first worker puts it.
func LoadCA(ctx context.Context, s *store.Store) (*CA, error) {
	err := s.Update(ctx, func(tx *store.Tx) error {
		if _, err := readAuthorities(ctx, &tx.Queries); !errors.Is(err, ErrUnused) {
			return err
		}
		text, err := newAuthority(time.Now())
		if err != nil {
			return err
		}
		return store.Settings.Put(ctx, tx, "", caSetting, text)
	})
	if err != nil {
		return nil, err
	}
	ca := &CA{store: s, reloading: make(chan struct{}, 1)}
	return ca, ca.Reload(ctx)
}

func readAuthorities(ctx context.Context, q *store.Queries) (all []authority, err error) {
	text, err := store.Settings.Get(ctx, q, "", caSetting)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, ErrUnused
	case errors.Is(err, seal.ErrWrongKey):
		return nil, fmt.Errorf("the store was written with another key: restore the %s that belongs to it", KeyFile)
	case err == nil:
		all, err = parseAuthorities(text)
	}
	if err != nil {
		return nil, fmt.Errorf("load the hub's CA: %w", err)
	}
	return all, nil
}

// Reload takes up a rotation or a retirement. If it fails, nothing changes.
func (ca *CA) Reload(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	select {
	case ca.reloading <- struct{}{}:
		defer func() { <-ca.reloading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	all, err := readAuthorities(ctx, &ca.store.Queries)
	if err == nil {
		ca.authorities.Store(&all)
	}
	return err
}

// Recognise reloads if a caller has a pin that this worker does not know:
// another worker may have seen a rotation first. Otherwise it costs nothing.
func (ca *CA) Recognise(ctx context.Context, pin digest.Digest) error {
	if _, known := ca.find(pin); known || pin == "" {
		return nil
	}
	return ca.Reload(ctx)
}

// find returns the authority with a pin, or else the oldest.
func (ca *CA) find(pin digest.Digest) (a authority, found bool) {
	all := *ca.authorities.Load()
	if i := slices.IndexFunc(all, func(a authority) bool { return a.pin == pin }); i >= 0 {
		return all[i], true
	}
	return all[len(all)-1], false
}

// Pin returns what tokens and agents know the newest CA by.
func (ca *CA) Pin() digest.Digest { return (*ca.authorities.Load())[0].pin }

// PEM returns the certificate of the newest CA, which the CLI pins, and then those that are yet to be retired.
func (ca *CA) PEM() string {
	var text strings.Builder
	for _, a := range *ca.authorities.Load() {
		text.Write(encodeCertificate(a.pair.Leaf.Raw))
	}
	return text.String()
}

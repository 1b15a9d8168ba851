package identity

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

const adminName = "admin"

// WriteAdminConfig gives a new store its first token, and writes the CLI's
// config into the data folder. Where the store has tokens it leaves them alone,
// and only brings the address and the CA of a config that works up to date. It
// returns the config's path, or nothing if this folder has none that works.
func WriteAdminConfig(ctx context.Context, s *store.Store, data, address string, ca *CA) (string, error) {
	path := filepath.Join(data, api.ConfigFile)
	write := func(secret string) error {
		text, err := yaml.Marshal(api.Config{Address: address, CA: ca.PEM(), Token: secret})
		if err != nil {
			return err
		}
		return writeFile(path, text)
	}
	err := s.Update(ctx, func(tx *store.Tx) error {
		if tokens, err := tx.Tokens(ctx); err != nil || len(tokens) > 0 {
			return err
		}
		fresh := transport.NewSecret()
		if err := addAdmin(ctx, tx, adminName, fresh); err != nil {
			return err
		}
		// Before the commit, so that no crash leaves a token which nobody holds.
		return write(fresh)
	})
	if err != nil {
		return "", err
	}

	var config api.Config
	if text, err := os.ReadFile(path); err == nil {
		_ = yaml.Unmarshal(text, &config) // One that is damaged holds no token.
	}
	token, err := s.TokenBySecret(ctx, config.Token)
	switch {
	case errors.Is(err, store.ErrNotFound) || token.Expired(time.Now()):
		return "", nil
	case err != nil:
		return "", err
	}
	return path, write(config.Token)
}

// ErrUnused means that no worker has started on a store.
var ErrUnused = errors.New("no worker has started on this store")

// NewAdmin adds an admin's token beside those that there are. It is the way back in.
func NewAdmin(ctx context.Context, s *store.Store) (name, secret string, err error) {
	secret = transport.NewSecret()
	err = s.Update(ctx, func(tx *store.Tx) error {
		tokens, err := tx.Tokens(ctx)
		if err != nil {
			return err
		}
		if len(tokens) == 0 {
			return ErrUnused
		}
		name = adminName
		for n := 2; slices.ContainsFunc(tokens, func(t store.Token) bool { return t.Name == name }); n++ {
			name = adminName + "-" + strconv.Itoa(n)
		}
		return addAdmin(ctx, tx, name, secret)
	})
	return name, secret, err
}

func addAdmin(ctx context.Context, tx *store.Tx, name, secret string) error {
	err := tx.PutToken(ctx, store.Token{Name: name, Role: access.Admin, Hash: wire.Hash(secret), Issued: time.Now().UTC(), IssuedBy: store.ByWorker})
	if err != nil {
		return err
	}
	return tx.Audit(ctx, &store.AuditEntry{By: store.ByWorker, Action: "token create", Subject: name, Detail: "admin in all workspaces", Result: store.AuditDone})
}

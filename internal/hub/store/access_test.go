package store

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

func TestOldSecretsEndWithTheirOverlapOrTheirToken(t *testing.T) {
	s, ctx := open(t), t.Context()
	now := time.Now().UTC().Truncate(time.Millisecond)
	token := Token{Name: "ci", Role: access.Viewer, Hash: wire.Hash("first")}
	require.NoError(t, s.Update(ctx, func(tx *Tx) error { return tx.PutToken(ctx, token) }))
	rotate := func(secret string, overlap time.Duration) {
		before := token
		token.Hash = wire.Hash(secret)
		require.NoError(t, s.Update(ctx, func(tx *Tx) error {
			if err := tx.RetireSecret(ctx, &before, now.Add(overlap)); err != nil {
				return err
			}
			return tx.PutToken(ctx, token)
		}))
	}
	rotate("second", time.Hour)
	rotate("third", 3*time.Hour)
	rotate("fourth", 2*time.Hour)

	ends := map[string]time.Time{"first": now.Add(time.Hour), "second": now.Add(2 * time.Hour), "third": now.Add(2 * time.Hour), "fourth": {}}
	for secret, want := range ends {
		got, err := s.TokenBySecret(ctx, secret)
		require.NoError(t, err)
		assert.Equal(t, Token{Name: "ci", Role: access.Viewer, Hash: token.Hash, Expires: want}, got, secret)
	}
	overlaps, err := s.Overlaps(ctx, now)
	require.NoError(t, err)
	assert.Equal(t, map[string]time.Time{"ci": now.Add(2 * time.Hour)}, overlaps)

	require.NoError(t, s.Update(ctx, func(tx *Tx) error { return tx.DeleteToken(ctx, "ci") }))
	require.NoError(t, s.Update(ctx, func(tx *Tx) error { return tx.PutToken(ctx, Token{Name: "ci", Hash: wire.Hash("namesake")}) }))
	for secret := range ends {
		_, err := s.TokenBySecret(ctx, secret)
		assert.ErrorIs(t, err, ErrNotFound, secret)
	}
}

func TestTheAuditLogPagesAndForgetsWhatIsOld(t *testing.T) {
	s, ctx := open(t), t.Context()
	aged := func(days int) string { return AuditID(time.Now().AddDate(0, 0, -days)) + "X" }
	entries := []AuditEntry{
		{ID: aged(401), Workspace: "a", By: "too old"}, {ID: aged(399), Workspace: "a", By: "old"},
		{Workspace: "b", By: "other"}, {By: "hub"}, {Workspace: "a", By: "new"},
	}
	for i := range entries {
		require.NoError(t, s.Update(ctx, func(tx *Tx) error { return tx.Audit(ctx, &entries[i]) }))
	}
	by := func(workspace, before string, limit int) (names []string) {
		page, err := s.AuditLog(ctx, workspace, before, limit)
		require.NoError(t, err)
		for _, e := range page {
			names = append(names, e.By)
		}
		return names
	}
	assert.Equal(t, []string{"new", "old"}, by("a", "", 10))
	assert.Equal(t, []string{"new", "hub"}, by("", "", 2))
	assert.Equal(t, []string{"other", "old"}, by("", entries[3].ID, 10))
}

func TestPostgresBeingDownIsToldFromOtherErrors(t *testing.T) {
	s, ctx := open(t), t.Context()
	_, err := s.TokenBySecret(ctx, "unknown")
	assert.NotErrorIs(t, err, ErrUnreachable)
	assert.NotErrorIs(t, s.Update(ctx, func(tx *Tx) error { return tx.exec(ctx, `DELETE FROM nowhere`) }), ErrUnreachable)
	assert.NotErrorIs(t, s.Update(ctx, func(*Tx) error { return io.ErrUnexpectedEOF }), ErrUnreachable, "the caller's own error")
	late, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	assert.NotErrorIs(t, s.Ping(late), ErrUnreachable, "the caller's own deadline")

	server.Stop()
	defer func() { require.NoError(t, server.Start(ctx)) }()
	for range 2 { // On a connection that was open, and on a new one.
		_, err = s.TokenBySecret(ctx, "unknown")
		assert.ErrorIs(t, err, ErrUnreachable)
		err = s.Update(ctx, func(*Tx) error { return nil })
		assert.ErrorIs(t, err, ErrUnreachable)
	}
}

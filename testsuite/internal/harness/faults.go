package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// TimesLogged counts a text in the log of all the agent's runs.
func (m *Member) TimesLogged(text string) int {
	m.fleet.t.Helper()
	log, err := os.ReadFile(m.Agent.Log)
	require.NoError(m.fleet.t, err)
	return strings.Count(string(log), text)
}

// Rejoin starts the agent with a token, and waits until this very run has checked in.
func (m *Member) Rejoin(token string) {
	m.fleet.t.Helper()
	before := m.TimesLogged("checked in")
	m.Start("--join", strings.TrimSpace(token))
	m.fleet.Await(m.Name+" checks in", func() bool { return m.TimesLogged("checked in") > before })
}

// AssignAsANewerHub rewrites a bundle's assignment in the store of a hub from
// [NewWithOwnHub], as a later version would have written it. Edit gets the
// spec's JSON, and the hub delivers what it returns, with valid digests.
func (m *Member) AssignAsANewerHub(source, bundle string, edit func(spec string) string) {
	t, f := m.fleet.t, m.fleet
	t.Helper()
	ctx := t.Context()
	key, err := os.ReadFile(filepath.Join(f.Hub.Data, "hub.key"))
	require.NoError(t, err)
	keys, err := seal.Parse(string(key))
	require.NoError(t, err)
	db, err := store.Open(ctx, filepath.Join(f.Hub.Data, "slipway.db"), keys)
	require.NoError(t, err)
	defer db.Close()

	c, err := db.Cluster(ctx, f.Workspace, m.Name)
	require.NoError(t, err)
	assigned, err := db.Assigned(ctx, c.ID, rollout.SourceID{Workspace: f.Workspace, Name: source})
	require.NoError(t, err)
	record := &assigned.Record
	set, err := db.Set(ctx, f.Workspace, record.Set)
	require.NoError(t, err)

	i := slices.IndexFunc(set.Assignments, func(a assignment.Assignment) bool { return a.Bundle == bundle })
	require.GreaterOrEqual(t, i, 0, "%s is not assigned", bundle)
	a := &set.Assignments[i]
	a.Spec = []byte(edit(string(a.Spec)))
	a.Digest = digest.Of(fmt.Appendf(nil, "slipway/assignment/1\n%s\n", a.Release), a.Spec)
	var data []byte
	data, record.Set, err = set.Encode()
	require.NoError(t, err)
	record.Entries[i].Digest = a.Digest
	record.Stamp(0, time.Now())
	// A record at no position is delivered as it is, and none is planned again while no version clears its cluster.
	assigned.Standing.At, assigned.Standing.Urgent = rollout.Position{}, true

	require.NoError(t, db.Update(ctx, func(tx *store.Tx) error {
		if err := tx.PutBlob(ctx, f.Workspace, record.Set, data); err != nil {
			return err
		}
		err := tx.ChangeSource(ctx, assigned.Source, func(src *store.Source) error {
			for i := range src.History.Versions {
				src.History.Versions[i].Waves, src.History.Versions[i].Complete = nil, false
			}
			return nil
		})
		return errors.Join(err, tx.PutAssigned(ctx, assigned))
	}))
}

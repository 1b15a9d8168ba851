package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

type countingPool struct {
	*sql.DB
	queries int
}

func (p *countingPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	p.queries++
	return p.DB.QueryContext(ctx, query, args...)
}

func TestManyClustersAreReadInFewQueries(t *testing.T) {
	f, ctx, src := open(t), t.Context(), rollout.SourceID{Workspace: "default", Name: "shop"}
	var ids []string
	require.NoError(t, f.Update(ctx, func(tx *Tx) error {
		source := Source{ID: src}
		source.Name = src.Name
		err := tx.PutSource(ctx, source)
		for i := range 50 {
			name, generation := fmt.Sprint("c", i), int64(i+1)
			c := Cluster{ID: name, Workspace: src.Workspace, Name: name, CredentialHash: wire.Hash(name)}
			ids = append(ids, name)
			err = errors.Join(err, tx.PutCluster(ctx, c),
				tx.PutAssigned(ctx, rollout.Assigned{ClusterID: name, Source: src, Record: rollout.Record{Generation: generation}}),
				tx.PutReport(ctx, c, wire.Report{Sources: []wire.SourceReport{{Source: src.Name, Generation: generation}}}))
		}
		return err
	}))

	pool := &countingPool{DB: f.readers}
	q := &Queries{db: pool, keys: f.keys, dialect: f.dialect}
	assigned, reported := got(q.AssignedOf(ctx, ids, src)), got(q.ReportsFrom(ctx, ids, src.Name))
	for i, id := range ids {
		assert.EqualValues(t, i+1, assigned[id].Record.Generation)
		assert.EqualValues(t, i+1, reported[id].Body.Generation)
	}
	assert.LessOrEqual(t, pool.queries, 6)
}

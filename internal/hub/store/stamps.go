package store

import (
	"context"
	"errors"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// InputChange is a change of a workspace's clusters, groups or resources.
type InputChange struct {
	Stamp rollout.Stamp `json:"stamp"`
	By    string        `json:"by"`
}

const inputChanges Kind[InputChange] = "input-change"

// LastInputChange is zero until a workspace's inputs have been changed.
func (q *Queries) LastInputChange(ctx context.Context, workspace string) (InputChange, error) {
	last, err := inputChanges.Get(ctx, q, workspace, "last")
	if errors.Is(err, ErrNotFound) {
		return last, nil
	}
	return last, err
}

// NextStamp returns the stamp for inputs that this transaction adds or changes.
func (tx *Tx) NextStamp(ctx context.Context, workspace, by string) (rollout.Stamp, error) {
	last, err := tx.LastInputChange(ctx, workspace)
	if err != nil {
		return 0, err
	}
	next := InputChange{Stamp: last.Stamp + 1, By: by}
	return next.Stamp, inputChanges.Put(ctx, tx, workspace, "last", next)
}

// AddCluster stores a new cluster, stamped so that every source looks at it.
func (tx *Tx) AddCluster(ctx context.Context, c Cluster) error {
	stamp, err := tx.NextStamp(ctx, c.Workspace, c.ChangedBy)
	if err != nil {
		return err
	}
	c.LabelsStamp, c.ValuesStamp = stamp, stamp
	return tx.PutCluster(ctx, c)
}

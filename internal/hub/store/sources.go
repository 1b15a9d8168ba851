package store

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Source is a source, and how far its versions have come.
type Source struct {
	ID rollout.SourceID `json:"-"`
	// PollAt is when it is next polled. Zero means never.
	PollAt time.Time `json:"-"`

	source.Source
	ChangedBy string `json:"changedBy,omitempty"`
	// Editors are the people who have changed what it fetches while it was paused. The next rollout that fetches takes them.
	Editors []string `json:"editors,omitempty"`
	// PausedByHand means that a command paused it, so no file resumes it.
	PausedByHand bool `json:"pausedByHand,omitempty"`
	// Removed hides it. The row stays, so that offline clusters hear of the
	// removal, and rollout numbers are not used twice.
	Removed     bool `json:"removed,omitempty"`
	LastRollout int  `json:"lastRollout"`
	// Unheard means that a rollout was added, steered or ended, and the source's workflow has yet to read so.
	Unheard bool `json:"unheard,omitempty"`

	History rollout.History `json:"history,omitzero"`
	// Reviewed is what the hub last checked for changes to the source's assignments.
	Reviewed Reviewed `json:"reviewed,omitzero"`
	// Heirs are those of the releases that it has dropped.
	Heirs []rollout.Heir `json:"heirs,omitempty"`
	// Promoting is the version that it was last asked to take from its upstream, and NewestPromoted the highest ever.
	Promoting      rollout.Promotion `json:"promoting,omitzero"`
	NewestPromoted int               `json:"newestPromoted,omitempty"`
	// Refetched is when a cluster that was ahead last made the hub fetch it.
	Refetched time.Time `json:"refetched,omitzero"`
	Poll      Poll      `json:"poll,omitzero"`
	Managing  Managing  `json:"managing,omitzero"`
}

// Reviewed is a workspace's inputs and a source's pins at one moment.
type Reviewed struct {
	Stamp      rollout.Stamp `json:"stamp,omitempty"`
	PinChanges int           `json:"pinChanges,omitempty"`
}

// NextPoll returns when a source that was polled now is polled again, or zero for never.
func (s Source) NextPoll(now time.Time) time.Time {
	if !s.Spec.Follow || s.Spec.DisablePolling || s.Spec.Paused || s.Removed {
		return time.Time{}
	}
	return now.Add(s.Spec.Interval())
}

// Poll is the state of following a source.
type Poll struct {
	// Seen is the last commit or chart version that was fetched, or that a rollout was started for.
	Seen         string    `json:"seen,omitempty"`
	Problem      string    `json:"problem,omitempty"`
	ProblemSince time.Time `json:"problemSince,omitzero"`
	// Failures counts the rollouts in a row that could not fetch Seen, and RetryAt is when to try again.
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
	// Unsigned means that Seen lacked a signature. Polls then try it again, and start a rollout only once that has changed.
	Unsigned bool `json:"unsigned,omitempty"`
}

var sources = table[Source]{
	name: "sources", key: "workspace, name", rest: "poll_at, paused, body",
	fields: func(q *Queries, s *Source) []any {
		return []any{
			&s.ID.Workspace, &s.ID.Name, millis{&s.PollAt}, &s.Spec.Paused,
			q.document(s, cellOf("sources.body", &s.ID.Workspace, &s.ID.Name)),
		}
	},
}

// Source returns a source, even a removed one.
func (q *Queries) Source(ctx context.Context, ref rollout.SourceID) (Source, error) {
	src, err := sources.get(ctx, q, `WHERE workspace = $1 AND name = $2`, ref.Workspace, ref.Name)
	if err != nil {
		return src, fmt.Errorf("read the source %s: %w", ref.Name, err)
	}
	return src, nil
}

// Sources returns a workspace's sources in name order, removed ones too.
func (q *Queries) Sources(ctx context.Context, workspace string) ([]Source, error) {
	all, err := sources.list(ctx, q, `WHERE workspace = $1`, workspace)
	return sortedBy(all, func(s Source) string { return s.ID.Name }), err
}

// SourcesDue returns the sources of all workspaces whose poll is due, the longest overdue first.
func (q *Queries) SourcesDue(ctx context.Context, now time.Time, limit int) ([]Source, error) {
	return sources.list(ctx, q, `WHERE poll_at > 0 AND poll_at <= $1 ORDER BY poll_at LIMIT $2`, now.UnixMilli(), limit)
}

// PutSource creates or replaces a source.
func (tx *Tx) PutSource(ctx context.Context, s Source) error {
	tx.require(sourceScope(s.ID))
	return sources.put(ctx, tx, s)
}

// ChangeSource reads a source, lets change alter it, and writes it back.
func (tx *Tx) ChangeSource(ctx context.Context, ref rollout.SourceID, change func(*Source) error) error {
	s, err := tx.Source(ctx, ref)
	if err != nil {
		return err
	}
	if err := change(&s); err != nil {
		return err
	}
	return tx.PutSource(ctx, s)
}

package store

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// Member is one cluster's part in a rollout. Every cluster of a plan has one,
// so a rollout accounts for them all.
type Member struct {
	Place     flow.Place  `json:"-"`
	ClusterID string      `json:"-"`
	Cluster   string      `json:"-"`
	Wave      int         `json:"-"`
	Outcome   api.Outcome `json:"-"`

	// Origin is the revision that it is planned from.
	Origin plan.Origin `json:"origin,omitzero"`
	// Redeliver means that the record is delivered as it is.
	Redeliver bool `json:"redeliver,omitempty"`
	// Undo is set for the members of an undo.
	Undo *Undo `json:"undo,omitempty"`
	// Bundles, if any, are the only ones that a retry or an undo changes.
	Bundles []string `json:"bundles,omitempty"`
	// Seen is the cluster as the plan found it.
	Seen Seen `json:"seen"`
	// Removals are the plan's. No others are carried out.
	Removals []assignment.Release `json:"removals,omitempty"`

	// Before is the record that the rollout replaced, saved in the same
	// transaction: what an undo goes back to. Generation is the new record's.
	Before     *Assigned `json:"before,omitempty"`
	Generation int64     `json:"generation,omitempty"`
	// Causes say why it failed.
	Causes []api.Cause `json:"causes,omitempty"`
}

// Undo is what a cluster goes back to.
type Undo struct {
	To Assigned `json:"to"`
	// Since is the first generation that is taken back.
	Since int64 `json:"since"`
}

// Seen is a cluster's version and generations at one moment.
type Seen struct {
	Version  int64 `json:"version"`
	Recorded int64 `json:"recorded,omitempty"`
	Reported int64 `json:"reported,omitempty"`
	// Origin is the rollout whose revision it was on.
	Origin int `json:"origin,omitempty"`
}

var members = table[Member]{
	name: "members", key: "workspace, source, number, place", rest: "cluster_id, cluster_name, wave, outcome, origin_rollout, body",
	fields: func(q *Queries, m *Member) []any {
		r := &m.Place.Rollout
		return []any{
			&r.Workspace, &r.Name, &r.Number, &m.Place.Position,
			&m.ClusterID, &m.Cluster, &m.Wave, &m.Outcome, &m.Origin.Rollout,
			q.document(m, cellOf("members.body", &r.Workspace, &r.Name, &r.Number, &m.Place.Position)),
		}
	},
}

const ofRollout = `WHERE workspace = $1 AND source = $2 AND number = $3 `

// Member returns one member.
func (q *Queries) Member(ctx context.Context, p flow.Place) (Member, error) {
	return members.get(ctx, q, ofRollout+`AND place = $4`, p.Rollout.Workspace, p.Rollout.Name, p.Rollout.Number, p.Position)
}

// Members returns a rollout's members in order.
func (q *Queries) Members(ctx context.Context, r flow.Rollout) ([]Member, error) {
	return members.list(ctx, q, ofRollout+`ORDER BY place`, r.Workspace, r.Name, r.Number)
}

// MembersThatAre returns the first members of a wave with this outcome.
func (q *Queries) MembersThatAre(ctx context.Context, w flow.WaveOf, outcome api.Outcome, limit int) ([]Member, error) {
	return members.list(ctx, q, ofRollout+`AND wave = $4 AND outcome = $5 ORDER BY place LIMIT $6`,
		w.Rollout.Workspace, w.Rollout.Name, w.Rollout.Number, w.Wave, outcome, limit)
}

// ReadyButTroubled returns a wave's ready members whose clusters have reported trouble with the source since a moment.
func (q *Queries) ReadyButTroubled(ctx context.Context, w flow.WaveOf, since time.Time) ([]Member, error) {
	return members.list(ctx, q, ofRollout+`AND wave = $4 AND outcome = $5
		AND cluster_id IN (SELECT cluster_id FROM reports WHERE workspace = $1 AND source = $2 AND troubled_at > $6) ORDER BY place`,
		w.Rollout.Workspace, w.Rollout.Name, w.Rollout.Number, w.Wave, api.OutcomeReady, since.UnixMilli())
}

// MembersFrom returns the members of any rollout that were planned from this
// one's revision, oldest first: its own, and those of catch-ups and retries.
func (q *Queries) MembersFrom(ctx context.Context, origin flow.Rollout) ([]Member, error) {
	return members.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND origin_rollout = $3 ORDER BY number, place`,
		origin.Workspace, origin.Name, origin.Number)
}

// Outcomes counts a rollout's members by wave and outcome.
func (q *Queries) Outcomes(ctx context.Context, r flow.Rollout) (map[int]map[api.Outcome]int, error) {
	type count struct {
		wave, n int
		outcome api.Outcome
	}
	rows, err := collect(ctx, q, func(c *count) []any { return []any{&c.wave, &c.outcome, &c.n} },
		`SELECT wave, outcome, COUNT(*) FROM members `+ofRollout+`GROUP BY wave, outcome`, r.Workspace, r.Name, r.Number)
	waves := map[int]map[api.Outcome]int{}
	for _, c := range rows {
		if waves[c.wave] == nil {
			waves[c.wave] = map[api.Outcome]int{}
		}
		waves[c.wave][c.outcome] = c.n
	}
	return waves, err
}

// PutMember creates or replaces a member.
func (tx *Tx) PutMember(ctx context.Context, m Member) error { return members.put(ctx, tx, m) }

// SetOutcome changes a member's outcome and nothing else.
func (tx *Tx) SetOutcome(ctx context.Context, p flow.Place, outcome api.Outcome) error {
	return tx.exec(ctx, `UPDATE members SET outcome = $5 `+ofRollout+`AND place = $4`, p.Rollout.Workspace, p.Rollout.Name, p.Rollout.Number, p.Position, outcome)
}

// StopMembers marks the members that are still at work when their rollout ends.
func (tx *Tx) StopMembers(ctx context.Context, r flow.Rollout) error {
	return tx.exec(ctx, `UPDATE members SET outcome = $4 `+ofRollout+`AND outcome = $5`,
		r.Workspace, r.Name, r.Number, api.OutcomeStopped, api.OutcomeRunning)
}

// PutMembers stores a new plan's members.
func (tx *Tx) PutMembers(ctx context.Context, r flow.Rollout, all []Member) error {
	for _, m := range all {
		m.Place.Rollout = r
		if err := tx.PutMember(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

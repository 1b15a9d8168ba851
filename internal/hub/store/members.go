package store

import (
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

var members = table[rollout.Member]{
	name: "members", key: "workspace, source, number, place", rest: "cluster_id, cluster_name, wave, outcome, body",
	fields: func(q *Queries, m *rollout.Member) []any {
		r := &m.ID.Rollout
		return []any{
			&r.Workspace, &r.Name, &r.Number, &m.ID.Index,
			&m.ClusterID, &m.Cluster, &m.Wave, &m.Outcome,
			q.document(m, cellOf("members.body", &r.Workspace, &r.Name, &r.Number, &m.ID.Index)),
		}
	},
}

const ofRollout = `WHERE workspace = $1 AND source = $2 AND number = $3 `

// MembersAt returns some of a rollout's members by their indexes. It fails with ErrNotFound if one is missing.
func (q *Queries) MembersAt(ctx context.Context, r rollout.ID, indexes []int) (map[int]rollout.Member, error) {
	found, err := collectIn(ctx, q, func(m *rollout.Member) []any { return members.fields(q, m) },
		members.selection()+ofRollout+`AND place IN`, "", indexes, r.Workspace, r.Name, r.Number)
	byIndex := make(map[int]rollout.Member, len(found))
	for _, m := range found {
		byIndex[m.ID.Index] = m
	}
	if err == nil && slices.ContainsFunc(indexes, func(i int) bool { _, found := byIndex[i]; return !found }) {
		err = ErrNotFound
	}
	return byIndex, err
}

// Members returns a rollout's members in order.
func (q *Queries) Members(ctx context.Context, r rollout.ID) ([]rollout.Member, error) {
	return members.list(ctx, q, ofRollout+`ORDER BY place`, r.Workspace, r.Name, r.Number)
}

// MembersThatAre returns the first members of a wave with this outcome.
func (q *Queries) MembersThatAre(ctx context.Context, w rollout.WaveID, outcome rollout.Outcome, limit int) ([]rollout.Member, error) {
	return members.list(ctx, q, ofRollout+`AND wave = $4 AND outcome = $5 ORDER BY place LIMIT $6`,
		w.Rollout.Workspace, w.Rollout.Name, w.Rollout.Number, w.Wave, outcome, limit)
}

// SetsInTransit counts, over all rollouts under way, the members at work whose clusters have yet to report their sets.
func (q *Queries) SetsInTransit(ctx context.Context) (int, error) {
	return first(collect(ctx, q, column[int], `SELECT COUNT(*) FROM members m
		JOIN records a ON a.cluster_id = m.cluster_id AND a.source = m.source
		LEFT JOIN reports b ON b.cluster_id = m.cluster_id AND b.source = m.source
		WHERE (m.workspace, m.source, m.number) IN (SELECT workspace, source, number FROM rollouts WHERE ended_at = 0)
		AND m.outcome = $1 AND COALESCE(b.generation, 0) < a.generation`, rollout.OutcomeRunning))
}

// ReadyButTroubled returns a wave's ready members whose clusters have reported trouble with the source since ForgetTrouble.
func (q *Queries) ReadyButTroubled(ctx context.Context, w rollout.WaveID) ([]rollout.Member, error) {
	return members.list(ctx, q, ofRollout+`AND wave = $4 AND outcome = $5
		AND cluster_id IN (SELECT cluster_id FROM reports WHERE workspace = $1 AND source = $2 AND troubled) ORDER BY place`,
		w.Rollout.Workspace, w.Rollout.Name, w.Rollout.Number, w.Wave, rollout.OutcomeReady)
}

// ForgetTrouble clears what a wave's clusters have reported of trouble so far. Its soak
// then sees only what is stored later, whatever the clocks of workers and agents say.
func (tx *Tx) ForgetTrouble(ctx context.Context, w rollout.WaveID) error {
	return tx.exec(ctx, `UPDATE reports SET troubled = FALSE WHERE workspace = $1 AND source = $2 AND troubled
		AND cluster_id IN (SELECT cluster_id FROM members `+ofRollout+`AND wave = $4)`,
		w.Rollout.Workspace, w.Rollout.Name, w.Rollout.Number, w.Wave)
}

// Tallies counts the members of each wave of a planned rollout.
func (q *Queries) Tallies(ctx context.Context, r rollout.Rollout) ([]rollout.Tally, error) {
	type count struct {
		wave, n int
		outcome rollout.Outcome
	}
	rows, err := collect(ctx, q, func(c *count) []any { return []any{&c.wave, &c.outcome, &c.n} },
		`SELECT wave, outcome, COUNT(*) FROM members `+ofRollout+`GROUP BY wave, outcome`, r.ID.Workspace, r.ID.Name, r.ID.Number)
	tallies := make([]rollout.Tally, len(r.Plan.Waves))
	for i := range tallies {
		tallies[i] = rollout.Tally{}
	}
	for _, c := range rows {
		tallies[c.wave][c.outcome] = c.n
	}
	return tallies, err
}

// PutMembers creates or replaces members of a rollout. The releases that failed them become the rollout's to tell of.
func (tx *Tx) PutMembers(ctx context.Context, r rollout.ID, all []rollout.Member) error {
	tx.require(sourceScope(r.SourceID))
	all = slices.Clone(all)
	for i := range all {
		all[i].ID.Rollout = r
		if err := tx.attributeFailures(ctx, all[i]); err != nil {
			return err
		}
	}
	return members.put(ctx, tx, all...)
}

// SetOutcome changes the outcome of a rollout's members, by their indexes, and nothing else.
func (tx *Tx) SetOutcome(ctx context.Context, r rollout.ID, outcome rollout.Outcome, indexes ...int) error {
	rows := make([][]any, len(indexes))
	for i, index := range indexes {
		rows[i] = []any{index}
	}
	return tx.execMany(ctx, many{
		before: `UPDATE members SET outcome = $4 ` + ofRollout + `AND place IN (`, each: `?`, between: `, `, after: `)`,
		shared: []any{r.Workspace, r.Name, r.Number, outcome},
	}, rows)
}

// StopMembers marks the members that are still at work when their rollout ends.
func (tx *Tx) StopMembers(ctx context.Context, r rollout.ID) error {
	return tx.exec(ctx, `UPDATE members SET outcome = $4 `+ofRollout+`AND outcome = $5`,
		r.Workspace, r.Name, r.Number, rollout.OutcomeStopped, rollout.OutcomeRunning)
}

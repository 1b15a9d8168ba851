package store

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/status"
)

// Holding is a cluster's record and report for one source. Either may be zero.
type Holding struct {
	Assigned rollout.Assigned
	Report   Report
}

// Holdings returns those of some clusters, by cluster ID and source.
func (q *Queries) Holdings(ctx context.Context, clusterIDs ...string) (map[string]map[string]Holding, error) {
	assigned, err := records.listIn(ctx, q, `WHERE cluster_id IN`, "", clusterIDs)
	if err != nil {
		return nil, err
	}
	said, err := reports.listIn(ctx, q, `WHERE cluster_id IN`, "", clusterIDs)
	if err != nil {
		return nil, err
	}
	all := make(map[string]map[string]Holding, len(clusterIDs))
	for _, id := range clusterIDs {
		all[id] = map[string]Holding{}
	}
	for _, a := range assigned {
		all[a.ClusterID][a.Source.Name] = Holding{Assigned: a}
	}
	for _, r := range said {
		held := all[r.ClusterID]
		held[r.Source.Name] = Holding{held[r.Source.Name].Assigned, r}
	}
	return all, nil
}

// Glance is what is stored in the clear of a Holding.
type Glance struct {
	Source   string
	Standing rollout.Standing
	Reported rollout.Reported
	// Record and Report are the likenesses of the two.
	Record, Report status.Likeness
	// Writes changes whenever one that has no likeness is written. It means nothing to another process.
	Writes uint64
}

// Glance returns the holding's, without Writes.
func (h Holding) Glance(source string) Glance {
	return Glance{
		Source: source, Standing: h.Assigned.Standing, Reported: h.Report.Summary,
		Record: status.OfRecord(h.Assigned.Record), Report: status.OfReport(h.Report.Body),
	}
}

const likenessColumns = "assignments, looks"

// sealHead is the length of the key's ID and the nonce that begin a sealed value. Each write has a new nonce.
const sealHead = 16

var writeSeed = maphash.MakeSeed()

// Glances returns those of a workspace's clusters, by cluster ID. It decrypts nothing.
func (q *Queries) Glances(ctx context.Context, workspace string) (map[string][]Glance, error) {
	type row struct {
		assigned rollout.Assigned
		report   Report
		likeness status.Likeness
		head     []byte
	}
	read := func(table, columns string, fields func(*row) []any) ([]row, error) {
		return collect(ctx, q, func(r *row) []any { return append(fields(r), &r.likeness.Assignments, &r.likeness.Looks, &r.head) }, fmt.Sprintf(
			`SELECT cluster_id, source, %s, %s, CASE WHEN looks = '' THEN substr(body, 1, %d) END FROM %s WHERE workspace = $1`,
			columns, likenessColumns, sealHead, table), workspace)
	}
	assigned, recordsErr := read("records", standingColumns, func(r *row) []any { return standingFields(q, &r.assigned) })
	said, reportsErr := read("reports", summaryColumns, func(r *row) []any { return summaryFields(q, &r.report) })

	all, blank := make(map[string][]Glance, len(assigned)), Holding{}.Glance("")
	note := func(cluster, source string, head []byte) *Glance {
		i := slices.IndexFunc(all[cluster], func(g Glance) bool { return g.Source == source })
		if i < 0 {
			i, blank.Source = len(all[cluster]), source
			all[cluster] = append(all[cluster], blank)
		}
		all[cluster][i].Writes += maphash.Bytes(writeSeed, head)
		return &all[cluster][i]
	}
	for _, r := range assigned {
		g := note(r.assigned.ClusterID, r.assigned.Source.Name, r.head)
		g.Standing, g.Record = r.assigned.Standing, r.likeness
	}
	for _, r := range said {
		g := note(r.report.ClusterID, r.report.Source.Name, r.head)
		g.Reported, g.Report = r.report.Summary, r.likeness
	}
	return all, cmp.Or(recordsErr, reportsErr)
}

package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store/internal/format1"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// This file is the migration to format 2, which has versions and pins. Package format1 decides what becomes of each row.
// It names its own columns, so that it still runs once a later migration has changed them.

const (
	versionsBefore = `
ALTER TABLE records ADD COLUMN at_revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN at_inputs   BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN pin_changes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN wave        BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN given       BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records RENAME COLUMN pinned TO urgent;
ALTER TABLE reports ADD COLUMN troubled BOOLEAN NOT NULL DEFAULT FALSE;
DROP INDEX members_by_origin;
ALTER TABLE members DROP COLUMN origin_rollout;
CREATE INDEX members_by_cluster ON members (workspace, source, cluster_id, number);`

	versionsAfter = `
DROP INDEX members_by_cluster;
ALTER TABLE records DROP COLUMN origin_rollout;
ALTER TABLE records DROP COLUMN origin_revision;
ALTER TABLE records DROP COLUMN origin_commit;
ALTER TABLE records DROP COLUMN origin_fetched;
ALTER TABLE records DROP COLUMN cluster_version;
ALTER TABLE reports DROP COLUMN troubled_at;`

	// migratedRollouts is how many rollouts one query reads.
	migratedRollouts = 500
)

// migrateToVersions holds one workspace's clusters, one source's rollouts and one cluster's members at a time.
func migrateToVersions(ctx context.Context, tx *Tx) error {
	if _, err := tx.db.ExecContext(ctx, versionsBefore); err != nil {
		return fmt.Errorf("add columns: %w", err)
	}
	ids, err := collect(ctx, &tx.Queries, func(id *rollout.SourceID) []any { return []any{&id.Workspace, &id.Name} },
		`SELECT workspace, name FROM sources ORDER BY workspace, name`)
	if err != nil {
		return err
	}
	m := toVersions{Tx: tx}
	for _, id := range ids {
		if id.Workspace != m.id.Workspace {
			if err := m.enter(ctx, id.Workspace); err != nil {
				return fmt.Errorf("the workspace %s: %w", id.Workspace, err)
			}
		}
		m.id = id
		if err := m.source(ctx); err != nil {
			return fmt.Errorf("the source %s in the workspace %s: %w", id.Name, id.Workspace, err)
		}
	}
	if _, err := tx.db.ExecContext(ctx, versionsAfter); err != nil {
		return fmt.Errorf("drop columns: %w", err)
	}
	return nil
}

// toVersions is the migration's place: a source, with its workspace's clusters and inputs.
type toVersions struct {
	*Tx
	id       rollout.SourceID
	clusters map[string]format1.Cluster
	inputs   digest.Digest
}

// enter reads a workspace, and stores its inputs.
func (m *toVersions) enter(ctx context.Context, workspace string) error {
	groups, err := Groups.List(ctx, &m.Queries, workspace)
	if err != nil {
		return err
	}
	resources, err := Resources.List(ctx, &m.Queries, workspace)
	if err != nil {
		return err
	}
	type row struct {
		Cluster
		Version int64 `json:"version"`
	}
	rows, err := collect(ctx, &m.Queries, func(c *row) []any { return []any{&c.ID, &c.Name, m.document(c, cellOf("clusters.body", &c.ID))} },
		`SELECT id, name, body FROM clusters WHERE workspace = $1`, workspace)
	if err != nil {
		return err
	}

	inputs := rollout.Inputs{Clusters: map[string]rollout.ClusterInputs{}, Resources: map[string]rollout.Resource{}}
	for _, r := range resources {
		inputs.Resources[r.Key()] = r
	}
	m.clusters = map[string]format1.Cluster{}
	for _, c := range rows {
		labels := rollout.Labels{Labels: c.Labels, Annotations: c.Annotations, Groups: target.GroupsOf(c.Labels, groups)}
		inputs.Clusters[c.ID] = rollout.ClusterInputs{Labels: labels, Values: rollout.Values{JSON: c.Values}}
		m.clusters[c.ID] = format1.Cluster{
			Cluster: target.Cluster{Workspace: workspace, Name: c.Name, Labels: c.Labels, Groups: labels.Groups},
			Inputs:  inputs.Clusters[c.ID], Version: c.Version,
		}
	}
	data, err := json.Marshal(inputs)
	if err != nil {
		return fmt.Errorf("encode its inputs: %w", err)
	}
	m.inputs = digest.Of(data)
	return m.PutBlob(ctx, workspace, m.inputs, data)
}

func (m *toVersions) source(ctx context.Context) error {
	type passes = format1.Source
	type row struct {
		Source
		passes
	}
	place := cellOf("sources.body", m.id.Workspace, m.id.Name)
	src, err := first(collect(ctx, &m.Queries, func(s *row) []any { return []any{m.document(s, place)} },
		`SELECT body FROM sources WHERE workspace = $1 AND name = $2`, m.id.Workspace, m.id.Name))
	if err != nil {
		return err
	}
	old, err := m.rollouts(ctx)
	if err != nil {
		return fmt.Errorf("read its rollouts: %w", err)
	}
	conversion := format1.Convert(format1.Input{
		Source: src.passes, Removed: src.Removed, Policy: src.Spec.Rollout, Rollouts: old, Clusters: m.clusters, Inputs: m.inputs,
	})

	concerned, err := collect(ctx, &m.Queries, column[string], `SELECT cluster_id FROM records WHERE workspace = $1 AND source = $2
		UNION SELECT id FROM clusters WHERE id IN (SELECT cluster_id FROM members WHERE workspace = $1 AND source = $2)`, m.id.Workspace, m.id.Name)
	if err != nil {
		return err
	}
	for _, id := range concerned {
		if err := m.cluster(ctx, conversion, id); err != nil {
			return fmt.Errorf("the cluster %s: %w", m.clusters[id].Name, err)
		}
	}
	for _, r := range old {
		if err := m.rollout(ctx, r, conversion.Rollout(r, time.Now())); err != nil {
			return fmt.Errorf("the rollout %s: %w", r.ID, err)
		}
		src.Unheard = src.Unheard || !r.State.Ended()
	}
	src.History, err = conversion.History(func(revision digest.Digest) ([]string, error) { return m.bundles(ctx, revision) })
	if err != nil {
		return err
	}
	return m.exec(ctx, `UPDATE sources SET body = $3 WHERE workspace = $1 AND name = $2`, m.id.Workspace, m.id.Name, m.document(&src.Source, place))
}

func (m *toVersions) rolloutCell(number any) cell {
	return cellOf("rollouts.body", m.id.Workspace, m.id.Name, number)
}

func (m *toVersions) rollouts(ctx context.Context) ([]format1.Rollout, error) {
	var all []format1.Rollout
	fields := func(r *format1.Rollout) []any {
		r.ID.SourceID = m.id
		return []any{&r.ID.Number, &r.Kind, millis{&r.Started}, millis{&r.Ended}, m.document(r, m.rolloutCell(&r.ID.Number))}
	}
	for last := 0; ; {
		page, err := collect(ctx, &m.Queries, fields, `SELECT number, kind, started_at, ended_at, body FROM rollouts
			WHERE workspace = $1 AND source = $2 AND number > $3 AND NOT pruned ORDER BY number LIMIT $4`, m.id.Workspace, m.id.Name, last, migratedRollouts)
		if err != nil || len(page) == 0 {
			return all, err
		}
		for _, r := range page {
			if err := m.count(ctx, &r); err != nil {
				return nil, err
			}
			all, last = append(all, r), r.ID.Number
		}
	}
}

func (m *toVersions) count(ctx context.Context, r *format1.Rollout) error {
	if !r.NeedsCount() {
		return nil
	}
	all, err := collect(ctx, &m.Queries, func(member *rollout.Member) []any { return []any{&member.Wave, &member.Outcome, &member.Cluster} },
		`SELECT wave, outcome, cluster_name FROM members `+ofRollout, m.id.Workspace, m.id.Name, r.ID.Number)
	for _, member := range all {
		r.Count(member)
	}
	return err
}

func (m *toVersions) rollout(ctx context.Context, old format1.Rollout, r rollout.Rollout) error {
	if began := old.SoakBegan(); !began.IsZero() {
		err := m.exec(ctx, `UPDATE reports SET troubled = TRUE WHERE workspace = $1 AND source = $2 AND troubled_at > $3`, m.id.Workspace, m.id.Name, millis{&began})
		if err != nil {
			return err
		}
	}
	if r.State.Ended() && !old.State.Ended() {
		if err := m.StopMembers(ctx, r.ID); err != nil {
			return err
		}
	}
	return m.exec(ctx, `UPDATE rollouts SET ended_at = $4, body = $5 `+ofRollout,
		m.id.Workspace, m.id.Name, r.ID.Number, millis{&r.Ended}, m.document(&r, m.rolloutCell(r.ID.Number)))
}

// cluster converts a cluster's record, if it has one, and its members.
func (m *toVersions) cluster(ctx context.Context, conversion *format1.Conversion, id string) error {
	recordCell := cellOf("records.body", id, m.id.Name)
	old, err := first(collect(ctx, &m.Queries, func(a *format1.Assigned) []any {
		s, o := &a.Standing, &a.Standing.Origin
		return []any{&o.Rollout, &o.Revision, &o.Commit, &o.Fetched, &s.ClusterVersion, &s.Pinned, m.document(&a.Record, recordCell)}
	}, `SELECT origin_rollout, origin_revision, origin_commit, origin_fetched, cluster_version, urgent, body
		FROM records WHERE cluster_id = $1 AND source = $2`, id, m.id.Name))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	oldMembers, err := collect(ctx, &m.Queries, func(member *format1.Member) []any {
		return []any{&member.ID.Rollout.Number, &member.ID.Index, &member.Wave, m.document(member, m.memberCell(&member.ID))}
	}, `SELECT number, place, wave, body FROM members WHERE workspace = $1 AND source = $2 AND cluster_id = $3 ORDER BY number`, m.id.Workspace, m.id.Name, id)
	if err != nil {
		return err
	}

	a, changed := conversion.Cluster(id, old, oldMembers)
	if err := m.replaceBodies(ctx, changed); err != nil {
		return err
	}
	s := a.Standing
	return m.exec(ctx, `UPDATE records SET at_revision = $3, at_inputs = $4, pin_changes = $5, wave = $6, given = $7, body = $8
		WHERE cluster_id = $1 AND source = $2`, id, m.id.Name, s.At.Revision, s.At.Inputs, s.PinChanges, s.Wave, s.Given, m.document(&a.Record, recordCell))
}

func (m *toVersions) memberCell(id *rollout.MemberID) cell {
	return cellOf("members.body", m.id.Workspace, m.id.Name, &id.Rollout.Number, &id.Index)
}

// replaceBodies takes one round trip. Each of its rows is there already, so the blank columns are never stored.
func (m *toVersions) replaceBodies(ctx context.Context, changed []rollout.Member) error {
	if len(changed) == 0 {
		return nil
	}
	rows, args := make([]string, len(changed)), []any{m.id.Workspace, m.id.Name}
	for i, member := range changed {
		rows[i] = fmt.Sprintf("($1, $2, $%d, $%d, $%d, '', '', 0, '')", len(args)+1, len(args)+2, len(args)+3)
		args = append(args, member.ID.Rollout.Number, member.ID.Index, m.document(&member, m.memberCell(&member.ID)))
	}
	return m.exec(ctx, `INSERT INTO members (workspace, source, number, place, body, cluster_id, cluster_name, wave, outcome)
		VALUES `+strings.Join(rows, ", ")+` ON CONFLICT (workspace, source, number, place) DO UPDATE SET body = excluded.body`, args...)
}

// bundles names those of a stored revision.
func (m *toVersions) bundles(ctx context.Context, revision digest.Digest) ([]string, error) {
	read := func(d digest.Digest, into any) error {
		data, err := m.Blob(ctx, m.id.Workspace, d)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, into)
	}
	var root struct {
		Bundles []struct {
			Digest digest.Digest `json:"digest"`
		} `json:"bundles"`
	}
	if err := read(revision, &root); err != nil {
		return nil, err
	}
	names := make([]string, len(root.Bundles))
	for i, part := range root.Bundles {
		var bundle struct {
			Name string `json:"name"`
		}
		if err := read(part.Digest, &bundle); err != nil {
			return nil, err
		}
		names[i] = bundle.Name
	}
	return names, nil
}

package client

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// AddCluster calls api.AddCluster.
func (c *Client) AddCluster(ctx context.Context, cluster api.NewCluster) (api.JoinToken, error) {
	return fetch[api.JoinToken](ctx, c, request{route: api.AddCluster, body: cluster})
}

// Clusters calls api.ListClusters. An empty selector matches all.
func (c *Client) Clusters(ctx context.Context, selector string) ([]api.Cluster, error) {
	return list[api.Cluster](ctx, c, request{route: api.ListClusters, query: url.Values{"selector": {selector}}})
}

// Cluster calls api.GetCluster.
func (c *Client) Cluster(ctx context.Context, cluster string) (api.ClusterDetail, error) {
	return fetch[api.ClusterDetail](ctx, c, request{route: api.GetCluster, path: []any{cluster}})
}

// ClusterToken calls api.ClusterToken.
func (c *Client) ClusterToken(ctx context.Context, cluster string, token api.NewJoinToken) (api.JoinToken, error) {
	return fetch[api.JoinToken](ctx, c, request{route: api.ClusterToken, path: []any{cluster}, body: token})
}

// LabelClusters calls api.LabelCluster, or with no name api.LabelClusters.
func (c *Client) LabelClusters(ctx context.Context, cluster string, relabel api.Relabel) (api.Relabelled, error) {
	return fetch[api.Relabelled](ctx, c, oneOrSome(cluster, api.LabelCluster, api.LabelClusters, relabel))
}

// PauseClusters calls api.PauseCluster, or with no name api.PauseClusters.
func (c *Client) PauseClusters(ctx context.Context, cluster string, pause api.PauseSome) (api.PausedClusters, error) {
	return fetch[api.PausedClusters](ctx, c, oneOrSome(cluster, api.PauseCluster, api.PauseClusters, pause))
}

func oneOrSome(cluster string, one, some api.Route, body any) request {
	if cluster == "" {
		return request{route: some, body: body}
	}
	return request{route: one, path: []any{cluster}, body: body}
}

// RemoveCluster calls api.RemoveCluster.
func (c *Client) RemoveCluster(ctx context.Context, cluster string, remove api.Remove) (api.ClusterRemoved, error) {
	return fetch[api.ClusterRemoved](ctx, c, request{route: api.RemoveCluster, path: []any{cluster}, body: remove})
}

// ApproveClaims calls api.ApproveClaims.
func (c *Client) ApproveClaims(ctx context.Context, admit api.Admit) (api.Admitted, error) {
	return fetch[api.Admitted](ctx, c, request{route: api.ApproveClaims, body: admit})
}

// DenyClaims calls api.DenyClaims.
func (c *Client) DenyClaims(ctx context.Context, cluster string, deny api.Deny) ([]api.Claim, error) {
	return list[api.Claim](ctx, c, request{route: api.DenyClaims, path: []any{cluster}, body: deny})
}

// RevokeAgent calls api.RevokeAgent.
func (c *Client) RevokeAgent(ctx context.Context, cluster string) error {
	return c.send(ctx, request{route: api.RevokeAgent, path: []any{cluster}}, nil)
}

// SetCredential calls api.SetCredential.
func (c *Client) SetCredential(ctx context.Context, secret credential.Credential) error {
	return c.send(ctx, request{route: api.SetCredential, path: []any{secret.Name}, body: secret}, nil)
}

// Credentials calls api.ListCredentials.
func (c *Client) Credentials(ctx context.Context) ([]api.Credential, error) {
	return list[api.Credential](ctx, c, request{route: api.ListCredentials})
}

// RemoveCredential calls api.RemoveCredential.
func (c *Client) RemoveCredential(ctx context.Context, name string) error {
	return c.send(ctx, request{route: api.RemoveCredential, path: []any{name}}, nil)
}

// Upload calls api.UploadFolder.
func (c *Client) Upload(ctx context.Context, archive []byte) (api.Upload, error) {
	ctx, cancel := context.WithTimeout(ctx, request{route: api.UploadFolder}.timeout())
	defer cancel()
	method, path := api.UploadFolder.With(c.workspace)
	var upload api.Upload
	answer, err := c.link.Do(ctx, method, path, archive)
	if err == nil {
		err = json.Unmarshal(answer, &upload)
	}
	if err != nil {
		return upload, c.explain(ctx, err)
	}
	return upload, nil
}

// Deploy calls api.DeploySource.
func (c *Client) Deploy(ctx context.Context, source string, deploy api.Deploy) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.DeploySource, path: []any{source}, body: deploy})
}

// Plan calls api.PlanSource.
func (c *Client) Plan(ctx context.Context, source string, preview api.Preview) (api.Plan, error) {
	return fetch[api.Plan](ctx, c, request{route: api.PlanSource, path: []any{source}, body: preview})
}

// Sources calls api.ListSources.
func (c *Client) Sources(ctx context.Context) ([]api.Source, error) {
	return list[api.Source](ctx, c, request{route: api.ListSources})
}

// Source calls api.GetSource.
func (c *Client) Source(ctx context.Context, source string) (api.SourceDetail, error) {
	return fetch[api.SourceDetail](ctx, c, request{route: api.GetSource, path: []any{source}})
}

// SyncSource calls api.SyncSource.
func (c *Client) SyncSource(ctx context.Context, source string) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.SyncSource, path: []any{source}})
}

// Agree calls api.AgreeSource.
func (c *Client) Agree(ctx context.Context, source string, agree api.Agree) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.AgreeSource, path: []any{source}, body: agree})
}

// PauseSource calls api.PauseSource.
func (c *Client) PauseSource(ctx context.Context, source string, paused bool) error {
	return c.send(ctx, request{route: api.PauseSource, path: []any{source}, body: api.Pause{Paused: paused}}, nil)
}

// RemoveSource calls api.RemoveSource.
func (c *Client) RemoveSource(ctx context.Context, source string, remove api.Remove) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.RemoveSource, path: []any{source}, body: remove})
}

// RollBack calls api.RollBackSource.
func (c *Client) RollBack(ctx context.Context, source string, rollback api.Rollback) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.RollBackSource, path: []any{source}, body: rollback})
}

// Promote calls api.PromoteToSource.
func (c *Client) Promote(ctx context.Context, source string, promote api.Promote) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.PromoteToSource, path: []any{source}, body: promote})
}

// Pin calls api.PinSource.
func (c *Client) Pin(ctx context.Context, source string, pin api.NewPin) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.PinSource, path: []any{source}, body: pin})
}

// Unpin calls api.UnpinSource.
func (c *Client) Unpin(ctx context.Context, source string, unpin api.Unpin) (api.Unpinned, error) {
	return fetch[api.Unpinned](ctx, c, request{route: api.UnpinSource, path: []any{source}, body: unpin})
}

// RolloutFilter narrows a list of rollouts. Zero fields let everything through.
type RolloutFilter struct {
	Source, Cluster string
	Since, Until    time.Time
}

// Rollouts calls api.ListRollouts.
func (c *Client) Rollouts(ctx context.Context, f RolloutFilter, limit int) ([]api.Rollout, error) {
	query := url.Values{"source": {f.Source}, "cluster": {f.Cluster}, "limit": {strconv.Itoa(limit)}}
	for name, at := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !at.IsZero() {
			query.Set(name, at.Format(time.RFC3339Nano))
		}
	}
	return list[api.Rollout](ctx, c, request{route: api.ListRollouts, query: query})
}

// FindRollout calls api.FindRollout. An empty commit means any.
func (c *Client) FindRollout(ctx context.Context, source, commit string) (api.Rollout, error) {
	// To find a commit, the hub may fetch.
	return fetch[api.Rollout](ctx, c, request{route: api.FindRollout, path: []any{source}, query: url.Values{"commit": {commit}}, slow: commit != ""})
}

// Rollout calls api.GetRollout.
func (c *Client) Rollout(ctx context.Context, source string, number int, withClusters bool) (api.Rollout, error) {
	r := request{route: api.GetRollout, path: []any{source, number}}
	if withClusters {
		r.query = url.Values{"clusters": {"all"}}
	}
	return fetch[api.Rollout](ctx, c, r)
}

// Approve calls api.ApproveRollout.
func (c *Client) Approve(ctx context.Context, source string, number int, approve api.Approve) (api.Quorum, error) {
	return fetch[api.Quorum](ctx, c, request{route: api.ApproveRollout, path: []any{source, number}, body: approve})
}

// PauseRollout calls api.PauseRollout.
func (c *Client) PauseRollout(ctx context.Context, source string, number int, paused bool) error {
	return c.send(ctx, request{route: api.PauseRollout, path: []any{source, number}, body: api.Pause{Paused: paused}}, nil)
}

// Abort calls api.AbortRollout.
func (c *Client) Abort(ctx context.Context, source string, number int) error {
	return c.send(ctx, request{route: api.AbortRollout, path: []any{source, number}}, nil)
}

// Retry calls api.RetryRollout.
func (c *Client) Retry(ctx context.Context, source string, number int, scope api.Scope) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.RetryRollout, path: []any{source, number}, body: scope})
}

// Undo calls api.UndoRollout.
func (c *Client) Undo(ctx context.Context, source string, number int, scope api.Scope) (api.Rollout, error) {
	return fetch[api.Rollout](ctx, c, request{route: api.UndoRollout, path: []any{source, number}, body: scope})
}

// Filter narrows a status. Empty fields let everything through.
type Filter struct{ Cluster, Bundle, Source, Selector string }

// Status calls api.GetStatus.
func (c *Client) Status(ctx context.Context, f Filter) (api.Status, error) {
	return fetch[api.Status](ctx, c, request{route: api.GetStatus, query: f.query()})
}

// BriefStatus is Status, and far quicker for a large fleet. Like clusters share the first one's Releases, as api.ClusterStatus.Like says.
func (c *Client) BriefStatus(ctx context.Context, f Filter) (api.Status, error) {
	query := f.query()
	query.Set("alike", "true")
	status, err := fetch[api.Status](ctx, c, request{route: api.GetStatus, query: query})
	releases := map[string][]api.ReleaseStatus{}
	for i, cluster := range status.Clusters {
		if releases[cluster.Name] = cluster.Releases; cluster.Like != "" {
			status.Clusters[i].Releases = releases[cluster.Like]
		}
	}
	return status, err
}

func (f Filter) query() url.Values {
	return url.Values{"cluster": {f.Cluster}, "bundle": {f.Bundle}, "source": {f.Source}, "selector": {f.Selector}}
}

// Apply calls api.ApplyObjects.
func (c *Client) Apply(ctx context.Context, apply api.Apply) (api.Applied, error) {
	return fetch[api.Applied](ctx, c, request{route: api.ApplyObjects, body: apply})
}

// auditPage is the most entries that the hub gives at once.
const auditPage = 1000

// Audit calls api.ListAudit or api.ListHubAudit until it has limit entries. Zero means all.
func (c *Client) Audit(ctx context.Context, wholeHub bool, limit int) ([]api.AuditEntry, error) {
	route, entries, before := api.ListAudit, []api.AuditEntry{}, ""
	if wholeHub {
		route = api.ListHubAudit
	}
	for {
		size := auditPage
		if limit > 0 {
			size = min(size, limit-len(entries))
		}
		page, err := list[api.AuditEntry](ctx, c, request{route: route, query: url.Values{"limit": {strconv.Itoa(size)}, "before": {before}}})
		if entries = append(entries, page...); err != nil || len(page) < size || len(entries) == limit {
			return entries, err
		}
		before = page[len(page)-1].ID
	}
}

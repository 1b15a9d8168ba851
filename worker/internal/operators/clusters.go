package operators

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const defaultJoinTTL = 24 * time.Hour

func (a *API) addCluster(ctx context.Context, r request, in api.NewCluster) (api.JoinToken, error) {
	if err := cmp.Or(checkName("cluster", in.Name), checkLabels(in.Labels)); err != nil {
		return api.JoinToken{}, err
	}
	c := newCluster(r.workspace, in.Name)
	c.Labels, c.ChangedBy = in.Labels, r.by
	token := a.issue(&c, in.TTL)
	return token, a.Store.Update(ctx, func(tx *store.Tx) error {
		switch _, err := tx.Cluster(ctx, c.Workspace, c.Name); {
		case err == nil:
			return conflict("the cluster %s exists already: get a new join token with `slipway cluster token %[1]s`", c.Name)
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
		return tx.AddCluster(ctx, c)
	})
}

func newCluster(workspace, name string) store.Cluster {
	return store.Cluster{ID: transport.NewSecret(), Workspace: workspace, Name: name}
}

// issue gives a cluster a new join token, in place of any other.
func (a *API) issue(c *store.Cluster, ttl duration.Duration) api.JoinToken {
	secret, now := transport.NewSecret(), time.Now()
	c.JoinHash, c.JoinIssued, c.JoinExpires = wire.Hash(secret), now, now.Add(cmp.Or(ttl.Std(), defaultJoinTTL))
	return api.JoinToken{Token: a.joinToken(secret), Expires: c.JoinExpires}
}

// joinToken wraps a secret in what an agent needs to find and trust the hub.
func (a *API) joinToken(secret string) string {
	return wire.JoinToken{Hub: a.Advertise, CA: a.CA.Pin(), Secret: secret}.Encode()
}

func checkLabels(labels map[string]string) error {
	if errs := metav1validation.ValidateLabels(labels, field.NewPath("labels")); len(errs) > 0 {
		return bad("%v", errs[0])
	}
	return nil
}

func (a *API) listClusters(ctx context.Context, r request) ([]api.Cluster, error) {
	clusters, err := matchingClusters(ctx, &a.Store.Queries, r.workspace, nil, r.URL.Query().Get("selector"))
	if err != nil {
		return nil, err
	}
	views, now := make([]api.Cluster, len(clusters)), time.Now()
	for i, c := range clusters {
		if views[i], err = a.clusterView(ctx, c, now); err != nil {
			return nil, err
		}
	}
	return views, nil
}

func (a *API) clusterView(ctx context.Context, c store.Cluster, now time.Time) (api.Cluster, error) {
	claims, err := a.Store.OpenClaims(ctx, c)
	return api.Cluster{
		Name: c.Name, Labels: c.Labels, State: a.Planner.State(c, now), Paused: c.Paused, Leaving: c.Leaving,
		LastSeen: c.LastSeen, AgentVersion: c.Agent.Version, KubernetesVersion: c.Agent.KubernetesVersion, EnrolledWith: c.EnrolledWith,
		Claims: claimViews(c.Name, claims...),
	}, err
}

// changeCluster changes the cluster that a request names, and has it looked at.
func (a *API) changeCluster(ctx context.Context, r request, change func(*store.Tx, *store.Cluster) error) error {
	name := r.PathValue("cluster")
	defer a.Loops.Sweep(r.workspace)
	return a.Store.Update(ctx, func(tx *store.Tx) error {
		c, err := tx.Cluster(ctx, r.workspace, name)
		if err != nil {
			return orMissing(err, "cluster", name, r.workspace)
		}
		if err := change(tx, &c); err != nil {
			return err
		}
		c.ChangedBy = r.by
		return tx.PutCluster(ctx, c)
	})
}

func (a *API) clusterToken(ctx context.Context, r request, in api.NewJoinToken) (token api.JoinToken, err error) {
	err = a.changeCluster(ctx, r, func(tx *store.Tx, c *store.Cluster) error {
		if in.Replace {
			if err := cutOff(ctx, tx, c); err != nil {
				return err
			}
			c.UID = ""
		}
		token = a.issue(c, in.TTL)
		return nil
	})
	return token, err
}

func (a *API) revokeAgent(ctx context.Context, r request) (none, error) {
	return none{}, a.changeCluster(ctx, r, func(tx *store.Tx, c *store.Cluster) error { return cutOff(ctx, tx, c) })
}

// cutOff voids a cluster's credential and join token, and forgets what their holder said.
func cutOff(ctx context.Context, tx *store.Tx, c *store.Cluster) error {
	c.CredentialHash, c.SessionHash, c.JoinHash, c.EnrolledWith = "", "", "", ""
	c.Agent, c.LastSeen, c.JoinIssued = store.Agent{}, time.Time{}, time.Time{}
	return tx.PutReport(ctx, *c, wire.Report{})
}

func (a *API) pauseClusters(ctx context.Context, r request, in api.PauseSome) (out api.PausedClusters, err error) {
	defer a.Loops.Sweep(r.workspace)
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		chosen, err := r.chosen(ctx, &tx.Queries, in.Selector)
		out = api.PausedClusters{Pause: in.Pause, Clusters: clusterNames(chosen)}
		for _, c := range chosen {
			c.Paused, c.PausedByHand, c.ChangedBy = in.Paused, in.Paused, r.by
			if err := tx.PutCluster(ctx, c); err != nil {
				return err
			}
		}
		return err
	})
	return out, err
}

func (a *API) removeCluster(ctx context.Context, r request, in api.Remove) (out api.ClusterRemoved, err error) {
	name := r.PathValue("cluster")
	if in.Uninstall {
		a.Planner.AwaitReports(ctx)
	}
	defer a.Loops.Sweep(r.workspace)
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		c, err := tx.Cluster(ctx, r.workspace, name)
		if err != nil {
			return orMissing(err, "cluster", name, r.workspace)
		}
		records, err := tx.AssignedTo(ctx, c.ID)
		if err != nil {
			return err
		}
		out = api.ClusterRemoved{Releases: releasesOf(records)}
		if out.Leaving = in.Uninstall && len(out.Releases) > 0 && a.Planner.Online(c, time.Now()); !out.Leaving {
			return tx.DeleteCluster(ctx, c.ID)
		}
		if err := planner.MayEmpty(ctx, &tx.Queries, c, records); err != nil {
			return orRefused(err)
		}
		c.Leaving, c.Paused, c.ChangedBy = true, false, r.by
		return errors.Join(tx.ClearBackoff(ctx, c.ID), tx.PutCluster(ctx, c))
	})
	return out, err
}

func releasesOf(records []rollout.Assigned) []api.ReleaseRef {
	var refs []api.ReleaseRef
	for _, a := range records {
		for _, e := range a.Record.Entries {
			refs = append(refs, api.ReleaseRef{Source: a.Source.Name, Bundle: e.Bundle, Release: e.Release})
		}
		for _, r := range a.Record.Retiring {
			refs = append(refs, api.ReleaseRef{Source: a.Source.Name, Bundle: r.Bundle, Release: r.Release})
		}
	}
	return refs
}

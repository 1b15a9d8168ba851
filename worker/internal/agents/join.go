package agents

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// minCredential is the length of transport.NewSecret.
const minCredential = 26

// applicant is a join, and what the hub sees of its sender.
type applicant struct {
	wire.Join
	address string
	now     time.Time
}

// verdict is the answer to a join that is not refused.
type verdict struct {
	// cluster is as it must be stored, if changed is set.
	cluster store.Cluster
	changed bool
	// created means that the cluster is new.
	created bool
	// claim is the code under which the join waits for approval, if it does.
	claim string
}

// entry tells the audit log of a change.
func (v verdict) entry(in applicant) *store.AuditEntry {
	c := v.cluster
	e := &store.AuditEntry{By: cmp.Or(c.EnrolledWith, "(join token)"), Address: in.address, Workspace: c.Workspace, Action: "cluster join", Subject: c.Name, Result: store.AuditDone}
	if v.claim != "" {
		e.By, e.Action, e.Detail = c.Claims[len(c.Claims)-1].TokenName, "cluster claim", "claim "+v.claim
	}
	return e
}

func (a *API) join(w http.ResponseWriter, r *http.Request) error {
	ctx, in := r.Context(), applicant{address: web.Address(r).String(), now: time.Now()}
	if err := web.Decode(r, &in.Join, false); err != nil {
		return err
	}
	if len(in.Credential) < minCredential || in.ClusterUID == "" {
		return web.Refuse(http.StatusBadRequest, "a join needs a random credential and the cluster's UID")
	}
	if err := checkFields(map[string]string{"secret": in.Secret, "credential": in.Credential, "clusterUID": in.ClusterUID, "name": in.Name, "holds": string(in.Holds)}); err != nil {
		return err
	}
	// Tried on a reader first, so that neither a stranger nor a claim that waits holds the store's writer.
	v, err := admit(ctx, &a.store.Queries, in)
	if err == nil && v.changed {
		err = a.store.Update(ctx, func(tx *store.Tx) (err error) {
			if v, err = admit(ctx, &tx.Queries, in); err != nil || !v.changed {
				return err
			}
			put := tx.PutCluster
			if v.created {
				put = tx.AddCluster
			}
			if err := put(ctx, v.cluster); err != nil {
				return err
			}
			return tx.Audit(ctx, v.entry(in))
		})
	}
	c := v.cluster
	who := []zap.Field{zap.String("workspace", c.Workspace), zap.String("cluster", c.Name), zap.String("address", in.address)}
	switch {
	case err != nil && c.ID != "" && transport.StatusOf(err) != 0:
		a.log.Warn("A join was refused", append(who, zap.Error(err))...)
		return err
	case err != nil:
		return err
	case v.claim != "":
		if v.changed {
			a.log.Info("A claim waits for approval", append(who, zap.String("claim", v.claim))...)
		}
		return web.Encode(w, wire.Welcome{Workspace: c.Workspace, Cluster: c.Name, Timing: a.planner.Timing, Claim: v.claim, CA: a.ca.Pin()})
	}
	a.log.Info("A cluster joined", append(who, zap.String("enrolledWith", c.EnrolledWith))...)
	paused, err := a.store.PausedSources(ctx, c.ID)
	if err != nil {
		return err
	}
	return a.welcome(w, store.Caller{Cluster: c, PausedSources: paused[c.ID]}, true)
}

// admit judges a join. With a refusal comes the cluster that it was about, if that is known.
func admit(ctx context.Context, q *store.Queries, in applicant) (verdict, error) {
	v, err := admitByToken(ctx, q, in)
	if err != nil || !v.changed || in.Holds == "" {
		return v, err
	}
	// A token that was given to the wrong cluster would bring it another's releases and secrets.
	known, err := q.ClusterByCredentialHash(ctx, in.Holds)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && known.ID == v.cluster.ID:
		return v, nil
	case err != nil:
		return v, err
	default:
		return v, web.Refuse(http.StatusConflict, "this cluster has joined as %s, in the workspace %s: "+
			"to make it %s instead, run `slipway cluster remove %[1]s` there, and give the agent a new token", known.Name, known.Workspace, v.cluster.Name)
	}
}

func admitByToken(ctx context.Context, q *store.Queries, in applicant) (verdict, error) {
	// An answer was lost, or a claim has been approved. The token no longer matters.
	if c, err := q.ClusterByCredential(ctx, in.Credential); !errors.Is(err, store.ErrNotFound) {
		return verdict{cluster: c}, cmp.Or(err, sameCluster(c, in.ClusterUID))
	}
	c, err := q.ClusterByJoinSecret(ctx, in.Secret)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return enrol(ctx, q, in)
	case err != nil:
	case in.now.After(c.JoinExpires):
		err = web.Refuse(http.StatusUnauthorized, "this join token has expired: get another with `slipway cluster token %s`", c.Name)
	case in.Name != "" && in.Name != c.Name:
		err = web.Refuse(http.StatusBadRequest, "this join token is for the cluster %s, but --name is %q: leave --name out, or use that cluster's token", c.Name, in.Name)
	default:
		err = sameCluster(c, in.ClusterUID)
	}
	if err != nil {
		return verdict{cluster: c}, err
	}
	c.Admit(in.ClusterUID, wire.Hash(in.Credential), in.now)
	c.EnrolledWith = ""
	return verdict{cluster: c, changed: true}, nil
}

func sameCluster(c store.Cluster, uid string) error {
	if c.UID != "" && c.UID != uid {
		return web.Refuse(http.StatusForbidden,
			"the name %s belongs to a different cluster: if that one was rebuilt, get a token with `slipway cluster token %[1]s --replace`", c.Name)
	}
	return nil
}

package agents

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

func (a *API) checkIn(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	caller, err := a.store.Caller(ctx, web.Bearer(r))
	if err != nil {
		return orRevoked(err)
	}
	c, now := caller.Cluster, time.Now()
	var in wire.CheckIn
	if err := web.Decode(r, &in, false); err != nil {
		return err
	}
	if err := checkFields(map[string]string{
		"instance": in.Instance, "agentVersion": in.AgentVersion, "kubernetesVersion": in.KubernetesVersion,
		"reportDigest": string(in.ReportDigest), "ca": string(in.CA),
	}); err != nil {
		return err
	}
	if err := sameCluster(c, in.ClusterUID); err != nil {
		return err
	}
	// A worker that is behind must not talk an agent out of a newer CA.
	if err := a.ca.Recognise(ctx, in.CA); err != nil {
		return err
	}
	agent := store.Agent{Instance: in.Instance, Version: in.AgentVersion, KubernetesVersion: in.KubernetesVersion, ReportDigest: in.ReportDigest, CA: in.CA}
	back := !a.planner.Online(c, now) || agent.Instance != c.Agent.Instance
	switch {
	case in.Report == nil && in.ReportDigest != c.Agent.ReportDigest:
		// It does not count as online until the hub knows what it runs.
		return a.welcome(w, caller, true)
	case agent == c.Agent && !back:
		a.mu.Lock()
		a.seen[c.CredentialHash] = now
		a.mu.Unlock()
		return a.welcome(w, caller, false)
	}

	err = a.store.UpdateCluster(ctx, c.ID, func(tx *store.Tx) error {
		c, err := tx.ClusterByCredential(ctx, web.Bearer(r))
		if err != nil {
			return orRevoked(err)
		}
		if in.Report != nil {
			err = tx.PutReport(ctx, c, *in.Report)
		}
		if err == nil && back {
			err = tx.ClearBackoff(ctx, c.ID)
		}
		if err != nil {
			return err
		}
		c.Agent, c.LastSeen = agent, now
		return tx.NoteCheckIn(ctx, c)
	})
	if err != nil {
		return err
	}
	if back {
		a.sweep(c.Workspace)
	}
	return a.welcome(w, caller, false)
}

func (a *API) welcome(w http.ResponseWriter, c store.Caller, resend bool) error {
	return web.Encode(w, wire.Welcome{
		Workspace: c.Workspace, Cluster: c.Name, Timing: a.planner.Timing, Resend: resend, Paused: c.Paused, PausedSources: c.PausedSources,
		CA: a.ca.Pin(), Renew: time.Since(c.CredentialIssued) > renewAfter,
	})
}

// Run writes the times of quiet check-ins to the store until ctx ends. A fleet
// at rest so costs a few transactions an interval, whatever its size.
func (a *API) Run(ctx context.Context) {
	ticker := time.NewTicker(a.planner.Timing.CheckIn.Std() / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		a.mu.Lock()
		seen := a.seen
		a.seen = map[digest.Digest]time.Time{}
		a.mu.Unlock()
		if len(seen) == 0 {
			continue
		}
		if err := a.store.See(ctx, seen); err != nil && ctx.Err() == nil {
			a.log.Error("Cannot record check-ins", zap.Error(err))
		}
	}
}

package activities

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/hub/check"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const (
	checkAttempts    = 3
	concurrentChecks = 16
)

// runChecks runs a wave's checks for each of its ready clusters, and fails those that do not pass.
func (h *hub) runChecks(ctx context.Context, wave rollout.WaveID) (flow.Progress, error) {
	r, err := h.store.Rollout(ctx, wave.Rollout)
	if err != nil {
		return flow.Progress{}, err
	}
	members, err := h.store.MembersThatAre(ctx, wave, rollout.OutcomeReady, math.MaxInt32)
	if err != nil {
		return flow.Progress{}, err
	}
	clusters, err := h.targets(ctx, wave.Rollout.Workspace)
	if err != nil {
		return flow.Progress{}, err
	}
	credentials, err := store.Credentials.List(ctx, &h.store.Queries, wave.Rollout.Workspace)
	if err != nil {
		return flow.Progress{}, err
	}
	rules, err := h.store.Rules(ctx, wave.Rollout.SourceID)
	if err != nil {
		return flow.Progress{}, err
	}
	credentials = rules.Credentials(credentials)

	var results []rollout.CheckResult
	maxFailed := r.Plan.Waves[wave.Wave].MaxFailed
	for i, c := range r.DeclaredWave(wave.Wave).Checks {
		c.Name = rollout.CheckName(c.Name, i)
		run := func(m rollout.Member) check.Result {
			return h.runCheck(ctx, c, clusters[m.ClusterID], rules, credentials)
		}
		limit := maxFailed
		if !c.PerCluster() {
			once := sync.OnceValue(func() check.Result { return h.runCheck(ctx, c, target.Cluster{}, rules, credentials) })
			run, limit = func(rollout.Member) check.Result { return once() }, len(members)
		}
		results = append(results, checkEach(members, c.Name, limit, run))
		if err := ctx.Err(); err != nil {
			return flow.Progress{}, err
		}
	}
	if err := h.putMembers(ctx, wave.Rollout, members); err != nil {
		return flow.Progress{}, err
	}
	if err := h.noteChecks(ctx, wave, results); err != nil {
		return flow.Progress{}, err
	}
	return h.progress(ctx, r, wave.Wave)
}

// noteChecks keeps the results of a wave's checks in the rollout's record. A retry finds only
// the clusters that passed still ready, so it must not replace the results that failed the others.
func (h *hub) noteChecks(ctx context.Context, wave rollout.WaveID, results []rollout.CheckResult) error {
	return h.store.ChangeRollout(ctx, wave.Rollout, func(r *rollout.Rollout) error {
		if r.Checks == nil {
			r.Checks = map[int][]rollout.CheckResult{}
		}
		if !slices.ContainsFunc(r.Checks[wave.Wave], func(earlier rollout.CheckResult) bool { return earlier.Failed > 0 }) {
			r.Checks[wave.Wave] = results
		}
		return nil
	})
}

// checkEach fails the members that do not pass one check. Once more than limit have,
// it starts on no more: a server that hangs must not hold up a large wave's undo for hours.
func checkEach(members []rollout.Member, name string, limit int, run func(rollout.Member) check.Result) rollout.CheckResult {
	var (
		runs   errgroup.Group
		failed atomic.Int64
	)
	results := make([]*check.Result, len(members))
	runs.SetLimit(concurrentChecks)
	// The first are all started, so that what a small wave shows does not depend on timing.
	for i := 0; i < len(members) && (i < concurrentChecks || failed.Load() <= int64(limit)); i++ {
		m := &members[i]
		runs.Go(func() error {
			result := run(*m)
			if results[i] = &result; !result.Passed {
				cause := rollout.Cause{Failed: true, Reason: wire.ReasonCheckFailed, Message: name + ": " + result.Detail}
				m.Outcome, m.Causes = rollout.OutcomeFailed, append(m.Causes, cause)
				failed.Add(1)
			}
			return nil
		})
	}
	_ = runs.Wait() // None fails.
	return sumUp(results)
}

// sumUp passes over the clusters that were not checked.
func sumUp(results []*check.Result) (sum rollout.CheckResult) {
	for _, result := range results {
		switch {
		case result == nil:
			continue
		case result.Passed:
			sum.Passed++
		default:
			sum.Failed++
		}
		if first := sum.Passed+sum.Failed == 1; first || (!result.Passed && sum.Failed == 1) {
			sum.Detail = result.Detail
		}
	}
	return sum
}

// runCheck tries again a check that could not be made, and then counts it as failed.
func (h *hub) runCheck(ctx context.Context, c check.Check, cluster target.Cluster, rules policy.Rules, credentials credential.Set) check.Result {
	url, err := c.URLFor(cluster)
	if err == nil {
		err = rules.CheckURL(url)
	}
	if err != nil {
		return unmade(err)
	}
	for attempt := 1; ; attempt++ {
		result, err := check.Run(ctx, c, cluster, credentials.Lookup)
		if err == nil {
			return result
		}
		if _, permanent := fetch.Problems(err); permanent || attempt == checkAttempts || sleep(ctx, h.timing.CheckIn.Std()/2) != nil {
			return unmade(err)
		}
	}
}

func unmade(err error) check.Result {
	return check.Result{Detail: "it could not be made: " + err.Error()}
}

// targets returns a workspace's clusters by ID, as templates see them.
func (h *hub) targets(ctx context.Context, workspace string) (map[string]target.Cluster, error) {
	clusters, err := h.store.Clusters(ctx, workspace)
	if err != nil {
		return nil, err
	}
	w, err := h.planner.Workspace(ctx, workspace)
	byID := make(map[string]target.Cluster, len(clusters))
	for _, c := range clusters {
		byID[c.ID] = w.Target(c)
	}
	return byID, err
}

package metrics

import (
	"context"
	"maps"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/status"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// searched is how many of a source's newest rollouts are searched for one that has ended.
const searched = 10

// reading is the fleet at one moment. It is not changed once it is made.
type reading struct {
	clusters map[string]map[api.ClusterState]int
	sources  []sourceReading
	totals   []store.RolloutTotal
	pruned   time.Time
}

type sourceReading struct {
	ref                       rollout.SourceID
	releases                  telemetry.Releases
	rollouts                  map[api.RolloutState]int
	rollingSince              time.Time
	pollFailed, rolloutFailed bool
}

// reader remembers each cluster's releases with what they were worked out from,
// so that at rest it opens no record and no report. It is for one goroutine.
type reader struct {
	store       *store.Store
	planner     *planner.Planner
	known, next map[holder]held
}

type holder struct{ cluster, source string }

type held struct {
	from     basis
	releases telemetry.Releases
}

// basis changes whenever a cluster's releases may have.
type basis struct {
	standing rollout.Standing
	report   digest.Digest
	online   bool
}

func (r *reader) read(ctx context.Context) (*reading, error) {
	out := &reading{clusters: map[string]map[api.ClusterState]int{}}
	workspaces, err := r.store.Workspaces(ctx)
	if err != nil {
		return nil, err
	}
	r.next = make(map[holder]held, len(r.known))
	for _, workspace := range workspaces {
		if err := r.workspace(ctx, workspace, out); err != nil {
			// What was worked out is kept, so that a fleet too large for one reading is read in several.
			maps.Copy(r.known, r.next)
			return nil, err
		}
	}
	r.known = r.next
	if out.totals, err = r.store.RolloutTotals(ctx); err != nil {
		return nil, err
	}
	pruning, err := r.store.Pruning(ctx)
	if err != nil {
		return nil, err
	}
	out.pruned = pruning.Finished
	return out, nil
}

func (r *reader) workspace(ctx context.Context, name string, out *reading) error {
	now := time.Now()
	clusters, err := r.store.Clusters(ctx, name)
	if err != nil {
		return err
	}
	states := map[api.ClusterState]int{api.ClusterOnline: 0, api.ClusterOffline: 0, api.ClusterNotJoined: 0}
	for _, c := range clusters {
		states[r.planner.State(c, now)]++
	}
	out.clusters[name] = states

	sources, err := r.store.Sources(ctx, name)
	if err != nil {
		return err
	}
	for _, src := range sources {
		s := sourceReading{ref: src.ID, pollFailed: src.Poll.Problem != "" && !src.Removed && !src.Spec.Paused}
		if s.releases, err = r.releases(ctx, src, clusters, now); err != nil {
			return err
		}
		if err := r.rollouts(ctx, &s); err != nil {
			return err
		}
		// A removed source's series end once nothing of it is left to remove.
		if !src.Removed || len(s.rollouts) > 0 || s.releases != (telemetry.Releases{}) {
			out.sources = append(out.sources, s)
		}
	}
	return nil
}

// releases counts what `slipway status` lists of the clusters that have a record.
func (r *reader) releases(ctx context.Context, src store.Source, clusters []store.Cluster, now time.Time) (total telemetry.Releases, err error) {
	standings, err := r.store.Standings(ctx, src.ID)
	if err != nil {
		return total, err
	}
	for _, c := range clusters {
		standing, recorded := standings[c.ID]
		if !recorded || (standing.Empty && standing.Urgent && standing.At.Revision == 0) {
			continue
		}
		key, from := holder{c.ID, src.ID.Name}, basis{standing, c.Agent.ReportDigest, r.planner.Online(c, now)}
		h := r.known[key]
		// A removal is struck off with no change to the standing.
		if h.from != from || standing.Retiring {
			if h, err = r.count(ctx, c, src.ID, from); err != nil {
				return total, err
			}
		}
		if r.next[key] = h; c.Paused || src.Spec.Paused {
			h.releases.WaitingSince = time.Time{}
		}
		total.Add(h.releases)
	}
	return total, nil
}

func (r *reader) count(ctx context.Context, c store.Cluster, src rollout.SourceID, from basis) (held, error) {
	assigned, err := r.store.Assigned(ctx, c.ID, src)
	if err != nil {
		return held{}, err
	}
	report, err := r.store.Report(ctx, c.ID, src.Name)
	h := held{from: from}
	var releases []wire.ReleaseStatus
	for _, release := range status.Releases(status.Facts{Assigned: assigned, Report: report.Body, Online: from.online}) {
		releases = append(releases, release.ReleaseStatus)
	}
	h.releases.Count(releases)
	return h, err
}

func (r *reader) rollouts(ctx context.Context, s *sourceReading) error {
	underWay, err := r.store.RolloutsUnderWay(ctx, s.ref)
	if err != nil {
		return err
	}
	s.rollouts = map[api.RolloutState]int{}
	for _, open := range underWay {
		s.rollouts[api.RolloutState(open.State)]++
		s.rollingSince = telemetry.Earlier(s.rollingSince, open.Started)
	}
	latest, err := r.store.LatestRollouts(ctx, s.ref, searched)
	s.rolloutFailed = lastFailed(latest)
	return err
}

// lastFailed looks past an automatic undo, which mends the clusters but not the source.
func lastFailed(newestFirst []rollout.Rollout) bool {
	for _, r := range newestFirst {
		automatic := r.Kind == rollout.KindUndo && r.By == rollout.Automatic
		if r.State.Ended() && r.State != rollout.Superseded && !automatic {
			return r.State == rollout.Failed
		}
	}
	return false
}

package operators

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/base/cache"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/panics"
	"github.com/slipway-cd/slipway/internal/hub/overview"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const (
	// cachedSurveyBytes bounds the surveys that a worker keeps, and clusterBytes estimates a cluster in one.
	cachedSurveyBytes = 64 << 20
	clusterBytes      = 1 << 10
	// A survey serves again for restFactor times as long as it took, up to longestRest.
	// So however many pages are open, a large fleet takes a small share of a core.
	restFactor  = 4
	longestRest = 10 * time.Second
	// A request waits surveyWait for a new survey, and then makes do with one that is no older than oldestSurvey.
	surveyWait   = 150 * time.Millisecond
	oldestSurvey = 30 * time.Second
)

// survey is the status of every cluster of a workspace, condensed.
type survey struct {
	overview.Fleet
	// restsUntil is when another is due.
	restsUntil time.Time
	bytes      int
	// shared is a digest of what all clusters' releases depend on, and known has those by cluster ID.
	shared digest.Digest
	known  map[string]surveyed
}

// surveyed is a cluster's releases, with all else that they depend on.
type surveyed struct {
	basis    basis
	releases overview.Releases
}

type basis struct {
	glances                 uint64
	labels, values          int64
	online, paused, leaving bool
}

// surveyor makes one workspace's surveys, one at a time.
type surveyor struct {
	mu   sync.Mutex
	last survey
	next *pendingSurvey
}

type pendingSurvey struct {
	// done is closed once the other fields are set.
	done   chan struct{}
	survey survey
	err    error
	relay  panics.Relay
}

func (s *surveyor) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last.bytes
}

// fleet returns a survey of a workspace. That of a small one is always new.
func (a *API) fleet(ctx context.Context, workspace string) (overview.Fleet, error) {
	a.surveyorsOnce.Do(func() { a.surveyors = cache.New[string](cachedSurveyBytes, (*surveyor).size) })
	s, _ := a.surveyors.Get(workspace, func() (*surveyor, error) { return &surveyor{}, nil }) // The load cannot fail.
	return s.get(ctx, func(ctx context.Context, last survey) (survey, error) { return a.survey(ctx, workspace, last) })
}

func (s *surveyor) get(ctx context.Context, take func(context.Context, survey) (survey, error)) (overview.Fleet, error) {
	s.mu.Lock()
	last := s.last
	if time.Now().Before(last.restsUntil) {
		s.mu.Unlock()
		return last.Fleet, nil
	}
	if s.next == nil {
		s.next = &pendingSurvey{done: make(chan struct{})}
		// Others may come to wait for it, so this caller's leaving must not end it.
		go s.run(context.WithoutCancel(ctx), s.next, last, take)
	}
	next := s.next
	s.mu.Unlock()

	var makeDo <-chan time.Time
	if time.Since(last.AsOf) < oldestSurvey {
		makeDo = time.After(surveyWait)
	}
	select {
	case <-next.done:
		next.relay.Raise()
		return next.survey.Fleet, next.err
	case <-makeDo:
		return last.Fleet, nil
	case <-ctx.Done():
		return overview.Fleet{}, ctx.Err()
	}
}

func (s *surveyor) run(ctx context.Context, next *pendingSurvey, last survey, take func(context.Context, survey) (survey, error)) {
	ctx, cancel := context.WithTimeout(ctx, api.GetOverview.TimeLimit())
	defer cancel()
	began := time.Now()
	next.err = next.relay.Do(func() (err error) { next.survey, err = take(ctx, last); return err })

	s.mu.Lock()
	defer s.mu.Unlock()
	if took := time.Since(began); took > surveyWait/restFactor {
		next.survey.restsUntil = time.Now().Add(min(restFactor*took, longestRest))
	}
	if next.err == nil {
		s.last = next.survey
	}
	s.next = nil
	close(next.done)
}

// survey opens the records and reports of only those clusters for which something has changed since the last.
func (a *API) survey(ctx context.Context, workspace string, last survey) (survey, error) {
	// What tells of a change is read before what has changed, so a write in between is seen next time.
	glances, err := a.Store.Glances(ctx, workspace)
	if err != nil {
		return survey{}, fmt.Errorf("read what has changed in %s: %w", workspace, err)
	}
	f, err := a.Planner.Fleet(ctx, workspace)
	if err != nil {
		return survey{}, err
	}
	sources, err := a.Store.Sources(ctx, workspace)
	if err != nil {
		return survey{}, fmt.Errorf("read the sources of %s: %w", workspace, err)
	}
	next := survey{Fleet: overview.Fleet{AsOf: f.Now, Clusters: make([]overview.Cluster, len(f.Clusters))}, known: make(map[string]surveyed, len(f.Clusters))}
	if next.shared, err = sharedBasis(f.Workspace, sources); err != nil {
		return survey{}, err
	}

	var changed []store.Cluster
	for _, c := range f.Clusters {
		now := basis{sumOf(glances[c.ID]), int64(c.LabelsStamp), int64(c.ValuesStamp), a.Planner.Online(c, f.Now), c.Paused, c.Leaving}
		known, ok := last.known[c.ID]
		if !ok || known.basis != now || last.shared != next.shared {
			changed = append(changed, c)
		}
		next.known[c.ID] = surveyed{now, known.releases}
	}
	// A survey serves all callers. Each answer leaves out what its caller may not see.
	reader := releaseReader{planner: a.Planner, workspace: f.Workspace, sources: sources, wanted: func(string) bool { return true }, glances: glances}
	condensed, err := condense(ctx, reader, changed)
	if err != nil {
		return survey{}, err
	}
	for i, c := range changed {
		next.known[c.ID] = surveyed{next.known[c.ID].basis, condensed[i]}
	}

	for i, c := range f.Clusters {
		view := &next.Clusters[i]
		if view.Cluster, err = a.clusterView(ctx, c, f.Now); err != nil {
			return survey{}, err
		}
		view.Releases = next.known[c.ID].releases
		next.bytes += clusterBytes + view.Releases.Size()
	}
	return next, nil
}

var glanceSeed = maphash.MakeSeed()

// sumOf changes whenever one of the glances does, whatever their order.
func sumOf(glances []store.Glance) (sum uint64) {
	for _, g := range glances {
		sum += maphash.Comparable(glanceSeed, g)
	}
	return sum
}

// sharedBasis leaves out of each source what changes with every poll.
func sharedBasis(w planner.Workspace, sources []store.Source) (digest.Digest, error) {
	parts := []any{w.Groups}
	for _, src := range sources {
		parts = append(parts, src.Source, src.Removed, src.History, src.Heirs)
	}
	data, err := json.Marshal(parts)
	if err != nil {
		return "", fmt.Errorf("encode the sources of %s: %w", w.Name, err)
	}
	return digest.Of(data), nil
}

// condense works out some clusters' releases.
func condense(ctx context.Context, reader releaseReader, clusters []store.Cluster) ([]overview.Releases, error) {
	policies := map[string]source.Rollout{}
	for _, src := range reader.sources {
		policies[src.Name] = src.Spec.Rollout
	}
	out := make([]overview.Releases, len(clusters))
	err := reader.each(ctx, clusters, func(group []int, releases []api.ReleaseStatus) {
		// Like clusters may still be in different waves.
		byWaves := map[string]overview.Releases{}
		for _, i := range group {
			c := reader.workspace.Target(clusters[i])
			var waves string
			for _, src := range reader.sources {
				waves += waveName(src.Spec.Rollout, c) + "/"
			}
			if _, known := byWaves[waves]; !known {
				byWaves[waves] = overview.Condense(releases, func(name string) string { return waveName(policies[name], c) })
			}
			out[i] = byWaves[waves]
		}
	})
	return out, err
}

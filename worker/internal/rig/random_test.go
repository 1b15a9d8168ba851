package rig

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

var (
	sequences = flag.Uint64("rig.sequences", 150, "how many random sequences to run")
	first     = flag.Uint64("rig.first", 1, "the seed of the first sequence")
	replay    = flag.Uint64("rig.seed", 0, "run only the sequence of this seed, and with -v print all that happens")
	skipped   = flag.String("rig.skip", "", "with -rig.seed, the steps to leave out, such as 2,3,7")
)

func TestMain(m *testing.M) {
	// A sequence makes much garbage and keeps little, so the default would collect all the time.
	debug.SetGCPercent(1000)
	m.Run()
}

func TestRandomSequencesKeepTheRules(t *testing.T) {
	from, count := *first, *sequences
	if *replay != 0 {
		from, count = *replay, 1
	}
	for seed := from; seed < from+count; seed++ {
		runSequence(t, seed)
	}
}

// Each of these seeds takes a path that about one sequence in ten thousand does.
func TestRareSequencesKeepTheRules(t *testing.T) {
	for _, seed := range []uint64{103912, 105911, 106701, 106758, 107389, 107525, 107678, 107725, 107967, 108730, 109050, 109470, 109900, 500014} {
		runSequence(t, seed)
	}
}

func runSequence(t *testing.T, seed uint64) {
	t.Helper()
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		t.Parallel()
		random := rand.New(rand.NewPCG(seed, 0))
		p := drawPolicy(random)
		t.Logf("to replay: go test ./worker/internal/rig -v -run Random -rig.seed=%d\npolicy: %+v", seed, p)
		seeded(t, seed, p, func(r *rig) { (&sequence{rig: r, random: random}).run() })
	})
}

func drawPolicy(random *rand.Rand) policy {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	p := policy{Undo: oneIn(3), Finish: oneIn(5)}
	names := [][]string{nil, {"canary", "prod"}, {"canary", "prod"}, {"canary", "prod"}, {"canary", "stage", "prod"}, {"canary", "stage", "prod"}}[random.IntN(6)]
	p.Partitions = len(names) > 0 && !p.Undo && oneIn(5)
	secondMinute := span{time.Minute, 2 * time.Minute}
	for i, name := range names {
		w := wave{Name: name}
		if !p.Partitions {
			w.Approval, w.Check = i > 0 && oneIn(2) || oneIn(10), oneIn(3)
			if oneIn(4) {
				w.MaxConcurrent = 1
			}
			if oneIn(3) {
				w.Soak = checkIn
			}
			if oneIn(16) {
				w.Closed = secondMinute
			}
		}
		p.Waves = append(p.Waves, w)
	}
	if oneIn(12) {
		p.Freeze = secondMinute
	}
	if oneIn(8) {
		p.Exempt = []string{"db"}
	}
	if oneIn(3) {
		p.MaxRemovals = 1 + random.IntN(3)
	}
	if oneIn(4) {
		p.MaxPercent = 20
	}
	return p
}

// sequence draws what happens to a rig.
type sequence struct {
	*rig
	random *rand.Rand
	// words counts the versions and values that have been made up.
	words int
}

var bundleNames = []string{"cache", "db", "web"}

// begin joins three clusters or more, and deploys to them.
func (s *sequence) begin() {
	s.loseResults = true
	waves := s.history.policy.waves()
	for _, w := range waves {
		s.join(w.Name)
	}
	for len(s.agents) < 3 {
		s.join(pick(s, waves).Name)
	}
	s.Commit(bundles{"web": "v0", "db": pick(s, []string{"v0", "v0", absent}), "cache": pick(s, []string{"v0", absent})})
	_, _ = s.Deploy() // The first cannot be refused.
	if !s.oneIn(8) {
		s.approveUntilDone(time.Second)
	}
}

func (s *sequence) run() {
	s.begin()
	for i := range 10 + s.random.IntN(11) {
		// Each step has numbers of its own, so that leaving one out changes the others little.
		s.random = rand.New(rand.NewPCG(s.seed, uint64(i+1)))
		if skips(i + 1) {
			continue
		}
		s.trace("-- %d", i+1)
		s.act()
		s.Advance(s.pause())
	}

	s.random = rand.New(rand.NewPCG(s.seed, 0))
	s.clearTheWay()
	s.converge()
	if s.oneIn(3) {
		s.Commit(bundles{"web": s.word("v"), "db": s.word("v"), "cache": pick(s, []string{s.word("v"), absent})})
		s.converge()
	}
}

func skips(step int) bool {
	return slices.Contains(strings.Split(*skipped, ","), strconv.Itoa(step))
}

func (s *sequence) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *sequence, among []T) T { return among[s.random.IntN(len(among))] }

func (s *sequence) word(prefix string) string {
	s.words++
	return prefix + strconv.Itoa(s.words)
}

func (s *sequence) names() []string { return slices.Sorted(maps.Keys(s.agents)) }

// pause draws the time between two steps: in the middle of a delivery, between waves, or after most of a rollout.
func (s *sequence) pause() time.Duration {
	longest := pick(s, []time.Duration{300 * time.Millisecond, 2 * time.Second, 2 * time.Second, checkIn, 2 * checkIn, 3 * checkIn})
	return time.Duration(s.random.Int64N(int64(longest)))
}

// act does one thing. Refusals are part of life.
func (s *sequence) act() {
	name := pick(s, s.names())
	c := s.history.clusters[name]
	actions := []struct {
		weight int
		do     func()
	}{
		{14, s.commit},
		{3, func() { s.Commit(nil) }},
		{2, func() { _, _ = s.Deploy() }},
		{2, func() { _, _ = s.Sync() }},
		{4, func() { s.SetValue(name, s.word("a")) }},
		{2, func() { s.SetLabel(name, s.word("l")) }},
		{4, func() { s.SetSecret(s.word("s")) }},
		{1, func() { s.SetUnread(name, s.word("n")) }},
		{2, func() {
			s.Apply(func(spec *source.Spec) { spec.PollingInterval += duration.Duration(time.Millisecond) })
		}},
		{3, func() { s.join(pick(s, s.history.policy.waves()).Name) }},
		{2, func() { s.move(c) }},
		{4, func() { s.Offline(name) }},
		{1, func() { s.sicken(name) }},
		{2, func() { s.FailChecks(name, true) }},
		{1, func() { s.GitDown(true) }},
		{1, func() { s.TemporalDown(true) }},
		{1, func() { s.PauseCluster(name, true) }},
		{1, func() { s.Apply(func(spec *source.Spec) { spec.Paused = true }) }},
		{3, s.Restart},
		{3, s.Prune},
		{10, func() { _, _ = s.Undo(s.rollout().Number, s.scope()) }},
		{6, func() { _, _ = s.Retry(s.rollout().Number, s.scope()) }},
	}
	add := func(weight int, do func()) {
		actions = append(actions, actions[0])
		actions[len(actions)-1].weight, actions[len(actions)-1].do = weight, do
	}
	for _, mend := range s.obstacles() {
		add(8, mend)
	}
	for _, r := range s.history.rollouts[1:] {
		if r.State.Ended() {
			continue
		}
		add(3, func() { _ = s.Abort(r.Number) })
		add(2, func() { _ = s.Pause(r.Number, true) })
		if r.State == api.RolloutAwaitingApproval {
			add(30, func() { _ = s.Approve(r.Number) })
		}
		if len(r.approvals) > 0 {
			add(8, func() { _ = s.ApproveAgain(r.Number) })
		}
	}

	total := 0
	for _, a := range actions {
		total += a.weight
	}
	drawn := s.random.IntN(total)
	for _, a := range actions {
		if drawn -= a.weight; drawn < 0 {
			a.do()
			return
		}
	}
}

// commit changes, breaks, adds, removes or reverts one or two bundles. It never removes web, so a bundle is left.
func (s *sequence) commit() {
	changes := bundles{}
	for range 1 + s.random.IntN(2) {
		bundle := pick(s, bundleNames)
		switch kind := s.random.IntN(10); {
		case kind < 2 && bundle != "web":
			changes[bundle] = absent
		case kind < 4:
			changes[bundle] = pick(s, s.git.commits).bundles[bundle]
		case kind < 6:
			changes[bundle] = s.word("v") + "!" + pick(s, append(s.names(), ""))
		default:
			changes[bundle] = s.word("v")
		}
	}
	s.Commit(changes)
	if s.oneIn(2) {
		s.Advance(checkIn)
	}
}

func (s *sequence) join(ring string) {
	if len(s.agents) == 5 {
		return
	}
	var foreign []string
	if s.oneIn(4) {
		foreign = []string{pick(s, bundleNames)}
	}
	s.Join(fmt.Sprint("k", len(s.agents)+1), ring, foreign...)
}

// move never empties a wave, since the hub refuses to plan one with no cluster.
func (s *sequence) move(c *cluster) {
	for _, name := range s.names() {
		if name != c.name && s.history.clusters[name].ring.now() == c.ring.now() {
			s.Move(c.name, pick(s, s.history.policy.waves()).Name)
			return
		}
	}
}

func (s *sequence) sicken(name string) {
	if s.agents[name].online() {
		s.Sicken(name, true)
	}
}

// rollout draws one to undo or retry, which is most often the newest that went forward.
func (s *sequence) rollout() *rollout {
	for _, r := range slices.Backward(s.history.rollouts[1:]) {
		if r.gated() && !s.oneIn(4) {
			return r
		}
	}
	return pick(s, s.history.rollouts[1:])
}

func (s *sequence) scope() api.Scope {
	clusters, bundles := []string{pick(s, s.names())}, []string{pick(s, bundleNames)}
	return pick(s, []api.Scope{{}, {}, {}, {}, {Clusters: clusters}, {Bundles: bundles}, {Clusters: clusters, Bundles: bundles}, {Failed: true}})
}

// obstacles returns a way to mend each thing that is down, failing or paused.
func (s *sequence) obstacles() (mends []func()) {
	mend := func(broken bool, do func()) {
		if broken {
			mends = append(mends, do)
		}
	}
	mend(s.temporal.isDown(), func() { s.TemporalDown(false) })
	mend(s.git.down, func() { s.GitDown(false) })
	mend(s.spec.Paused, func() { s.Apply(func(spec *source.Spec) { spec.Paused = false }) })
	for _, name := range s.names() {
		a := s.agents[name]
		mend(!a.online(), func() { s.Online(name) })
		mend(a.sick && a.online(), func() { s.Sicken(name, false) })
		mend(s.failing[name], func() { s.FailChecks(name, false) })
		mend(s.history.clusters[name].paused.now(), func() { s.PauseCluster(name, false) })
	}
	for _, r := range s.history.rollouts[1:] {
		mend(r.paused.now() && !r.State.Ended(), func() { _ = s.Pause(r.Number, false) })
	}
	return mends
}

func (s *sequence) clearTheWay() {
	// Twice, since a cluster is healed only once it is online.
	for range 2 {
		for _, mend := range s.obstacles() {
			mend()
		}
	}
}

// approveUntilDone opens every gate until all rollouts have ended.
func (s *sequence) approveUntilDone(every time.Duration) {
	for deadline := time.Now().Add(5 * time.Minute); ; {
		s.Advance(every)
		i := slices.IndexFunc(s.history.rollouts[1:], func(r *rollout) bool { return !r.State.Ended() })
		if i < 0 {
			return
		}
		if time.Now().After(deadline) {
			s.history.broken(ruleConverges, "%s does not end", s.history.rollouts[i+1])
		}
		s.approveAll()
	}
}

// converge leaves the hub alone, with every gate open, until the fleet is as it should be and nothing more starts.
// It may take a while, since the hub waits for windows and backs off from what has failed.
func (s *sequence) converge() {
	for deadline := time.Now().Add(4 * time.Minute); ; {
		s.approveUntilDone(checkIn / 2)
		before := len(s.history.rollouts)
		s.Advance(checkIn + slack)
		unsettled := "the hub keeps starting rollouts"
		if len(s.history.rollouts) == before {
			unsettled = s.history.unsettled()
		}
		if unsettled == "" {
			return
		}
		if time.Now().After(deadline) {
			s.history.broken(ruleConverges, "%s", unsettled)
		}
	}
}

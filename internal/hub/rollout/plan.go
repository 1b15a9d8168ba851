package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Plan is what a rollout does, apart from its members. It is stored.
type Plan struct {
	Waves []Wave `json:"waves"`
	// MaxFailedWaves is how many gates may fail before the rollout stops.
	MaxFailedWaves int `json:"maxFailedWaves,omitempty"`
	// MaxUnavailable, unless it is zero, stops the rollout when so many clusters have failed over all waves.
	MaxUnavailable int `json:"maxUnavailable,omitempty"`
	// Tolerant means that a rollout succeeds with failures that its gates allow.
	// Otherwise they only decide whether it goes on.
	Tolerant      bool `json:"tolerant,omitempty"`
	UndoOnFailure bool `json:"undoOnFailure,omitempty"`

	Changes Changes `json:"changes"`
	// Objection says why the removals need approval.
	Objection string `json:"objection,omitempty"`
	// Slips counts the warnings of ignored input that are new in its revision. They need approval too.
	Slips int `json:"slips,omitempty"`
	// Untested are as Version.Untested. They need approval too.
	Untested []string `json:"untested,omitempty"`
	// LastGate comes after the last wave, and before the removals.
	LastGate Gate `json:"lastGate,omitzero"`
	// Removals lists the first few.
	Removals []Removal `json:"removals,omitempty"`
	// Dropped names every bundle that it removes anywhere.
	Dropped []string `json:"dropped,omitempty"`
}

// Changes counts releases, over all clusters.
type Changes struct {
	Install   int `json:"install"`
	Upgrade   int `json:"upgrade"`
	Remove    int `json:"remove"`
	Unchanged int `json:"unchanged"`
	// Broken counts those that could not be planned, and stay as they are.
	Broken int `json:"broken"`
}

func (c Changes) String() string {
	text := fmt.Sprintf("%d to install, %d to upgrade, %d to remove, %d unchanged", c.Install, c.Upgrade, c.Remove, c.Unchanged)
	if c.Broken > 0 {
		text += fmt.Sprintf(", %d broken", c.Broken)
	}
	return text
}

// Removal is a release that a plan uninstalls.
type Removal struct {
	Cluster string             `json:"cluster"`
	Bundle  string             `json:"bundle"`
	Release assignment.Release `json:"release"`
}

// First returns the index of a wave's first member. Past the last wave, it is the number of members.
func (p Plan) First(wave int) int {
	first := 0
	for _, w := range p.Waves[:wave] {
		first += w.Size
	}
	return first
}

// Clearances returns the waves as a version holds them, none passed yet. Declared are those that it was arranged by, if any.
func (p Plan) Clearances(declared []source.Wave) []Clearance {
	clearances := make([]Clearance, len(p.Waves))
	for i, wave := range p.Waves {
		clearances[i] = Clearance{Name: wave.Name, Selection: wave.Selection}
		if i < len(declared) {
			clearances[i].Asks = declared[i].Asks()
		}
	}
	return clearances
}

// Again returns the plan of going over some clusters of each wave once more, at the same pace and with no gates.
func (p Plan) Again(clusters [][]string, lastWaveFirst bool) Plan {
	var again Plan
	for i, names := range clusters {
		if len(names) == 0 {
			continue
		}
		wave := Ungated(source.RestWave, names)
		if i < len(p.Waves) {
			wave.Name, wave.MaxConcurrent = p.Waves[i].Name, max(1, p.Waves[i].MaxConcurrent)
		}
		again.Waves = append(again.Waves, wave)
	}
	if lastWaveFirst {
		slices.Reverse(again.Waves)
	}
	return again
}

// Doubts says what a person must approve, apart from the waves that always ask. It is empty if there is nothing.
func (p Plan) Doubts() string {
	var doubts []string
	if p.Objection != "" {
		doubts = append(doubts, p.Objection)
	}
	if p.Slips > 0 {
		doubts = append(doubts, Count(p.Slips, "new warning")+" that some input is ignored")
	}
	if len(p.Untested) > 0 {
		doubts = append(doubts, "changing "+strings.Join(p.Untested, ", ")+", which pins keep from all of an earlier wave")
	}
	return strings.Join(doubts, ", and of ")
}

// PlaceGates decides where the rollout waits for a person. A gated rollout asks about
// its removals and warnings before it changes anything. Any other asks last, so that the question holds
// up nothing else. Questions with no work between them are asked together.
func (p *Plan) PlaceGates(traits Traits) {
	doubts := Gate{ID: "removals", What: p.Doubts()}
	if p.Objection == "" {
		doubts.ID = "warnings"
	}
	// open is the gate since which nothing has been done.
	var open *Gate
	switch {
	case doubts.What == "":
	case traits.Gated && len(p.Waves) > 0:
		open = &p.Waves[0].Gate
		*open = doubts
	default:
		p.LastGate = doubts
	}
	for i := range p.Waves {
		wave := &p.Waves[i]
		switch {
		case !wave.Approval:
		case open == nil:
			open = &wave.Gate
			*open = Gate{ID: "wave-" + wave.Name, What: "wave " + wave.Name}
		default:
			open.What += ", and of wave " + wave.Name
		}
		if wave.Size > 0 {
			open = nil
		}
	}
}

// Verdict is the judgement of a wave's gate.
type Verdict struct {
	// Objection says why the gate failed. It is empty if the gate passed.
	Objection string `json:"objection,omitempty"`
	// At is when it was recorded.
	At time.Time `json:"at,omitzero"`
}

// CheckResult is how one of a wave's checks went. It is stored.
type CheckResult struct {
	// Passed and Failed count clusters.
	Passed int `json:"passed"`
	Failed int `json:"failed"`
	// Detail says what was seen on one cluster: one that failed, if any did.
	Detail string `json:"detail,omitempty"`
}

// CheckName returns what people are told of the check at an index in its wave.
func CheckName(given string, i int) string { return cmp.Or(given, fmt.Sprintf("check %d", i+1)) }

// Passed reports whether the gate opens.
func (v Verdict) Passed() bool { return v.Objection == "" }

// Judge judges a wave, given every wave's members as they now stand.
func (p Plan) Judge(wave int, tallies []Tally) Verdict {
	w, t := p.Waves[wave], tallies[wave]
	switch {
	case p.unavailable(tallies):
		return Verdict{Objection: fmt.Sprintf("%s failed in all, and maxUnavailable is %d", Count(Total(tallies)[OutcomeFailed], "cluster"), p.MaxUnavailable)}
	case t[OutcomeFailed] > w.MaxFailed:
		return Verdict{Objection: fmt.Sprintf("%d of %s failed, and maxFailed is %d", t[OutcomeFailed], Count(w.Size, "cluster"), w.MaxFailed)}
	case t[OutcomeReady] < w.MinReady:
		return Verdict{Objection: fmt.Sprintf("%s, and minReady is %d", t, w.MinReady)}
	default:
		return Verdict{}
	}
}

// Exhausted reports whether too many clusters have failed for any more of a wave's to be started on.
func (p Plan) Exhausted(wave int, tallies []Tally) bool {
	return tallies[wave][OutcomeFailed] > p.Waves[wave].MaxFailed || p.unavailable(tallies)
}

func (p Plan) unavailable(tallies []Tally) bool {
	return p.MaxUnavailable > 0 && Total(tallies)[OutcomeFailed] >= p.MaxUnavailable
}

// Halts returns the rollout's end, if it may not go on after the last of these verdicts.
func (p Plan) Halts(verdicts []Verdict, tallies []Tally) (End, bool) {
	failed := 0
	for _, v := range verdicts {
		if !v.Passed() {
			failed++
		}
	}
	last := len(verdicts) - 1
	if failed == 0 || verdicts[last].Passed() || (failed <= p.MaxFailedWaves && !p.unavailable(tallies)) {
		return End{}, false
	}
	end := Failure("wave %s failed its gate: %s", p.Waves[last].Name, verdicts[last].Objection)
	end.Undo = p.UndoOnFailure
	return end, true
}

// Conclude ends a rollout that got past its last wave, given its members after delivery and after removals.
func (p Plan) Conclude(reach Reach, delivered, final Tally) End {
	tolerated := 0
	if p.Tolerant {
		tolerated = delivered[OutcomeFailed]
	}
	nothingShown := delivered[OutcomeReady] == 0
	switch {
	case final[OutcomeFailed] > tolerated, nothingShown && reach >= ReachOnline && final[OutcomeOffline] > 0:
		return Failure("%s", final)
	case nothingShown && reach >= ReachAny && final[OutcomePaused] > 0:
		return Failure("%s: it reached no cluster that is resumed and within its schedule", final)
	default:
		return End{State: Succeeded, Step: final.String()}
	}
}

// Total adds up the waves' tallies.
func Total(tallies []Tally) Tally {
	sum := Tally{}
	for _, t := range tallies {
		sum = sum.Plus(t)
	}
	return sum
}

package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/check"
)

// Approvers says whose approvals open a gate. The zero value lets any one caller who may approve open it.
type Approvers struct {
	// Count is how many different people must approve, up to 20. The default is 1.
	Count int `json:"count,omitempty"`
	// Groups limits the approvers to signed-in members of one of these groups of the provider.
	Groups []string `json:"groups,omitempty"`
	// ExcludeRequester leaves out whoever asked for the rollout.
	ExcludeRequester bool `json:"excludeRequester,omitempty"`
	// SignedIn leaves out tokens and jobs.
	SignedIn bool `json:"signedIn,omitempty"`
}

// AtLeast reports whether all approvals that satisfy a also satisfy least.
func (a Approvers) AtLeast(least Approvers) bool {
	outside := func(group string) bool { return !slices.Contains(least.Groups, group) }
	switch {
	case max(a.Count, 1) < least.Count:
		return false
	case least.ExcludeRequester && !a.ExcludeRequester:
		return false
	case least.SignedIn && !a.SignedIn && len(a.Groups) == 0:
		return false
	default:
		return len(least.Groups) == 0 || (len(a.Groups) > 0 && !slices.ContainsFunc(a.Groups, outside))
	}
}

// Meets is AtLeast for what waves ask, where nil is no approval at all.
func (a *Approvers) Meets(least *Approvers) bool {
	return least == nil || (a != nil && a.AtLeast(*least))
}

// maxApprovers keeps a slip from making a gate that nobody can open.
const maxApprovers = 20

// IsZero reports whether nothing is asked for.
func (a Approvers) IsZero() bool {
	return a.Count == 0 && len(a.Groups) == 0 && !a.ExcludeRequester && !a.SignedIn
}

// String reads like "2 people of the group sre, other than the requester".
func (a Approvers) String() string {
	kind := "person"
	if a.Count > 1 {
		kind = "people"
	}
	switch {
	case len(a.Groups) > 0:
		kind += " of the group " + strings.Join(a.Groups, " or ")
	case a.SignedIn:
		kind = "signed-in " + kind
	}
	text := fmt.Sprintf("%d %s", max(a.Count, 1), kind)
	if a.ExcludeRequester {
		text += ", other than the requester"
	}
	return text
}

func (a Approvers) validate(f *faults, field string) {
	if a.Count < 0 || a.Count > maxApprovers {
		f.add(field+".count", "give a number from 1 to %d", maxApprovers)
	}
	if slices.Contains(a.Groups, "") {
		f.add(field+".groups", "a group's name is empty")
	}
}

// Approver is what counts of someone who approves. It is stored.
type Approver struct {
	// Person is equal for all who may be one person, such as someone who is signed in and the tokens that they have issued.
	Person   string   `json:"person,omitempty"`
	SignedIn bool     `json:"signedIn,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	// Requester means that the same person asked for the rollout.
	Requester bool `json:"requester,omitempty"`
}

// Excludes says why someone's approval does not count, in words that follow their name. It is empty if it does.
func (a Approvers) Excludes(who Approver) string {
	member := slices.ContainsFunc(a.Groups, func(group string) bool { return slices.Contains(who.Groups, group) })
	switch {
	case (a.SignedIn || len(a.Groups) > 0) && !who.SignedIn:
		return "is not a signed-in person"
	case len(a.Groups) > 0 && !member:
		return "is not in the group " + strings.Join(a.Groups, " or ")
	case a.ExcludeRequester && who.Requester:
		return "counts as the requester"
	default:
		return ""
	}
}

// Asks returns whose approval the wave waits for, or nil if it waits for none. Naming its approvers is enough.
func (w Wave) Asks() *Approvers {
	if !w.Approval && w.Approvers.IsZero() {
		return nil
	}
	return &w.Approvers
}

// ExcludesRequester reports whether any wave does.
func (r Rollout) ExcludesRequester() bool {
	return slices.ContainsFunc(r.Waves, func(w Wave) bool { return w.Approvers.ExcludeRequester })
}

// Loosened returns the waves that name their approvers, and whose clusters could get more without those under another policy.
func (r Rollout) Loosened(to Rollout) []Wave {
	var loosened []Wave
	// A cluster is in the first wave that matches it, so an earlier wave could take it away.
	// Higher limits would let an undo or a rollback uninstall without asking.
	same := encoded(r.Removals) == encoded(to.Removals)
	for i, wave := range r.Waves {
		same = same && i < len(to.Waves) && wave.Name == to.Waves[i].Name && encoded(wave.Criteria) == encoded(to.Waves[i].Criteria)
		if !wave.Approvers.IsZero() && (!same || !to.Waves[i].guardsAs(wave)) {
			loosened = append(loosened, wave)
		}
	}
	return loosened
}

// AsksMoreThan reports whether any cluster may need an approval that it did not need under an earlier policy.
func (r Rollout) AsksMoreThan(earlier Rollout) bool {
	same := true
	for i, wave := range r.Waves {
		same = same && i < len(earlier.Waves) && encoded(wave.Criteria) == encoded(earlier.Waves[i].Criteria)
		if wave.Asks() != nil && (!same || !earlier.Waves[i].Asks().Meets(wave.Asks())) {
			return true
		}
	}
	return false
}

// guardsAs reports whether the wave's gate is at least as hard to pass as another's.
func (w Wave) guardsAs(other Wave) bool {
	dropped := func(c check.Check) bool {
		return !slices.ContainsFunc(w.Checks, func(kept check.Check) bool { return encoded(kept) == encoded(c) })
	}
	sameLimits := encoded(w.MaxFailed) == encoded(other.MaxFailed) && encoded(w.MinReady) == encoded(other.MinReady)
	// A wave that no longer names its approvers could be loosened by anyone next.
	return !w.Approvers.IsZero() && w.Approvers.AtLeast(other.Approvers) &&
		w.Soak >= other.Soak && !slices.ContainsFunc(other.Checks, dropped) && sameLimits
}

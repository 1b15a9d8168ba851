package source

import "slices"

// Approvers says whose approvals open a gate. The zero value lets any one caller who may approve open it.
type Approvers struct {
	// Count is how many different people must approve. Zero means one.
	Count int `json:"count,omitempty"`
	// Groups, if any, limits them to the signed-in members of one of these groups.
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

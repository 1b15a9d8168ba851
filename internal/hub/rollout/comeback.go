package rollout

import "slices"

// Comebacks names the bundles to which a position gives again what some rollbacks have taken from a cluster.
func (h History) Comebacks(library Library, c Cluster, record Record, at Position, rollbacks []Anchor) ([]string, error) {
	if at.Revision == 0 {
		return nil, nil
	}
	coming, err := h.Want(library, c, at)
	if err != nil {
		return nil, err
	}
	var bundles []string
	for _, rollback := range rollbacks {
		// An assignment that the release has had shows inputs that were rolled back, and this shows a commit under any inputs.
		asRolledBack := func(string) bool { return false }
		if bad, found := h.rolledBackBy(rollback); found {
			then, err := h.Want(library, c, Position{Revision: bad.Number, Inputs: at.Inputs})
			if err != nil {
				return nil, err
			}
			mended := Differences(then.Bundles, coming.Bundles)
			asRolledBack = func(bundle string) bool { return !slices.Contains(mended, bundle) }
		}
		for _, step := range Compare(record, Intent{Want: coming}).Steps {
			moves := step.Action == Install || step.Action == Upgrade || (step.Action == Remove && !record.Retires(step.Release))
			if moves && rollback.Holds(c.ID, step.Bundle) && (asRolledBack(step.Bundle) || hadBefore(record, coming, step)) {
				bundles = append(bundles, step.Bundle)
			}
		}
	}
	return bundles, nil
}

// hadBefore reports whether a step gives a release one of its last assignments.
func hadBefore(record Record, coming Want, step Step) bool {
	return slices.ContainsFunc(coming.Bundles, func(w Wanted) bool {
		return w.Bundle == step.Bundle && record.Entry(step.Release).Had(w.Assignment.Digest)
	})
}

// rolledBackBy returns the newest revision that a rollback has gone back from.
func (h History) rolledBackBy(rollback Anchor) (Version, bool) {
	for _, v := range slices.Backward(h.Versions) {
		if v.RolledBack && v.Number > rollback.Version && v.Number < rollback.Rollout {
			return v, true
		}
	}
	return Version{}, false
}

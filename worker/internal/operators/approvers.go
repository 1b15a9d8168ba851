package operators

import (
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// approver returns the caller as a gate sees it.
func (r request) approver() source.Approver {
	return source.Approver{Person: r.who.Person, SignedIn: r.who.Kind == access.Person, Groups: r.who.Groups}
}

// mayLoosen keeps a wave that names its approvers from being loosened by someone who could not open its gate alone.
// An admin need only be among the approvers. A token that can make its holder one of them is the way out if nobody is.
func (r request) mayLoosen(src store.Source, to source.Rollout) error {
	if r.who.Root() {
		return nil
	}
	for _, wave := range src.Spec.Rollout.Loosened(to) {
		why := wave.Approvers.Excludes(r.approver())
		alone := wave.Approvers.Count <= 1 && !wave.Approvers.ExcludeRequester
		if why == "" && !alone && !r.is(api.RoleAdmin) {
			why = "could not approve it alone"
		}
		if why != "" {
			return forbidden("this would loosen or remove the gate of wave %s in the source %s, which takes the approval of %s, and %s %s: "+
				"keep that wave, the selectors of the waves before it and the limits on removals as they are, or ask an admin who may approve it",
				wave.Name, src.Name, wave.Approvers, r.who, why)
		}
	}
	return nil
}

package fetch

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// origins lets one fetch go only where the policy allows, and notes where it went.
type origins struct {
	rules policy.Rules
	// only, unless it is nil, has the only places that may be reached.
	only []policy.Origin

	mu   sync.Mutex
	seen map[policy.Origin]bool
}

func newOrigins(rules policy.Rules, first policy.Origin) *origins {
	return &origins{rules: rules, seen: map[policy.Origin]bool{first: true}}
}

// confine leaves only the first origin, and some others. Call it before any fetch.
func (o *origins) confine(others []policy.Origin) { o.only = append(o.list(), others...) }

// admit returns the function that is asked before each fetch of one kind.
func (o *origins) admit(kind policy.OriginKind) func(url string) error {
	return func(url string) error {
		origin := policy.At(kind, url)
		if err := o.rules.CheckOrigin(origin); err != nil {
			return err
		}
		if o.only != nil && (origin.URL == "" || !slices.Contains(o.only, origin)) {
			return problem.Problem{
				Severity: problem.Error, Message: "a planner's plan fetches only from where the source's current commit does",
				Fix: "have a deployer plan this commit",
			}
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.seen[origin] = true
		return nil
	}
}

func (o *origins) list() []policy.Origin {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.SortedFunc(maps.Keys(o.seen), func(a, b policy.Origin) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.URL, b.URL))
	})
}

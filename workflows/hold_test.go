package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestHoldAfter(t *testing.T) {
	seen := wire.Failure{Bundle: "db", Reason: wire.ReasonDeletionHeld, Deletions: "one"}
	other := wire.Failure{Bundle: "db", Reason: wire.ReasonDeletionHeld, Deletions: "two"}
	adoption := wire.Failure{Bundle: "web", Reason: wire.ReasonAdoptionDiffers}
	for name, c := range map[string]struct {
		failed  wire.Failure
		want    []wire.Failure
		failing bool
	}{
		"what was approved is not asked again": {failed: seen, want: []wire.Failure{seen}},
		"another list is":                      {failed: other, want: []wire.Failure{seen, other}},
		"and so is an adoption":                {failed: adoption, want: []wire.Failure{seen, adoption}},
		"a dependent only waits":               {failed: wire.Failure{Bundle: "web", Reason: wire.ReasonDependency}, want: []wire.Failure{seen}},
		"a failure stops the wave":             {failed: wire.Failure{Bundle: "web", Reason: wire.ReasonUnhealthy}, want: []wire.Failure{seen}, failing: true},
	} {
		hold := holdAfter(flow.Hold{Releases: []wire.Failure{seen}}, wire.Result{Failed: []wire.Failure{c.failed}})
		assert.Equal(t, c.want, hold.Releases, name)
		assert.Equal(t, c.failing, flow.Remainder{Asking: []flow.Hold{hold}}.Stopped(), name)
	}
}

func TestMembersThatWereNotStartedKeepTheirApprovals(t *testing.T) {
	before := flow.Batch{Members: []int{0, 1, 2, 3}, Approved: []flow.Hold{{Member: 0}, {Member: 1}, {Member: 2}}}
	after := afterApproval(before, flow.Remainder{Asking: []flow.Hold{{Member: 1, Failing: true}}, Held: []int{2, 3}})
	assert.Equal(t, []int{1, 2, 3}, after.Members)
	assert.Equal(t, []flow.Hold{{Member: 1, Failing: true}, {Member: 2}}, after.Approved)
}

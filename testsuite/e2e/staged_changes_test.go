package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAnApproverSeesWhatTheWaveWouldGet(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	fleet.Join("canary", "ring=canary")
	prod := fleet.Join("prod")
	s := newStaged(t, fleet, "shown")
	one := s.push(serving(s.name, "one"))
	s.deploy(0, canaryFirst)
	s.repo.Commit("Ship a new image", serving(s.name, "two"))
	last := s.repo.Commit("Docs only", readme)

	asked := s.Run(s.args(approvedProduction)...)
	require.Equal(t, 3, asked.Code, asked.String())
	shown := s.Must("rollout", "show", s.name).Stdout
	for _, text := range []string{asked.Stderr, shown} {
		assert.Contains(t, text, "To change in wave production ("+one[:7]+" → "+last[:7]+")")
		assert.Regexp(t, `(?s)`+last[:7]+` +\S.* +Docs only.*Ship a new image`, text)
		assert.Contains(t, text, "image app:one → app:two")
		assert.NotContains(t, text, "wave canary (")
	}
	assert.NotContains(t, shown, "+  message: two")
	assert.Contains(t, s.Must("rollout", "show", s.name, "--diff").Stdout, "+  message: two")
	assert.Equal(t, "one", prod.Message(s.name))
}

package rig

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Carrying asks what `rollout watch --commit` asks.
func (r *rig) Carrying(commit string) (found api.Rollout, err error) {
	err = r.call(api.FindRollout, "?commit="+commit, nil, &found, sourceName)
	return found, err
}

func TestAWatchIsToldThatItsCommitWasUndone(t *testing.T) {
	for name, proceed := range map[string]func(*rig){
		"at its gate":   (*rig).Settle,
		"after its end": (*rig).Finish,
		"after a sync that changed nothing": func(r *rig) {
			r.Finish()
			r.must(r.Sync())
			r.Settle()
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, canaryThenProd, func(r *rig) {
				r.Start(bundles{"web": "v1"})
				commit := r.Commit(bundles{"web": "v2"})
				proceed(r)
				r.must(r.Undo(2, api.Scope{}))
				r.Settle()
				readme := r.Commit(nil)
				r.Settle()
				for _, watched := range []string{commit, readme} {
					_, err := r.Carrying(watched)
					require.Equal(r.t, http.StatusConflict, transport.StatusOf(err))
					require.ErrorContains(r.t, err, "was undone by")
				}

				retry := r.must(r.Retry(2, api.Scope{}))
				r.Settle()
				found, err := r.Carrying(commit)
				require.NoError(r.t, err)
				require.Equal(r.t, retry, found.Number)
			})
		})
	}
}

func TestAWatchIsNotAnsweredByASourceThatWasRemoved(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		commit := r.Rollout(1).Commit
		r.must(r.RemoveSource(true))
		r.Settle()
		r.Apply(func(spec *source.Spec) { spec.Paused = true })
		_, err := r.Carrying(commit)
		require.True(r.t, missing(err), err)
	})
}

func TestTheRevertOfAnUndoneCommitIsInPlace(t *testing.T) {
	p := canaryThenProd
	p.Undo = true
	scenario(t, p, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.FailChecks("canary", true)
		r.Commit(bundles{"web": "v2"})
		r.Settle()
		revert := r.Commit(bundles{"web": "v1"})
		r.Settle()
		found, err := r.Carrying(revert)
		require.NoError(r.t, err)
		require.Equal(r.t, 1, found.Number)

		sync := r.must(r.Sync())
		r.Settle()
		r.Expect(sync, api.RolloutSucceeded, "nothing to change")
	})
}

package assignment_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

func TestAMouldMakesWhatNewDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		release := assignment.Release{Namespace: "apps", Name: "web"}
		spec := assignment.Spec{
			Content: digest.Of([]byte(rapid.String().Draw(t, "content"))),
			Secrets: rapid.SliceOf(rapid.String()).Draw(t, "secrets"), Helm: rapid.Make[assignment.Helm]().Draw(t, "helm"),
		}
		if values := rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "values"); len(values) > 0 {
			spec.Values, _ = json.Marshal(values) // Strings always encode.
		}
		want, err := assignment.New("web", release, spec)
		require.NoError(t, err)
		mould, err := assignment.NewMould("web", release, spec)
		require.NoError(t, err)
		require.Equal(t, want, mould.With(spec.Values))
	})
}

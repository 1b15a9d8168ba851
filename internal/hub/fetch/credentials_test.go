package fetch

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestACredentialGoesOnlyWhereItWasMeantTo(t *testing.T) {
	const repo = "https://git.example/team/app"
	all := credential.Set{{Name: "imported"}, {Name: "other-team", URL: "https://git.example/other", Token: "t"}}
	for _, tc := range []struct {
		name      string
		spec      source.Spec
		more      credential.Set
		url, want string
	}{
		{name: "by prefix", url: "https://git.example/other/lib", want: "other-team"},
		{name: "one with no prefix is not guessed at", url: repo},
		{name: "named for the repository", spec: source.Spec{ClientSecretName: "imported"}, url: repo, want: "imported"},
		{name: "and its host's submodules", spec: source.Spec{ClientSecretName: "imported"}, url: "https://git.example/team/lib", want: "imported"},
		{name: "but no other host", spec: source.Spec{ClientSecretName: "imported"}, url: "https://elsewhere.example/lib"},
		{name: "nor without TLS", spec: source.Spec{ClientSecretName: "imported"}, url: "http://git.example/team/lib"},
		{name: "naming one does not widen its prefix", spec: source.Spec{ClientSecretName: "other-team"}, url: repo},
		{name: "Fleet's default", more: credential.Set{{Name: "gitcredential"}}, url: repo, want: "gitcredential"},
		{name: "yields to a prefix", more: credential.Set{{Name: "gitcredential"}, {Name: "ours", URL: repo, Token: "t"}}, url: repo, want: "ours"},
		{name: "a Helm secret needs its pattern", spec: source.Spec{HelmSecretName: "imported"}, url: "https://charts.example/a"},
		{name: "which it matches", spec: source.Spec{HelmSecretName: "imported", HelmRepoURLRegex: `https://charts\.example/`}, url: "https://charts.example/a", want: "imported"},
		{name: "from the start", spec: source.Spec{HelmSecretName: "imported", HelmRepoURLRegex: `x|https://charts\.example/`}, url: "https://evil.example/?https://charts.example/"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.spec.Repo = repo
			lookup, _, err := lookupFor(tc.spec, append(tc.more, all...))
			require.NoError(t, err)
			assert.Equal(t, tc.want, lookup.For(t.Context(), tc.url).Name)
		})
	}

	_, _, err := lookupFor(source.Spec{ClientSecretName: "typo"}, all)
	assert.ErrorContains(t, err, `clientSecretName: the workspace has no credential "typo"`)
}

func TestOnlyProblemsArePermanent(t *testing.T) {
	first, second := problem.Problem{Message: "first"}, problem.Problem{Message: "second"}
	problems, permanent := Problems(errors.Join(first, fmt.Errorf("wrapped: %w", second)))
	assert.True(t, permanent)
	assert.Equal(t, []problem.Problem{first, second}, problems)

	problems, permanent = Problems(errors.New("connection refused"))
	assert.False(t, permanent)
	assert.Equal(t, []problem.Problem{{Severity: problem.Error, Message: "connection refused"}}, problems)
}

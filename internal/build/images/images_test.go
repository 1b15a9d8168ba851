package images_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/images"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

func start(t *testing.T) (*remotes.Registry, credential.Lookup) {
	t.Helper()
	registry := remotes.StartRegistry(remotes.Options{TLS: true, Username: "ci", Password: "hunter2"})
	t.Cleanup(registry.Close)
	return registry, credential.Set{registry.Credential()}.Lookup
}

func TestResolve(t *testing.T) {
	registry, creds := start(t)
	pushed := map[string]string{}
	for _, tag := range []string{"1.9.0", "v1.10.0", "1.11.0-rc.1", "1.12", "2.0.0", "20260101", "stable"} {
		pushed[tag] = registry.PushImage("web", tag)
	}
	for _, tc := range []struct{ repository, semver, tag, want, fault string }{
		{repository: "web", semver: "^1", want: "v1.10.0"},
		{repository: "web", semver: "*", want: "2.0.0"},
		{repository: "web", semver: "^1.0.0-0", want: "1.11.0-rc.1"},
		{repository: "web", tag: "stable", want: "stable"},
		{repository: "web", semver: "^3", fault: "the newest are 2.0.0, 1.11.0-rc.1, v1.10.0, 1.9.0"},
		{repository: "web", tag: "gone", fault: "the registry has no tag gone"},
		{repository: "wbe", semver: "*", fault: "the registry has no such repository"},
	} {
		got, err := images.Resolve(t.Context(), []source.Image{{Name: "web", Repository: registry.Repository(tc.repository), Semver: tc.semver, Tag: tc.tag}}, creds)
		if tc.fault != "" {
			assert.ErrorContains(t, err, tc.fault)
			assert.NotEmpty(t, problem.All(err), "a retry would not mend it")
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, pushed[tc.want], got[0].Ref())
	}
}

func TestARateLimitHoldsUpEveryRequestOfThatLogin(t *testing.T) {
	for _, retryAfter := range []string{"60", ""} {
		registry, creds := start(t)
		resolve := func(name string, creds credential.Lookup) error {
			registry.PushImage(name, "1")
			_, err := images.Resolve(t.Context(), []source.Image{{Name: name, Repository: registry.Repository(name), Tag: "1"}}, creds)
			return err
		}
		registry.SetLimited(true, retryAfter)
		err := resolve("web", creds)
		require.ErrorContains(t, err, "429")
		assert.Empty(t, problem.All(err), "it may pass")

		registry.SetLimited(false, "")
		asked := len(registry.Requests())
		require.ErrorContains(t, resolve("db", creds), "limits its rate")
		assert.Len(t, registry.Requests(), asked)

		another := registry.Credential()
		another.Name = "another"
		require.NoError(t, resolve("db", credential.Set{another}.Lookup))
	}
}

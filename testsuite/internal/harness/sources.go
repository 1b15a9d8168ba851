package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// Documents writes YAML documents to a new file, and returns its path.
func (f *Fleet) Documents(documents ...string) string {
	f.t.Helper()
	return filepath.Join(f.Folder(remotes.Files{"objects.yaml": strings.Join(documents, "\n---\n")}), "objects.yaml")
}

// StoreCredential gives `slipway credential set` what one of the remotes asks for.
func (f *Fleet) StoreCredential(name string, c credential.Credential) {
	f.t.Helper()
	args := []string{"credential", "set", name}
	for flag, value := range map[string]string{"--url": c.URL, "--username": c.Username} {
		if value != "" {
			args = append(args, flag, value)
		}
	}
	for flag, secret := range map[string]string{
		"--password-file": c.Password, "--ssh-key-file": c.SSHKey, "--known-hosts-file": c.KnownHosts,
		"--ca-bundle-file": c.CABundle, "--age-keys-file": c.AgeKeys, "--webhook-secret-file": c.Webhook.Any,
	} {
		if secret != "" {
			args = append(args, flag, f.Documents(secret))
		}
	}
	if c.PlainHTTP {
		args = append(args, "--plain-http")
	}
	f.Must(args...)
}

// ListedSource returns a source's entry in `slipway source list`.
func (f *Fleet) ListedSource(name string) api.Source {
	f.t.Helper()
	sources := JSON[[]api.Source](f, "source", "list")
	i := slices.IndexFunc(sources, func(s api.Source) bool { return s.Name == name })
	require.GreaterOrEqual(f.t, i, 0, "no source %s among %+v", name, sources)
	return sources[i]
}

// Reported returns what `slipway status` says of a bundle on the cluster. It is zero if that says nothing.
func (m *Member) Reported(bundle string) api.ReleaseStatus {
	m.fleet.t.Helper()
	for _, c := range JSON[api.Status](m.fleet, "status", m.Name).Clusters {
		for _, release := range c.Releases {
			if release.Bundle == bundle {
				return release
			}
		}
	}
	return api.ReleaseStatus{}
}

// AwaitReported waits until a bundle has the state and, unless that is empty, the reason.
func (m *Member) AwaitReported(bundle string, state wire.State, reason wire.Reason) api.ReleaseStatus {
	m.fleet.t.Helper()
	var last api.ReleaseStatus
	reached := false
	defer func() {
		if !reached {
			m.fleet.t.Logf("the last status of %s: %+v", bundle, last)
		}
	}()
	m.fleet.Await(fmt.Sprintf("%s on %s is %s %s", bundle, m.Name, state, reason), func() bool {
		last = m.Reported(bundle)
		reached = last.State == state && (reason == "" || last.Reason == reason)
		return reached
	})
	return last
}

// AwaitAppMessage waits until the ConfigMap of an [App] holds the message.
func (m *Member) AwaitAppMessage(app, message string) {
	m.fleet.t.Helper()
	m.fleet.Await(fmt.Sprintf("%s on %s says %q", app, m.Name, message), func() bool { return m.Message(app) == message })
}

package signature_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/internal/testkit/signing"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"

func TestEveryWayToAChartIsCovered(t *testing.T) {
	t.Parallel()
	gitKey, cosignKey := signing.NewSSHKey(t, "release", "ed25519"), signing.NewCosignKey(t, "ci", nil)
	templates := remotes.Files{"templates/web.yaml": configMap}

	registry := startRegistry(t)
	signed, unsigned := registry.Push("charts/signed", "1.0.0", templates), registry.Push("charts/unsigned", "1.0.0", templates)
	needy := registry.Push("charts/needy", "1.0.0", remotes.Files{"Chart.yaml": chartWith("needy", "unsigned", registry.Credential().URL+"/charts")})
	cosignKey.Sign(signing.Bundle, registry.Repository("charts/signed")+"@"+registry.Digest("charts/signed", "1.0.0"))
	cosignKey.Sign(signing.SigTag, registry.Repository("charts/needy")+"@"+registry.Digest("charts/needy", "1.0.0"))

	repository := remotes.StartChartRepo(remotes.Options{})
	t.Cleanup(repository.Close)
	archive, manifest := repository.Add("plain", "1.0.0", templates), repository.Put("web.yaml", []byte(configMap))
	repository.List("signed", "1.0.0", signed+":1.0.0")
	repository.List("unsigned", "1.0.0", unsigned+":1.0.0")

	inGit := signing.NewRepo(t)
	inGit.Commit(gitKey, "Signed", remotes.Files{"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "templates/web.yaml": configMap})
	inGit.Git("branch", "signed")
	inGit.Commit(nil, "Unsigned", nil)

	helm := func(format string, args ...any) remotes.Files {
		return remotes.Files{"web/fleet.yaml": "helm: {" + fmt.Sprintf(format, args...) + "}\n"}
	}
	const notSigned, download = "is not signed as a policy requires", "is a download, which cannot be verified"
	gitOnly, chartsOnly := gitRule("", gitKey), policy.Signatures{Charts: cosigners(cosignKey)}
	both := policy.Signatures{Git: gitOnly.Git, Charts: chartsOnly.Charts}
	tests := []struct {
		name  string
		files remotes.Files
		// These are the refusals under each of the three rules.
		gitOnly, chartsOnly, both string
	}{
		{"a chart of the repository", remotes.Files{"web/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "web/templates/web.yaml": configMap}, "", "", ""},
		{"a signed chart", helm("repo: %q", signed), "", "", ""},
		{"an unsigned chart", helm("repo: %q", unsigned), "", notSigned, notSigned},
		{"a signed dependency", remotes.Files{"web/Chart.yaml": chartWith("web", "signed", registry.Credential().URL+"/charts")}, "", "", ""},
		{"an unsigned dependency of a signed chart", helm("repo: %q", needy), "", notSigned, notSigned},
		{"a dependency in a repository", remotes.Files{"web/Chart.yaml": chartWith("web", "plain", repository.URL)}, "", download, download},
		{"a chart in a repository", helm("repo: %q, chart: plain", repository.URL), "", download, download},
		{"an index that leads to a signed chart", helm("repo: %q, chart: signed", repository.URL), "", "", ""},
		{"an index that leads to an unsigned chart", helm("repo: %q, chart: unsigned", repository.URL), "", notSigned, notSigned},
		{"an archive", helm("chart: %q", archive+"?token=hunter2"), "", download, download},
		{"a kustomization's URL", remotes.Files{"web/kustomization.yaml": fmt.Sprintf("resources: [%q]\n", manifest+"?token=hunter2")}, "", download, download},
		{"a signed chart in Git", helm("chart: %q", "git::"+inGit.URL+"?ref=signed"), "", "has no keys for", ""},
		{"an unsigned chart in Git", helm("chart: %q", "git::"+inGit.URL), notSigned, "has no keys for", notSigned},
		{"a customization's chart", remotes.Files{"web/fleet.yaml": fmt.Sprintf(
			"helm: {repo: %q}\ntargetCustomizations:\n- {name: edge, clusterName: edge, helm: {repo: %q}}\n", signed, unsigned)}, "", notSigned, notSigned},
	}
	// The caches are shared, and each case fills them before any rule is set.
	cache, indexes := git.NewCache(t.TempDir()), charts.NewIndexes()
	t.Cleanup(cache.Close)
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			repo := signing.NewRepo(t)
			test.files["other/web.yaml"], test.files["other/fleet.yaml"] = configMap, "{}"
			test.files["web/fleet.yaml"] = cmp.Or(test.files["web/fleet.yaml"], "{}")
			repo.Commit(gitKey, "Signed", test.files)
			build := func(rules ...policy.Signatures) (*revision.Revision, error) {
				verifier := newVerifier(t, time.Now(), rules...)
				checkout, err := cache.Fetch(t.Context(), git.Request{URL: repo.URL, Verify: verifier.Commits(signature.Commit)})
				require.NoError(t, err)
				defer checkout.Close()
				resolver := indexes.Resolver(cache, "", credential.Set{registry.Credential()}.Lookup)
				resolver.Verifier = verifier
				return revision.Build(t.Context(), checkout.FS, source.Source{Name: "shop"}, revision.Env{Charts: resolver, Verifier: verifier})
			}
			unchecked, err := build()
			require.NoError(t, err)
			require.Empty(t, unchecked.Problems())
			require.Empty(t, unchecked.Signatures)

			for want, rule := range map[*string]policy.Signatures{&test.gitOnly: gitOnly, &test.chartsOnly: chartsOnly, &test.both: both} {
				checked, err := build(rule)
				if *want != "" {
					require.ErrorContains(t, err, *want)
					require.NotContains(t, err.Error(), "hunter2")
					continue
				}
				require.NoError(t, err)
				assert.Equal(t, unchecked.Fingerprint(), checked.Fingerprint(), "a signature changes no assignment")
				record := reloaded(t, checked).Signatures
				assert.NotContains(t, fmt.Sprintf("%#v", record), "hunter2")
				require.NoError(t, signature.Judge(record, []policy.Signatures{rule}, time.Now()))
				if test.both != "" {
					require.ErrorContains(t, signature.Judge(record, []policy.Signatures{both}, time.Now()), test.both, "under a stricter policy")
				}
			}
		})
	}
}

func chartWith(name, dependency, repository string) string {
	return fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.0.0\ndependencies:\n- {name: %s, version: 1.0.0, repository: %q}\n", name, dependency, repository)
}

func reloaded(t *testing.T, r *revision.Revision) *revision.Revision {
	blobs := map[digest.Digest][]byte{}
	root, err := r.Pack(func(d digest.Digest, data []byte) error {
		blobs[d] = data
		return nil
	})
	require.NoError(t, err)
	loaded, err := revision.Load(t.Context(), root, func(_ context.Context, d digest.Digest) ([]byte, error) { return blobs[d], nil })
	require.NoError(t, err)
	return loaded
}

package e2e

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestStagedPlan(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, east, west := fleet.Join("canary", "ring=canary"), fleet.Join("east"), fleet.Join("west")
	all := []*harness.Member{canary, east, west}
	secret := func(password string) remotes.Files {
		return remotes.Files{"web/templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: " + password + "}"}
	}
	s := newStaged(t, fleet, "site")
	s.push(saying("web", "one"), secret("old-password"), saying("old", "one"), saying("same", "one"))
	s.deploy(0, canaryFirst)
	assert.Contains(t, s.Must("plan", "site", "--exit-code").Stdout, "nothing would change")

	s.repo.Switch("feature")
	s.repo.Delete("Drop old", "old")
	commit := s.push(saying("web", "two"), secret("new-password"), saying("new", "two"))
	canary.Kubectl("-n", harness.Namespace, "patch", "configmap", "web", "-p", `{"data":{"message":"by hand"}}`)

	// Fleet runs on one cluster, and has a release of its own there.
	east.Kubectl("create", "namespace", "cattle-fleet-system")
	east.Kubectl("-n", "cattle-fleet-system", "create", "deployment", "fleet-agent", "--image", "fleet-agent:1")
	fleets := saying("legacy", "two")
	installed := harness.Merge(fleets)
	installed["legacy/Chart.yaml"] += "annotations: {fleet.cattle.io/bundle-id: legacy}\n"
	east.Helm("install", "legacy", s.Folder(installed)+"/legacy", "--namespace", harness.Namespace, "--set", "message=one")

	fleet.JoinToken("away")
	changes := func() (writes []cluster.Request) {
		for _, m := range all {
			writes = append(writes, m.Writes()...)
		}
		return writes
	}
	before := changes()
	feature := []string{"plan", "site", "--ref", "feature"}

	t.Run("JSON", func(t *testing.T) {
		plan := harness.JSON[api.Plan](s.In(t), append(feature, "--diff")...)
		assert.Equal(t, commit, plan.Commit)
		require.Len(t, plan.Waves, 2)
		assert.Equal(t, []string{"canary"}, plan.Waves[0].Clusters)
		assert.Equal(t, []string{"away", "east", "west"}, plan.Waves[1].Clusters)
		assert.Equal(t, []string{"away"}, plan.Offline)
		assert.Equal(t, api.Changes{Install: 6, Upgrade: 3, Remove: 3, Unchanged: 3}, plan.Changes)

		require.Len(t, plan.Groups, 3)
		assert.Contains(t, plan.Groups[1].Releases[1].Diff, "-  message: by hand", "the diff is against the live object")
		alike := plan.Groups[2]
		assert.Equal(t, []string{"east", "west"}, alike.Clusters)
		require.Len(t, alike.Releases, 3)
		for i, want := range []struct{ bundle, action, diff string }{
			{"new", "install", "+  message: two"}, {"web", "upgrade", "-  message: one\n+  message: two"}, {"old", "remove", "-  name: old"},
		} {
			assert.Equal(t, want.bundle, alike.Releases[i].Bundle)
			assert.Equal(t, want.action, alike.Releases[i].Action)
			assert.Contains(t, alike.Releases[i].Diff, want.diff)
		}
	})

	for format, wants := range map[string][]string{
		"text":     {"1. canary: canary", "On east, west", "~ upgrade web (apps/web)", "+  message: two", "password", "away"},
		"markdown": {"### Slipway plan for `site`", "#### On `east`", "```diff\n", "password", "**Offline:** `away`"},
	} {
		t.Run(format, func(t *testing.T) {
			result := s.In(t).Must(append(feature, "--diff", "-o", format)...)
			for _, want := range wants {
				assert.Contains(t, result.Stdout, want)
			}
			for _, password := range []string{"old-password", "new-password"} {
				assert.NotContains(t, result.Output(), password)
				assert.NotContains(t, result.Output(), base64.StdEncoding.EncodeToString([]byte(password)))
			}
		})
	}

	t.Run("exit codes", func(t *testing.T) {
		assert.Equal(t, 1, s.In(t).Run(append(feature, "--exit-code")...).Code)
		assert.Equal(t, 2, s.In(t).Run("plan", "site", "--ref", "absent", "--exit-code").Code)
	})

	t.Run("a folder, beside Fleet's agent", func(t *testing.T) {
		plan := harness.JSON[api.Plan](s.In(t), "plan", s.Folder(fleets), "--name", "legacy", "--cluster", "east", "--diff",
			"--rollout", s.file("waves: [{name: only, approval: true}]"))
		require.Len(t, plan.Groups, 1)
		assert.Contains(t, plan.Groups[0].Releases[0].Diff, "-  message: one\n+  message: two")
		assert.Contains(t, plan.Waves[0].Gates, "waits for approval")
	})

	assert.Equal(t, before, changes())
	sources := harness.JSON[[]api.Source](fleet, "source", "list")
	require.Len(t, sources, 1)
	assert.Empty(t, sources[0].Ref)
	assert.Len(t, harness.JSON[[]api.Rollout](fleet, "rollout", "list"), 1)
}

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestDeletionNeverFollowsASlipInARepository(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	first, second := s.configMap("first", "a: b"), s.configMap("second", "a: b")
	s.commit(
		s.raw("typo", "", first, second),
		s.raw("emptied", "", s.configMap("third", "a: b")),
		s.app("values", "one", "valuesFiles: [prod.yaml]"), remotes.Files{"values/prod.yaml": "message: two"},
	)
	s.deploy(0)
	unchanged := s.unchangedSince(edge)

	s.commit(
		s.raw("typo", "", first, strings.Replace(second, "kind", "Kind", 1)),
		remotes.Files{"emptied/.fleetignore": "*.yaml"},
		s.app("values", "one", "valuesFiles: [production.yaml]"),
	)
	result := s.Run("source", "sync", "site")
	assert.NotZero(t, result.Code, result)
	for _, want := range []string{`"Kind"`, "no files", "production.yaml"} {
		assert.Contains(t, strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), want)
	}
	assert.Equal(t, 3, s.latest().Changes.Broken)
	unchanged("three slips")
}

func TestIgnoredInputInARepositoryWaitsForApproval(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	const header = "apiVersion: v1\nkind: ConfigMap\n"
	first, second := header+"metadata: {name: first}\n", header+"metadata: {name: second}\n"
	s.commit(s.raw("joined", "", first, second), s.app("chart", "one"), s.app("other", "one"))
	s.deploy(0)
	unchanged := s.unchangedSince(edge)

	s.commit(remotes.Files{"joined/objects.yaml": first + second, "chart/fleet.yam": "name: chart"})
	s.repo.Delete("Rename a config", "chart/fleet.yaml")
	result := s.Run("source", "sync", "site")
	assert.Equal(t, 3, result.Code, result)
	for _, want := range []string{`put a line "---" before it`, "chart/fleet.yam: the file is not read", "no bundle deploys this chart"} {
		assert.Contains(t, strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), want)
	}
	unchanged("a lost separator and a misnamed config")
}

func TestARepositoryThatWorksOnFleetDeploys(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	s.commit(
		remotes.Files{"planned/fleet.yaml": "defaultNamespace: planned"},
		remotes.Files{"team/fleet.yml": "{defaultNamespace: team, namespaceLabels: {team: blue}}"},
		harness.App("web", `dependsOn: [{selector: {matchLabels: {fleet.cattle.io/bundle-name: '${ .GitRepo.Name }-team'}}}]
helm: {disableDependencyUpdate: true, values: {message: '${ .GitRepo.Name }'}}`),
		remotes.Files{
			"web/Chart.yaml":          "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: redis, version: 1.0.0}]}",
			"web/.helmignore":         "*.md",
			"web/templates/README.md": "These are the templates.",
		},
	)
	s.repo.Submodule("docs/theme", "../no-such-repository", s.repo.Head())

	s.deploy(0, "--path", "planned", "--path", "team", "--path", "web")
	assert.Equal(t, "site", edge.Message("web"))
	assert.Equal(t, "blue", s.get(edge, "namespace/team", ".metadata.labels.team"))
}

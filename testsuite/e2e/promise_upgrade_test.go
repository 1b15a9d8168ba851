package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestDeletionByAnUpgradeWaitsForApproval(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge, late := s.Join("edge"), s.Join("late")
	// shop has a StatefulSet of each name, unless the ConfigMap "switches" turns them off.
	shop := func(image string, names ...string) remotes.Files {
		files := harness.App("shop", "helm: {valuesFrom: [{configMapKeyRef: {name: switches, key: values.yaml, optional: true}}]}")
		files["shop/templates/app.yaml"] = s.configMap("shop", "message: here")
		for _, name := range names {
			files["shop/templates/app.yaml"] += fmt.Sprintf(`
{{ if not .Values.bare }}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]q}]}}}}
{{ end }}`, name, image)
		}
		return files
	}
	runs := func(m *harness.Member, name string) bool {
		return s.get(m, "statefulset/"+name, ".metadata.name") == name
	}
	line := func(name string) string {
		return "- StatefulSet " + harness.Namespace + "/" + name + " (may hold data)"
	}
	s.commit(shop("db:1", "db", "cache"))
	s.deploy(0)

	// A commit drops one. The plan, the deploy, the rollout and status all show it.
	s.Must("cluster", "pause", "late")
	s.commit(shop("db:2", "db"))
	before := len(s.writes(edge))
	assert.Contains(t, s.Must("plan", "site", "--diff").Stdout, line("cache"))
	deploy := s.Run("deploy", s.repo.URL, "--name", "site", "--all")
	require.Equal(t, 3, deploy.Code, deploy)
	assert.Contains(t, deploy.Stderr, line("cache"))
	assert.Contains(t, s.Must("rollout", "show", s.latest().Name()).Stdout, line("cache"))
	assert.Contains(t, s.Run("status", "edge", "shop").Stdout, line("cache"))
	assert.Len(t, s.writes(edge), before, "a held release is not written to")
	s.Must("rollout", "approve", s.latest().Name(), "--gate", s.latest().GateID)
	s.Must("rollout", "watch", s.latest().Name())
	assert.False(t, runs(edge, "cache"))

	// A cluster that missed the rollout does not ask again.
	s.Must("cluster", "resume", "late")
	s.Await("the late cluster catches up", func() bool { return !runs(late, "cache") })
	s.awaitStatus(late, "shop", wire.StateReady, "")

	// An automatic undo takes away what the failed commit added.
	failing := "--rollout=" + s.file("onFailure: undo")
	s.commit(shop("db:2", "db", "queue"), s.raw("bad", "", "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}"))
	s.deploy(1, failing)
	s.Must("rollout", "watch", s.latest().Name())
	require.Equal(t, api.KindUndo, s.latest().Kind)
	assert.Contains(t, s.deleted(edge), "statefulsets/queue")

	// Changed values make the agent upgrade by itself. A catch-up asks, and ends once the values are mended.
	setBare := func(bare bool) {
		s.put(edge, s.configMap("switches", fmt.Sprintf("values.yaml: 'bare: %t'", bare)))
	}
	asking := func() (found api.Rollout) {
		s.Await("a catch-up asks", func() bool {
			all := harness.JSON[[]api.Rollout](s.Fleet, "rollout", "list", "site")
			i := slices.IndexFunc(all, func(r api.Rollout) bool { return r.State == api.RolloutAwaitingApproval })
			if i >= 0 {
				found = all[i]
			}
			return i >= 0
		})
		return found
	}
	setBare(true)
	first := asking()
	setBare(false)
	s.Await("the catch-up ends", func() bool { return s.Rollout(first.Name()).State == api.RolloutSuperseded })

	setBare(true)
	second := asking()
	assert.Contains(t, s.Must("rollout", "show", second.Name()).Stdout, line("db"))
	assert.True(t, runs(edge, "db"))
	s.Must("rollout", "approve", second.Name())
	s.Must("rollout", "watch", second.Name())
	assert.False(t, runs(edge, "db"))

	// An abort declines, a sync asks again, and the source's own limits let it pass.
	s.repo.Delete("Drop the bad bundle", "bad")
	s.commit(shop("db:3"))
	s.Must("rollout", "abort", s.deploy(3, failing).Name())
	assert.Equal(t, 3, s.Run("source", "sync", "site").Code)
	assert.True(t, runs(late, "db"))
	s.deploy(0, "--rollout="+s.file("{onFailure: undo, removals: {maxStateful: 1}}"))
	assert.False(t, runs(late, "db"))
}

func TestDeletionOfAReleaseThatMayHoldDataWaitsForApproval(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	database := func(name, config string) remotes.Files {
		return s.chart(name, config, fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: "db:1"}]}}}}`, name))
	}
	s.commit(s.workload("web", "one"), s.workload("api", "one"), s.workload("plain", "one"), database("kept", "keepResources: true"), database("db", ""))
	s.deploy(0)

	s.repo.Delete("Retire two that lose nothing", "plain", "kept")
	s.deploy(0)
	s.repo.Delete("Retire the database", "db")
	waiting := s.deploy(3)
	assert.Contains(t, waiting.Step, "removing db from edge, where it may hold data")
	assert.Equal(t, []string{"api", "db", "web"}, s.releases(edge))

	s.Must("rollout", "approve", waiting.Name())
	s.Must("rollout", "watch", waiting.Name())
	assert.Equal(t, []string{"api", "web"}, s.releases(edge))
	assert.Equal(t, "kept", s.get(edge, "statefulset/kept", ".metadata.name"))
}

func TestDeletionOfAReleaseWithAClaimWaitsForApproval(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	claim := func(metadata string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {" + metadata + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	}
	s.put(edge, s.crd("Database"))
	s.commit(s.workload("web", "one"), s.workload("api", "one"), s.chart("direct", "", claim("name: direct")),
		s.chart("operated", "", s.custom("Database", "operated", "")), s.chart("bare", "", s.custom("Database", "bare", "")))
	s.deploy(0)
	owner := "{apiVersion: example.test/v1, kind: Database, name: operated, uid: " + s.get(edge, "database/operated", ".metadata.uid") + "}"
	s.put(edge, claim("name: made, namespace: "+harness.Namespace+", ownerReferences: ["+owner+"]"))
	require.NoError(t, edge.Agent.Stop())
	edge.Start("--resync", "1s")
	s.Await("the agent has found the operator's claim", func() bool {
		software := s.status(edge, "operated").Software
		return software != nil && software.Stateful == 1
	})

	s.repo.Delete("Retire one that owns no claim", "bare")
	s.deploy(0)
	for _, bundle := range []string{"direct", "operated"} {
		s.repo.Delete("Retire "+bundle, bundle)
		waiting := s.deploy(3)
		assert.Contains(t, waiting.Step, "removing "+bundle+" from edge, where it may hold data")
		assert.Contains(t, s.releases(edge), bundle)
		s.Must("rollout", "approve", waiting.Name())
		s.Must("rollout", "watch", waiting.Name())
	}
	assert.Equal(t, []string{"api", "web"}, s.releases(edge))
}

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// releases returns the names of the releases in the apps' namespace, in order.
func (s promiseSite) releases(m *harness.Member) []string {
	s.t.Helper()
	return slices.Sorted(maps.Keys(m.Deployed(harness.Namespace)))
}

func TestDeletionComesAfterTheLastGateInReverseOrderAndOnce(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	canary, prod := s.Join("canary"), s.Join("prod")
	stay := func(message string) remotes.Files {
		return harness.Merge(s.app("stay-1", message), s.app("stay-2", message), s.app("stay-3", message))
	}
	// Neither the order of the names nor its reverse is the right one.
	s.commit(stay("one"), harness.App("db"), harness.App("api", "dependsOn: [{name: db}]"), harness.App("web", "dependsOn: [{name: api}]"))
	first := s.deploy(0)

	s.repo.Delete("Retire the shop", "db", "api", "web")
	s.commit(stay("two"))
	waves := s.file("waves: [{name: canary, clusterName: canary}, {name: prod, approval: true}]")
	rollout := s.deploy(3, "--rollout", waves)
	assert.Contains(t, rollout.Removals, api.Removal{Cluster: "canary", Bundle: "db", Release: assignment.Release{Namespace: "apps", Name: "db"}})
	assert.Equal(t, "two", canary.Message("stay-1"))
	s.awaitStatus(canary, "db", wire.StateUnassigned, "")
	assert.Empty(t, s.deleted(canary), "its own wave is through, but not the last")

	s.Must("rollout", "approve", rollout.Name())
	s.Must("rollout", "watch", rollout.Name())
	inReverse := []string{"configmaps/web", "configmaps/api", "configmaps/db"}
	for _, m := range []*harness.Member{canary, prod} {
		assert.Equal(t, inReverse, s.deleted(m), m.Name)
		assert.Equal(t, []string{"stay-1", "stay-2", "stay-3"}, s.releases(m), m.Name)
	}

	var orders []assignment.Removal
	for _, event := range s.History(s.RolloutID(rollout.Name()), "") {
		if activity := event.GetActivityTaskScheduledEventAttributes(); activity.GetActivityType().GetName() == wire.ActivityRemove {
			var removals wire.Removals
			require.NoError(t, json.Unmarshal(activity.Input.Payloads[0].Data, &removals))
			orders = append(orders, removals.Removals...)
		}
	}
	require.Len(t, orders, 6)
	for _, order := range orders {
		assert.Equal(t, "apps/"+order.Bundle, order.Release.String())
		assert.WithinRange(t, time.UnixMilli(order.Generation), first.Started.Truncate(time.Second), first.Ended, "the generation that installed it")
	}

	// A removal is spent: it does not return for a later release of that name. A bundle that loses its target goes too.
	canary.Helm("install", "web", s.Folder(harness.App("web"))+"/web", "--namespace", harness.Namespace)
	s.commit(harness.App("stay-3", "targetCustomizations: [{clusterName: canary, doNotDeploy: true}]"))
	s.deploy(0)
	assert.Equal(t, append(inReverse, "configmaps/stay-3"), s.deleted(canary))
	assert.Equal(t, []string{"stay-1", "stay-2", "web"}, s.releases(canary))
	assert.Equal(t, []string{"stay-1", "stay-2", "stay-3"}, s.releases(prod))
}

func TestDeletionSparesWhatHoldsDataUnlessAsked(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	noLimit := "--rollout=" + s.file("removals: {maxPercent: 100, maxStateful: 1}")
	storage := func(name, kind, config string) remotes.Files {
		return s.raw(name, config, s.namespace(name), s.crd(kind, "a"), s.configMap(name, ""),
			"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "+name+"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	}
	optional := func(on bool) remotes.Files {
		files := harness.App("optional", fmt.Sprintf("helm: {values: {enabled: %t}}", on))
		files["optional/templates/app.yaml"] = "{{ if .Values.enabled }}\n" + s.configMap("optional", "message: here") + "\n{{ end }}"
		return files
	}
	s.commit(storage("spared", "Widget", ""), storage("asked", "Gadget", "deleteCRDResources: true"),
		harness.App("kept", "keepResources: true", "helm: {values: {message: kept, image: 'app:1'}}"), optional(true))
	s.deploy(0)

	s.repo.Delete("Retire two bundles", "spared", "kept")
	s.deploy(0, noLimit)
	assert.Equal(t, []string{"asked", "optional"}, s.releases(edge))
	assert.Equal(t, []string{"configmaps/spared"}, s.deleted(edge))
	assert.Equal(t, "kept", edge.Message("kept"))

	s.commit(optional(false))
	s.deploy(1, noLimit, "--delete-namespace", "--delete-claims")
	s.awaitStatus(edge, "optional", wire.StateFailed, wire.ReasonEmptyRelease)
	assert.Equal(t, "here", edge.Message("optional"))

	s.repo.Delete("Retire another", "asked")
	s.deploy(0, noLimit, "--delete-namespace", "--delete-claims", "--allow-empty")
	assert.ElementsMatch(t, []string{
		"configmaps/spared", "configmaps/optional",
		"configmaps/asked", "namespaces/asked", "persistentvolumeclaims/asked", "customresourcedefinitions/gadgets.example.test",
	}, s.deleted(edge))
}

func TestDeletionOfManyReleasesWaitsForApproval(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	members := []*harness.Member{s.Join("east"), s.Join("west")}
	var bundles []string
	var files []remotes.Files
	for i := range 22 {
		bundles = append(bundles, fmt.Sprintf("app-%02d", i))
		files = append(files, harness.App(bundles[i]))
	}
	s.commit(files...)
	s.deploy(0)
	running := func(want int) {
		t.Helper()
		for _, m := range members {
			require.Equal(t, bundles[:want], s.releases(m), m.Name)
		}
	}

	// Half of each cluster's is within the limit, but 22 in all is not.
	s.repo.Delete("Retire eleven", bundles[11:]...)
	rollout := s.deploy(3)
	assert.Contains(t, rollout.Step, "removing 22 releases")
	running(22)
	s.Must("rollout", "approve", rollout.Name())
	s.Must("rollout", "watch", rollout.Name())
	running(11)

	s.repo.Delete("Retire six", bundles[5:11]...)
	rollout = s.deploy(3)
	assert.Contains(t, rollout.Step, "6 of the source's 11 releases")
	s.Must("rollout", "abort", rollout.Name())
	assert.Equal(t, 1, s.Run("rollout", "watch", rollout.Name()).Code)
	running(11)

	// A source's own limits may be stricter, or looser.
	assert.Contains(t, s.deploy(3, "--rollout", s.file("removals: {maxPercent: 60, maxReleases: 11}")).Step, "removing 12 releases")
	running(11)
	s.deploy(0, "--rollout", s.file("removals: {maxPercent: 60}"))
	running(5)
}

func TestDeletionOfASourceOrClusterUninstallsOnlyWhenTold(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	near, far := s.Join("near", "env=prod"), s.Join("far", "env=prod")
	deploy := func(name string, targets ...string) {
		s.Must(append([]string{"deploy", s.Folder(harness.App(name)), "--name", name}, targets...)...)
	}
	deploy("labelled", "--selector", "env=prod")
	for _, name := range []string{"forgotten", "uninstalled", "resident"} {
		deploy(name, "--all")
	}
	far.Agent.Kill()

	asked := s.Run("cluster", "label", "near", "env=dev")
	assert.Equal(t, 3, asked.Code, asked)
	assert.Contains(t, asked.Output(), "apps/labelled")
	assert.Equal(t, "prod", harness.JSON[api.Status](s.Fleet, "status", "near").Clusters[0].Labels["env"])
	assert.Empty(t, s.deleted(near))
	s.Must("cluster", "label", "near", "env=dev", "--yes")
	s.Await("the label's release is gone", func() bool { return !slices.Contains(s.releases(near), "labelled") })

	s.AwaitState("far", api.ClusterOffline)
	assert.Contains(t, s.Must("source", "remove", "forgotten").Output(), "near", "it names where the source is left running")
	assert.Regexp(t, "far\nEach is uninstalled when its cluster is back", s.Must("source", "remove", "uninstalled", "--uninstall").Output())
	assert.Len(t, harness.JSON[[]api.Source](s.Fleet, "source", "list"), 2)
	assert.Equal(t, []string{"forgotten", "resident"}, s.releases(near))

	far.Start()
	s.Await("far catches up", func() bool { return !slices.Contains(s.releases(far), "uninstalled") })

	// The hub has yet to notice that this agent is gone.
	far.Agent.Kill()
	assert.Contains(t, s.Must("cluster", "remove", "far", "--uninstall").Output(), "apps/resident")
	assert.Contains(t, s.Must("cluster", "remove", "near").Output(), "apps/resident")
	assert.Empty(t, harness.JSON[[]api.Cluster](s.Fleet, "cluster", "list"))
	s.Await("the agent learns that it is revoked", func() bool { return near.TimesLogged("the hub refuses this agent") > 0 })
	require.NoError(t, near.Agent.Stop())
	near.Rejoin(s.JoinToken("near"))
	deploy("resident", "--all")
	assert.Equal(t, map[string]int{"forgotten": 1, "resident": 1}, near.Deployed(harness.Namespace))

	s.Must("cluster", "remove", "near", "--uninstall")
	assert.Equal(t, []string{"forgotten"}, s.releases(near))
	assert.Equal(t, []string{"configmaps/labelled", "configmaps/uninstalled", "configmaps/resident"}, s.deleted(near))
	assert.Equal(t, []string{"configmaps/uninstalled"}, s.deleted(far))
}

func TestDeletionSparesObjectsThatMoveToAnotherBundle(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	// These take their releases' names from their folders.
	folder := func(dir string, names ...string) remotes.Files {
		objects := make([]string, len(names))
		for i, name := range names {
			objects[i] = s.configMap(name, "message: "+dir)
		}
		return remotes.Files{dir + "/fleet.yaml": "defaultNamespace: apps", dir + "/objects.yaml": strings.Join(objects, "\n---\n")}
	}
	s.commit(folder("old", "renamed"), folder("left", "left", "rightward"), folder("right", "right", "leftward"))
	s.deploy(0)
	homes := map[string]string{"renamed": "new", "rightward": "right", "leftward": "left"}
	uids := map[string]string{}
	for name := range homes {
		uids[name] = string(edge.ConfigMap(harness.Namespace, name).UID)
	}

	s.repo.Delete("Rename a folder", "old")
	s.commit(folder("new", "renamed"), folder("left", "left", "leftward"), folder("right", "right", "rightward"))
	s.deploy(0)

	assert.Equal(t, []string{"site-left", "site-new", "site-right"}, s.releases(edge))
	assert.Empty(t, s.deleted(edge))
	for name, home := range homes {
		object := edge.ConfigMap(harness.Namespace, name)
		require.NotNil(t, object, name)
		assert.Equal(t, uids[name], string(object.UID), name)
		assert.Equal(t, home, object.Data["message"], name)
		assert.Equal(t, "site-"+home, object.Annotations["meta.helm.sh/release-name"], name)
	}
}

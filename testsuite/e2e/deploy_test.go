package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestEachClusterGetsItsOwnValues(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	clusters := []struct {
		*harness.Member
		page, currency string
		replicas       int32
	}{
		{fleet.Join("staging", "env=staging", "region=eu"), "Nothing here is for sale (staging, prices in EUR)", "EUR", 1},
		{fleet.Join("prod-eu", "env=prod", "region=eu"), "Welcome to the shop (prod-eu, prices in EUR)", "EUR", 3},
		{fleet.Join("prod-us", "env=prod", "region=us"), "Welcome to the shop (prod-us, prices in USD)", "USD", 3},
	}
	repo := fleet.Repo("shop", fleet.Example("shop"))

	fleet.Must("deploy", repo.URL, "--name", "shop", "--all")

	activities := fleet.History(fleet.RolloutID("shop/1"), "").Activities()
	for _, c := range clusters {
		require.Equal(t, map[string]int{"shop-values": 1, "shop-backend": 1, "shop-frontend": 1}, c.Deployed("shop"), c.Name)
		assert.Equal(t, c.page, c.ConfigMap("shop", "frontend").Data["index.html"])
		assert.Equal(t, map[string]string{"currency": c.currency, "database": "postgres://shop." + c.Name + ".example.com/shop"},
			c.ConfigMap("shop", "backend").Data)
		assert.Equal(t, c.replicas, c.Deployment("shop", "backend").Status.ReadyReplicas, c.Name)

		stage, apply := activityOn(t, activities, wire.ActivityStageValues, c.Name), activityOn(t, activities, wire.ActivityApply, c.Name)
		assert.Less(t, stage.Completed, apply.Scheduled, "%s: values come before apps", c.Name)
		assert.Contains(t, apply.Summary, c.Name)

		var order []string
		for _, write := range c.Writes() {
			if write.Resource == "deployments" || write.Resource == "secrets" && write.Name == "shop-values" {
				order = append(order, write.Name)
			}
		}
		assert.Equal(t, []string{"shop-values", "backend", "frontend"}, order, c.Name)
	}

	us := clusters[2]
	assert.Equal(t, []string{"shop-backend", "shop-frontend", "shop-values"}, strings.Fields(us.Helm("list", "-n", "shop", "--short")))
	assert.Contains(t, us.Helm("get", "values", "-n", "shop", "shop-backend"), "currency: USD")
	assert.Contains(t, us.Helm("history", "-n", "shop", "shop-backend"), "deployed")
}

// activityOn returns the one activity of a type that a cluster completed.
func activityOn(t *testing.T, activities []harness.Activity, activityType, cluster string) harness.Activity {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(activities), func(a harness.Activity) bool {
		return a.Type != activityType || !strings.HasSuffix(a.Queue, "/"+cluster) || a.Completed == 0
	})
	require.Len(t, found, 1, "%s on %s, among %+v", activityType, cluster, activities)
	return found[0]
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	members := []*harness.Member{fleet.Join("east"), fleet.Join("west")}
	repo := fleet.Repo("site",
		harness.App("api", "helm: {values: {message: one, image: 'api:1'}}"),
		harness.App("web", "helm: {values: {message: one, image: 'web:1'}}", "dependsOn: [{name: api}]"))
	deploy := func() (writes [][]cluster.Request) {
		var before []int
		for _, m := range members {
			before = append(before, len(m.Writes()))
		}
		fleet.Must("deploy", repo.URL, "--name", "site", "--all")
		for i, m := range members {
			writes = append(writes, m.Writes()[before[i]:])
		}
		return writes
	}
	deploy()

	repo.Commit("Change web", harness.App("web", "helm: {values: {message: two, image: 'web:2'}}", "dependsOn: [{name: api}]"))
	for i, writes := range deploy() {
		m := members[i]
		assert.Equal(t, map[string]int{"api": 1, "web": 2}, m.Deployed(harness.Namespace), m.Name)
		assert.Equal(t, "two", m.Message("web"), m.Name)
		require.NotEmpty(t, writes, m.Name)
		for _, write := range writes {
			if write.Namespace == harness.Namespace {
				assert.Contains(t, write.Name, "web", "%s: %s", m.Name, write)
			}
		}
	}

	assert.Equal(t, [][]cluster.Request{{}, {}}, deploy(), "the same commit again")

	repo.Commit("Add a note", remotes.Files{"README.md": "No bundle holds this.\n"})
	assert.Equal(t, [][]cluster.Request{{}, {}}, deploy(), "a commit that touches no bundle")
}

func TestAnUploadedFolderWaitsForAnAgentThatIsJustStarting(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Add("edge")
	folder := fleet.Folder(remotes.Files{
		"note.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: '{{ as it is }}'}}\n",
	})

	wait := fleet.Begin("deploy", folder, "--name", "notes", "--cluster", "edge")
	edge.Start()

	result := wait()
	require.Zero(t, result.Code, result)
	require.Equal(t, map[string]int{"notes": 1}, edge.Deployed("default"), result)
	assert.Equal(t, "{{ as it is }}", edge.ConfigMap("default", "note").Data["text"])
}

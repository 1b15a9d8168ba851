package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// The images of the example's frontend: its own, and those of two later commits.
const firstImage, secondImage, thirdImage = "nginx:1.28-alpine", "nginx:1.29-alpine", "nginx:1.30-alpine"

// exampleShop is examples/shop, at the address that the guides give it.
type exampleShop struct {
	*remotes.Repo
	values string
}

func newExampleShop(fleet *harness.Fleet) exampleShop {
	files := fleet.Example("shop")
	return exampleShop{fleet.Repo("acme/shop", files), files["frontend/values.yaml"]}
}

// ship commits another image for the frontend.
func (s exampleShop) ship(image string) string {
	return s.Commit("Ship "+image, remotes.Files{"frontend/values.yaml": strings.Replace(s.values, firstImage, image, 1)})
}

// frontends returns the frontend's image on each cluster, or "" where there is none.
func frontends(members ...*harness.Member) []string {
	images := make([]string, len(members))
	for i, m := range members {
		if frontend := m.Deployment("shop", "frontend"); frontend != nil {
			images[i] = frontend.Spec.Template.Spec.Containers[0].Image
		}
	}
	return images
}

func TestGuideToConcepts(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, eu, store := fleet.Join("canary"), fleet.Join("eu-1"), fleet.Join("store-7")
	require.NoError(t, store.Agent.Stop())
	fleet.AwaitState("store-7", api.ClusterOffline)
	shop, r := newExampleShop(fleet), openGuide(t, fleet, "concepts.md")
	// A poll would number the second commit's rollout before the page's sync does.
	r.moved = append(r.moved, "  targets:", "  disablePolling: true\n  targets:")

	r.through("apply -f")
	assert.Equal(t, []string{firstImage, "", ""}, frontends(canary, eu, store))
	r.through("approve shop/1")
	assert.Equal(t, []string{firstImage, firstImage, ""}, frontends(canary, eu, store))

	store.Start()
	fleet.Await("the catch-up has succeeded", func() bool {
		newest := harness.JSON[[]api.Rollout](fleet, "rollout", "list")[0]
		return newest.Name() == "shop/2" && newest.State == api.RolloutSucceeded
	})
	r.through("slipway pin")
	assert.Equal(t, []string{firstImage}, frontends(store))

	shop.ship(secondImage)
	r.through("watch shop/4")
	assert.Equal(t, []string{secondImage, secondImage, firstImage}, frontends(canary, eu, store))
}

func TestGuideToStagingAndPromotion(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	stage, canary, eu := fleet.Join("stage", "env=staging"), fleet.Join("eu-1", "env=prod", "ring=canary"), fleet.Join("eu-2", "env=prod")
	shop, r := newExampleShop(fleet), openGuide(t, fleet, "guides/stage-and-promote.md")
	r.moved = append(r.moved, "soak: 10m", "soak: 1s")

	r.through("apply -f")
	assert.Equal(t, []string{firstImage, "", ""}, frontends(stage, canary, eu))
	r.through("slipway promote")
	assert.Equal(t, []string{firstImage, firstImage, ""}, frontends(stage, canary, eu))

	shop.ship(secondImage)
	fleet.Must("source", "sync", "staging")
	r.through("rollout approve")
	assert.Equal(t, []string{secondImage, firstImage, firstImage}, frontends(stage, canary, eu))
	versions := r.through("--versions")
	assert.Regexp(t, `stage .*`+secondImage, versions)
	assert.Regexp(t, `eu-2 .*`+firstImage, versions)
}

func TestGuideToAnIncident(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	eu := fleet.Join("eu-1")
	shop, r := newExampleShop(fleet), openGuide(t, fleet, "guides/incident.md")
	r.reach(eu)
	fleet.Must("deploy", shop.URL, "--all")
	shop.ship(secondImage)
	fleet.Must("deploy", shop.URL, "--all")
	replicas := func(name string) int { return int(*eu.Deployment("shop", name).Spec.Replicas) }

	fleet.Git.SetDown(true)
	assert.Contains(t, r.through("rollout list"), "shop/2")
	assert.Contains(t, r.through("status --image"), "shop-frontend")
	values := r.through("release values")
	assert.Contains(t, values, "Welcome to the shop")
	assert.NotContains(t, values, "postgres://")
	r.through("slipway rollback")
	assert.Equal(t, []string{firstImage}, frontends(eu))

	eu.Kubectl("scale", "deployment", "backend", "-n", "shop", "--replicas", "0")
	eu.AwaitReported("shop-backend", wire.StateModified, wire.ReasonDrifted)
	assert.Contains(t, r.through("repair eu-1 shop-backend"), "spec.replicas")
	assert.Equal(t, 1, replicas("backend"))
	r.through("exempt=")
	assert.Equal(t, 5, replicas("frontend"))

	fleet.Git.SetDown(false)
	shop.ship(thirdImage)
	r.through("slipway audit")
	assert.Equal(t, []string{thirdImage}, frontends(eu))
	assert.Equal(t, 1, replicas("frontend"))
	assert.Equal(t, 4, eu.Deployed("shop")["shop-frontend"], "the bad version came back on the way")
}

func TestGuideToSplittingAndRenaming(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	eu := fleet.Join("eu-1")
	shop, r := newExampleShop(fleet), openGuide(t, fleet, "guides/split-or-rename.md")
	named, unnamed := remotes.Files{}, remotes.Files{}
	for name, text := range fleet.Example("shop") {
		if bundle, isConfig := strings.CutSuffix(name, "/fleet.yaml"); isConfig {
			named[name], unnamed[name] = text, strings.Replace(text, "name: shop-"+bundle+"\n", "", 1)
		}
	}
	shop.Commit("Leave the names to their folders", unnamed)
	fleet.Must("deploy", shop.URL, "--ref", "main", "--all", "--follow")
	objects := func() string {
		return eu.Kubectl("get", "deployments,services,configmaps", "-n", "shop", "-o", "jsonpath={.items[*].metadata.uid} {.items[*].spec.template}")
	}
	before := objects()

	shop.Switch("names")
	shop.Commit("Misspell a name", remotes.Files{"frontend/fleet.yaml": "name: shop-fronted\n" + unnamed["frontend/fleet.yaml"]})
	r.run("slipway plan shop --ref names --exit-code   # exits with 1")
	shop.Commit("Write the names down", named)
	r.through("--ref names")
	shop.Switch("main")
	shop.Commit("Merge the names", named)

	r.through("apply -f split.yaml")
	assert.Equal(t, before, objects())
	assert.Equal(t, "web", eu.Reported("shop-frontend").Source)
	r.through("source remove")
	assert.Equal(t, before, objects())

	shop.ship(secondImage)
	fleet.Must("source", "sync", "storefront")
	require.Equal(t, []string{secondImage}, frontends(eu))
	assert.Equal(t, map[string]int{"shop-values": 1, "shop-backend": 1, "shop-frontend": 2}, eu.Deployed("shop"))
}

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// rawRunning returns a raw bundle with a Deployment of the image.
func rawRunning(bundle, image string) remotes.Files {
	return remotes.Files{
		bundle + "/fleet.yaml": fmt.Sprintf("{name: %s, defaultNamespace: %s}", bundle, harness.Namespace),
		bundle + "/app.yaml": fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {
  selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: %[2]q}]}}}}`, bundle, image),
	}
}

// chartRunning returns a Helm bundle with a Deployment of the source's image web.
func chartRunning(bundle, message string) remotes.Files {
	return harness.App(bundle, fmt.Sprintf("helm: {values: {message: %q, image: '${ .Images.web }'}}", message))
}

// imageOf returns what a Deployment runs, or "" if there is none.
func imageOf(m *harness.Member, name string) string {
	if d := m.Deployment(harness.Namespace, name); d != nil {
		return d.Spec.Template.Spec.Containers[0].Image
	}
	return ""
}

func startRegistry(t *testing.T, fleet *harness.Fleet, name string) *remotes.Registry {
	t.Helper()
	registry := remotes.StartRegistry(remotes.Options{TLS: true, Username: "ci", Password: "registry-secret"})
	t.Cleanup(registry.Close)
	fleet.StoreCredential(name, registry.Credential())
	return registry
}

// awaitRollout waits until a source has a rollout of that number, and returns its name.
func awaitRollout(fleet *harness.Fleet, source string, number int) string {
	name := fmt.Sprintf("%s/%d", source, number)
	fleet.Await(name+" has started", func() bool { return fleet.Run("rollout", "show", name).Code == 0 })
	return name
}

func TestImages(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod", "env=prod")

	t.Run("a new image goes through the gates, and comes back with no registry", func(t *testing.T) {
		s := newStaged(t, fleet, "shop")
		registry := startRegistry(t, s.Fleet, s.name)
		repository, first := registry.Repository("acme/web"), registry.PushImage("acme/web", "1.9.0")
		commit := s.push(chartRunning("chart", "hello"), rawRunning("raw", repository+":dev"), rawRunning("other", repository+"-tools:1"),
			rawRunning("built", "placeholder"),
			remotes.Files{"built/kustomization.yaml": fmt.Sprintf("{resources: [app.yaml], images: [{name: placeholder, newName: %q}]}", repository)})
		runs := func(m *harness.Member, image string) {
			t.Helper()
			assert.Equal(t, []string{image, image, image}, []string{imageOf(m, "chart"), imageOf(m, "raw"), imageOf(m, "built")}, m.Name)
		}
		s.Must("apply", "-f", s.Documents(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: shop}, spec: {
  repo: %q, paths: ['*'], pollingInterval: 300ms, targets: [{clusterSelector: {}}], rollout: {%s},
  images: [{name: web, repository: %q, semver: ^1.0}]}}`, s.repo.URL, approvedProduction, repository)))
		s.approve(s.watch(3, "shop/1"))
		runs(prod, first)
		assert.Contains(t, s.Rollout("shop/1").Subject, "Change shop; image web 1.9.0")

		for _, outside := range []string{"2.0.0", "1.11.0-rc.1", "latest"} {
			registry.PushImage("acme/web", outside)
		}
		second := registry.PushImage("acme/web", "1.10.0")
		waiting := s.watch(3, awaitRollout(s.Fleet, s.name, 2))
		assert.Regexp(t, `^image web 1\.10\.0 \([0-9a-f]{8}\)$`, waiting.Subject)
		assert.Equal(t, commit, waiting.Commit)
		runs(canary, second)
		runs(prod, first)
		s.approve(waiting)
		runs(prod, second)
		assert.Equal(t, repository+"-tools:1", imageOf(prod, "other"))
		assert.Equal(t, 1, prod.Deployed(harness.Namespace)["other"], "it does not use the image")
		assert.Equal(t, commit, s.repo.Head())

		registry.SetDown(true)
		s.Await("the outage shows", func() bool { return strings.Contains(s.ListedSource(s.name).Problem, "image web") })
		s.exits(0, "rollout", "undo", "shop/2")
		runs(canary, first)
		runs(prod, first)

		registry.SetDown(false)
		s.Await("the outage is over", func() bool { return s.ListedSource(s.name).Problem == "" })
		asked := len(registry.Requests())
		s.Await("the registry is polled some more", func() bool { return len(registry.Requests()) > asked+20 })
		assert.Len(t, harness.JSON[[]api.Rollout](s.Fleet, "rollout", "list", s.name), 3, "what was undone stays undone")

		third := registry.PushImage("acme/web", "1.10.0")
		moved := s.watch(3, awaitRollout(s.Fleet, s.name, 4))
		assert.NotEqual(t, waiting.Subject, moved.Subject, "the tag is the same, and the digest is not")
		s.approve(moved)
		runs(prod, third)

		registry.SetLimited(true, "600")
		s.Await("the hub holds off", func() bool { return strings.Contains(s.ListedSource(s.name).Problem, "limits its rate") })
		asked = len(registry.Requests())
		s.exits(0, "rollback", s.name, "--to", "1")
		runs(prod, first)
		polled := len(s.Git.Requests())
		s.Await("the source is polled some more", func() bool { return len(s.Git.Requests()) > polled+5 })
		assert.Len(t, registry.Requests(), asked)
		for _, request := range registry.Requests() {
			assert.False(t, request.Method == http.MethodGet && strings.Contains(request.Path, "/manifests/"), "that counts as a pull")
		}
	})

	t.Run("CI gives the image", func(t *testing.T) {
		s := newStaged(t, fleet, "ci")
		registry := startRegistry(t, s.Fleet, s.name)
		repository, first, second := registry.Repository("acme/web"), registry.PushImage("acme/web", "build-1"), registry.PushImage("acme/web", "build-2")
		folder := s.Folder(chartRunning("ci-chart", "hello"), rawRunning("ci-raw", repository+":dev"))
		deploy := func(flags ...string) []string {
			return append([]string{"deploy", folder, "--name", s.name, "--cluster", "prod"}, flags...)
		}

		assert.Contains(t, s.Run("lint", folder).Output(), "--image NAME=REF")
		s.Must("lint", folder, "--strict", "--image", "web="+first)
		assert.Equal(t, 2, strings.Count(s.Must("render", folder, "--image", "web="+first).Stdout, first))
		assert.Equal(t, "image web build-1", strings.Split(s.exits(0, deploy("--image", "web="+first)...).Subject, " (")[0])
		assert.Equal(t, []string{first, first}, []string{imageOf(prod, "ci-chart"), imageOf(prod, "ci-raw")})
		assert.Empty(t, registry.Requests(), "a digest needs no registry")

		byTag := "web=" + repository + ":build-2"
		assert.Contains(t, s.Must("plan", s.name, "--image", byTag, "--diff").Stdout, second)
		assert.Equal(t, first, imageOf(prod, "ci-raw"))
		s.exits(0, deploy("--image", byTag)...)
		assert.Equal(t, []string{second, second}, []string{imageOf(prod, "ci-chart"), imageOf(prod, "ci-raw")})

		forgotten := s.Run(deploy()...)
		require.Equal(t, 3, forgotten.Code, forgotten.String())
		assert.Contains(t, forgotten.Stderr, "images[web]")
		unpushed := s.Run(deploy("--image", "web="+repository+":build-3")...)
		require.Equal(t, 2, unpushed.Code, unpushed.String())
		assert.Contains(t, unpushed.Output(), "the registry has no tag build-3")
		assert.Equal(t, second, imageOf(prod, "ci-raw"))
	})
}

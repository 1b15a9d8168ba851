package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestPromotion(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	stage, prod := fleet.Join("stage"), fleet.Join("prod")

	// pair applies a source for each cluster. The second is named NAME-prod.
	pair := func(s staged, from, more string) string {
		s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s-prod},
  spec: {from: {source: %[1]s, %s}, targets: [{clusterName: prod}], %s}}
---
{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %[1]s}, spec: {repo: %[4]q, follow: false, targets: [{clusterName: stage}]}}`,
			s.name, from, more, s.repo.URL)))
		s.watch(0, s.name)
		return s.name + "-prod"
	}
	release := func(s staged, message string) string {
		s.say(message)
		return s.exits(0, "source", "sync", s.name).Name()
	}

	t.Run("by hand, with Git down", func(t *testing.T) {
		s := newStaged(t, fleet, "manual")
		one := s.say("one")
		to := pair(s, "", "rollout: {waves: [{name: all, approval: true}]}")
		second, third := release(s, "two"), release(s, "three")
		s.exits(0, "rollout", "undo", third)
		assert.Contains(t, s.Run("promote", third, "--to", to).Stderr, "it was undone")
		assert.Contains(t, s.Must("plan", to).Stdout, "1 to install")
		down := remotes.Serve(remotes.Options{}, http.NotFoundHandler())
		t.Cleanup(down.Close)
		require.NotZero(t, s.Run("deploy", down.URL+"/gone.git", "--name", s.name, "--cluster", "stage", "--yes").Code)

		waiting := s.exits(3, "promote", s.numbered(1), "--to", to)
		assert.Nil(t, prod.ConfigMap(harness.Namespace, s.name))
		s.approve(waiting)
		assert.Equal(t, []string{"two", "one"}, messagesOf(s.name, stage, prod))
		assert.Equal(t, one, prod.Reported(s.name).Commit)

		waiting = s.exits(3, "promote", s.name, "--to", to)
		assert.Equal(t, second, waiting.Promotes)
		s.exits(0, "rollback", s.name, "--to", "1")
		assert.Contains(t, s.awaitEnd(waiting.Name()).Step, "it was rolled back")
		assert.Equal(t, "one", prod.Message(s.name))
	})

	t.Run("never what was undone upstream", func(t *testing.T) {
		s := newStaged(t, fleet, "undone")
		s.say("one")
		to := pair(s, "", "rollout: {waves: [{name: all, approval: true}]}")
		second := release(s, "two")
		s.approve(s.exits(3, "promote", second, "--to", to))
		s.exits(3, "promote", s.numbered(1), "--to", to)
		assert.Contains(t, s.Must("rollout", "show", to).Stdout, "(taken away)")

		third := release(s, "three")
		waiting := s.exits(3, "promote", third, "--to", to)
		s.exits(0, "rollout", "undo", third)
		s.awaitEnd(waiting.Name())
		for _, again := range [][]string{{"rollout", "retry", waiting.Name()}, {"source", "sync", to}} {
			refused := s.Run(again...)
			assert.Contains(t, refused.Output(), "no longer proven")
			assert.NotContains(t, refused.Output(), "to upgrade", "it must not get as far as a plan")
		}
		assert.Contains(t, s.Run("promote", s.name, "--to", to).Stderr, "older than the last promotion")
		assert.Equal(t, "two", prod.Message(s.name))
	})

	t.Run("by itself, and never over a rollback", func(t *testing.T) {
		s := newStaged(t, fleet, "auto")
		s.say("one")
		to := pair(s, "auto: true, soak: 1s", "")
		prod.AwaitAppMessage(s.name, "one")
		s.watch(0, to)
		release(s, "two")
		prod.AwaitAppMessage(s.name, "two")
		s.watch(0, to)

		s.exits(0, "rollback", to, "--to", "1")
		release(s, "three")
		s.Await("the third is promoted", func() bool {
			latest := s.ListedSource(to).Latest
			return latest.Kind == api.KindPromote && latest.State.Ended()
		})
		assert.Equal(t, "one", prod.Message(s.name))
		s.exits(0, "unpin", to)
		assert.Equal(t, "three", prod.Message(s.name))
	})

	t.Run("by itself, never what no cluster vouches for any more", func(t *testing.T) {
		s := newStaged(t, fleet, "vouched")
		s.push(serving(s.name, "one"))
		to := pair(s, "", "")
		mend := stage.Break(harness.Namespace, s.name)
		stage.AwaitReported(s.name, wire.StateNotReady, wire.ReasonUnhealthy)
		s.push(harness.App(s.name, "helm: {timeoutSeconds: 1, values: {message: two, image: 'app:two'}}"))
		s.exits(1, "source", "sync", s.name)

		s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s},
  spec: {from: {source: %s, auto: true}, targets: [{clusterName: prod}]}}`, to, s.name)))
		mend()
		s.push(serving(s.name, "three"))
		s.exits(0, "source", "sync", s.name)
		prod.AwaitAppMessage(s.name, "three")
		s.watch(0, to)
		assert.Equal(t, 1, prod.Deployed(harness.Namespace)[s.name], "the version that crashed came first")
	})

	t.Run("bundles that are named after their source", func(t *testing.T) {
		s := newStaged(t, fleet, "named")
		object := func(name string) string {
			return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
		}
		s.push(remotes.Files{
			"db/map.yaml": object("named-db"), "db/fleet.yaml": "defaultNamespace: " + harness.Namespace,
			"web/map.yaml": object("named-web"), "web/fleet.yaml": "dependsOn: [{name: named-db}]\ndefaultNamespace: " + harness.Namespace,
		})
		to := pair(s, "", "")
		s.exits(0, "promote", s.name, "--to", to)
		var releases []string
		for name := range prod.Deployed(harness.Namespace) {
			if strings.HasPrefix(name, s.name) {
				releases = append(releases, name)
			}
		}
		assert.ElementsMatch(t, []string{"named-prod-db", "named-prod-web"}, releases)
	})
}

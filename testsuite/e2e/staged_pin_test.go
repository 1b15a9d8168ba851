package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestStagedRollbacksAndPins(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod", "env=prod")

	t.Run("a rollback with Git down, and the way forward again", func(t *testing.T) {
		s := newStaged(t, fleet, "back")
		one := s.push(saying("back-web", "one"), saying("back-db", "one"))
		s.deploy(0, canaryFirst)
		for _, message := range []string{"two", "three"} {
			s.push(saying("back-web", message), saying("back-db", message))
			s.deploy(0, canaryFirst)
		}
		uid := uidOf(t, prod, "back-web")
		down := remotes.Serve(remotes.Options{}, http.NotFoundHandler())
		t.Cleanup(down.Close)
		require.NotZero(t, s.Run("deploy", down.URL+"/back.git", "--name", s.name, "--all", "--yes").Code)

		back := s.exits(0, "rollback", s.name, "--to", one[:8], "--bundle", "back-web", "--reason", "INC-7")
		assert.Equal(t, []string{"one", "one"}, messagesOf("back-web", canary, prod))
		assert.Equal(t, []string{"three", "three"}, messagesOf("back-db", canary, prod))
		assert.Equal(t, uid, uidOf(t, prod, "back-web"))
		assert.Equal(t, one, prod.Reported("back-web").Commit)
		assert.Contains(t, s.Must("status", "prod").Stdout, "(pinned)")
		assert.Contains(t, s.Must("status").Stdout, back.Name()+": back-web on all clusters")
		assert.Contains(t, s.Must("audit").Stdout, "INC-7")

		s.push(saying("back-web", "four"), saying("back-db", "four"))
		assert.Contains(t, s.Must("plan", s.repo.URL, "--name", s.name, "--all").Stdout, "INC-7")
		s.approve(s.exits(3, s.args(approvedProduction)...))
		assert.Equal(t, []string{"one", "one"}, messagesOf("back-web", canary, prod))
		assert.Equal(t, []string{"four", "four"}, messagesOf("back-db", canary, prod))
		assert.Len(t, harness.JSON[api.SourceDetail](s.Fleet, "source", "show", s.name).Versions, 4)

		forward := s.exits(3, "unpin", s.name)
		assert.Equal(t, []string{"four", "one"}, messagesOf("back-web", canary, prod))
		s.approve(forward)
		assert.Equal(t, "four", prod.Message("back-web"))
		assert.NotZero(t, s.Run("unpin", s.name).Code, "nothing is pinned")
	})

	t.Run("a pin by selector", func(t *testing.T) {
		s := newStaged(t, fleet, "held")
		s.say("one")
		s.deploy(0, canaryFirst)
		assert.Contains(t, s.Run("pin", s.name).Stderr, "--reason")
		assert.Contains(t, s.Run("pin", s.name, "--selector", "env=prd", "--reason", "sale").Stderr, "matches no cluster")
		s.exits(0, "pin", s.name, "--selector", "env=prod", "--for", "3d", "--reason", "sale")

		s.say("two")
		s.deploy(0, canaryFirst)
		assert.Equal(t, []string{"two", "one"}, messagesOf(s.name, canary, prod))
		assert.Equal(t, 1, prod.Deployed(harness.Namespace)[s.name])
		assert.Regexp(t, `all bundles on prod, by \S+, until .*: sale`, s.Must("source", "show", s.name).Stdout)

		s.exits(0, "rollback", s.name, "--to", "1", "--cluster", "canary")
		assert.Equal(t, "one", canary.Message(s.name))
		onProd := harness.JSON[[]api.Rollout](s.Fleet, "rollout", "list", s.name, "--cluster", "prod", "--since", "1h")
		assert.Len(t, onProd, 2, "the rollback and the pin did not touch it")
		assert.Empty(t, harness.JSON[[]api.Rollout](s.Fleet, "rollout", "list", s.name, "--until", "1h"))
	})
}

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestStagedNothingThatWasTakenBackReturnsUnasked(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")

	// shipBad rolls out a good and then a bad version of a bundle, beside another bundle.
	shipBad := func(s staged) {
		s.push(saying(s.name, "good"), saying(s.name+"-other", "one"))
		s.deploy(0, "")
		s.say("bad")
		s.deploy(0, "")
	}
	addHeir := func(s staged) {
		s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s-heir},
  spec: {repo: %q, paths: [%[1]s], targets: [{clusterSelector: {}}]}}`, s.name, s.repo.URL)))
		s.Await("the heir waits for the release", func() bool { return edge.TimesLogged(`"source":"`+s.name+`-heir","release"`) > 0 })
	}

	t.Run("by an unpin", func(t *testing.T) {
		s := newStaged(t, fleet, "unpinned")
		shipBad(s)
		s.exits(0, "rollback", s.name, "--to", "1")
		s.push(saying(s.name+"-other", "two"))
		s.deploy(0, "")
		s.say("mended")
		early := s.Run("unpin", s.name)
		assert.Equal(t, 3, early.Code, early)
		assert.Contains(t, early.Stderr, "what unpinned/3 rolled back")
		s.exits(0, "unpin", s.name, "--bundle", s.name+"-other")
		assert.Equal(t, "good", edge.Message(s.name))

		s.deploy(0, "")
		s.exits(0, "unpin", s.name)
		assert.Equal(t, "mended", edge.Message(s.name))
	})

	t.Run("by a rename", func(t *testing.T) {
		s := newStaged(t, fleet, "renamed")
		shipBad(s)
		s.exits(0, "rollback", s.name, "--to", "1")
		addHeir(s)
		asked := s.Run("source", "remove", s.name)
		assert.Equal(t, 3, asked.Code, asked)
		assert.Contains(t, asked.Stderr, "renamed/3 holds renamed back on edge")
		assert.Equal(t, "good", edge.Message(s.name))

		s.Must("source", "remove", s.name, "--yes")
		edge.AwaitAppMessage(s.name, "bad")
	})

	t.Run("by a split", func(t *testing.T) {
		s := newStaged(t, fleet, "split")
		shipBad(s)
		s.exits(0, "rollout", "undo", s.numbered(2))
		addHeir(s)
		narrowed := s.exits(3, s.args("", "--path", s.name+"-other")...)
		assert.Contains(t, narrowed.Step, "the source split-heir, which would bring back what split/3 has undone")
		assert.Equal(t, "good", edge.Message(s.name))
	})
}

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
	addHeir := func(s staged, cluster string) {
		s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s-heir},
  spec: {repo: %q, paths: [%[1]s], targets: [{clusterName: %[3]s}]}}`, s.name, s.repo.URL, cluster)))
	}
	asks := func(s staged, says string, args ...string) {
		asked := s.Run(args...)
		assert.Equal(t, 3, asked.Code, asked)
		assert.Contains(t, asked.Output(), says)
		assert.Equal(t, "good", edge.Message(s.name))
	}

	t.Run("by an unpin", func(t *testing.T) {
		s := newStaged(t, fleet, "unpinned")
		shipBad(s)
		s.push(saying(s.name+"-other", "two"))
		s.deploy(0, "")
		s.exits(0, "rollback", s.name, "--to", "1")
		s.push(saying(s.name+"-other", "three"))
		s.deploy(0, "")
		s.say("mended")
		asks(s, "what was rolled back of unpinned:", "unpin", s.name)
		s.exits(0, "unpin", s.name, "--bundle", s.name+"-other")

		s.deploy(0, "")
		s.exits(0, "unpin", s.name)
		assert.Equal(t, "mended", edge.Message(s.name))
	})

	t.Run("by an unpin after the fix was aborted", func(t *testing.T) {
		s := newStaged(t, fleet, "aborted")
		shipBad(s)
		s.exits(0, "rollback", s.name, "--to", "1", "--bundle", s.name)
		s.push(saying(s.name, "mended"), saying(s.name+"-other", "two"))
		s.Must("rollout", "abort", s.deploy(3, "waves: [{name: all, approval: true}]"))
		asks(s, "what was rolled back of aborted:", "unpin", s.name)
	})

	t.Run("by an unpin of a label", func(t *testing.T) {
		s := newStaged(t, fleet, "labelled")
		s.Must("cluster", "label", "edge", "says=good", "--yes")
		s.say("${ .ClusterLabels.says }")
		s.deploy(0, "")
		s.Must("cluster", "label", "edge", "says=bad", "--yes")
		s.watch(0, s.numbered(2))
		s.exits(0, "rollback", s.name, "--to", "1")
		asks(s, "what was rolled back of labelled:", "unpin", s.name)
		s.exits(0, "unpin", s.name, "--yes")
		assert.Equal(t, "bad", edge.Message(s.name))
	})

	t.Run("by a rename", func(t *testing.T) {
		s := newStaged(t, fleet, "renamed")
		shipBad(s)
		s.exits(0, "rollback", s.name, "--to", "1")
		addHeir(s, "edge")
		asks(s, "renamed/3 holds renamed back on edge", "source", "remove", s.name)
		s.Must("source", "remove", s.name, "--yes")
		edge.AwaitAppMessage(s.name, "bad")
	})

	t.Run("by a split", func(t *testing.T) {
		s := newStaged(t, fleet, "split")
		shipBad(s)
		s.exits(0, "rollout", "undo", s.numbered(2))
		addHeir(s, "edge")
		asks(s, "the source split-heir, which would deploy what split/3 holds back", s.args("", "--path", s.name+"-other")...)
	})

	t.Run("by a split that a rollback has put off", func(t *testing.T) {
		for cluster, fault := range map[string]string{"edge": "would deploy what", "egde": "does not reach the cluster edge"} {
			s := newStaged(t, fleet, "put-off-"+cluster)
			shipBad(s)
			s.exits(0, "rollback", s.name, "--to", "1")
			addHeir(s, cluster)
			s.deploy(0, "", "--path", s.name+"-other")
			asks(s, fault, "unpin", s.name)
		}
	})
}

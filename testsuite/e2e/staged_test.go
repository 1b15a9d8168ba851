package e2e

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// The staged_*_test.go files show rollouts in waves. Their subtests share
// clusters, and each has a source and releases of its own.

const (
	canaryWave  = "{name: canary, clusterSelector: {matchLabels: {ring: canary}}}"
	canaryFirst = "waves: [" + canaryWave + ", {name: production}]\n"
	// approvedProduction is canaryFirst with a gate that waits for a person.
	approvedProduction = "waves: [" + canaryWave + ", {name: production, approval: true}]\n"
	undoOnFailure      = "onFailure: undo\n"
	// brokenImage is Helm options that soon fail.
	brokenImage = "{timeoutSeconds: 3, values: {message: bad, image: 'app:broken'}}"
)

// staged is a source with a repository of the same name.
type staged struct {
	*harness.Fleet
	t    *testing.T
	name string
	repo *remotes.Repo
}

func newStaged(t *testing.T, fleet *harness.Fleet, name string) staged {
	return staged{Fleet: fleet.In(t), t: t, name: name, repo: fleet.Git.Repo(name)}
}

// saying returns a bundle with a ConfigMap that holds the message.
func saying(bundle, message string) remotes.Files {
	return harness.App(bundle, fmt.Sprintf("helm: {values: {message: %q}}", message))
}

// serving is saying with a Deployment too.
func serving(bundle, message string, lines ...string) remotes.Files {
	return harness.App(bundle, append(lines, fmt.Sprintf("helm: {values: {message: %q, image: 'app:%s'}}", message, message))...)
}

func brokenOn(cluster string) string {
	return "targetCustomizations: [{clusterName: " + cluster + ", helm: " + brokenImage + "}]"
}

func (s staged) push(files ...remotes.Files) string {
	return s.repo.Commit("Change "+s.name, harness.Merge(files...))
}

// say pushes the source's one bundle with a new message.
func (s staged) say(message string) string { return s.push(saying(s.name, message)) }

func (s staged) file(content string) string {
	return filepath.Join(s.Folder(remotes.Files{"file.yaml": content}), "file.yaml")
}

// args are those of deploy, with a rollout block unless it is empty. The block replaces the last, whatever that had.
func (s staged) args(block string, flags ...string) []string {
	args := append([]string{"deploy", s.repo.URL, "--name", s.name, "--all", "--yes"}, flags...)
	if block != "" {
		args = append(args, "--rollout", s.file(block))
	}
	return args
}

// deploy waits for a rollout, which must end with the exit code, and returns its name.
func (s staged) deploy(code int, block string, flags ...string) string {
	s.t.Helper()
	return s.exits(code, s.args(block, flags...)...).Name()
}

// start is deploy without the wait.
func (s staged) start(block string) string {
	s.t.Helper()
	return s.deploy(0, block, "--detach")
}

// exits runs a command that waits for a rollout, and returns the rollout.
func (s staged) exits(code int, args ...string) api.Rollout {
	s.t.Helper()
	result := s.Run(append(args, "-o", "json")...)
	require.Equal(s.t, code, result.Code, result.String())
	return printedJSON[api.Rollout](s.t, result)
}

func (s staged) watch(code int, rollout string) api.Rollout {
	s.t.Helper()
	return s.exits(code, "rollout", "watch", rollout)
}

// approve opens the gate at which a rollout waits, and waits for the rollout to succeed.
func (s staged) approve(r api.Rollout) {
	s.t.Helper()
	s.Must("rollout", "approve", r.Name(), "--gate", r.GateID)
	s.watch(0, r.Name())
}

// awaitStep waits until a rollout says that it is doing something.
func (s staged) awaitStep(rollout, step string) (r api.Rollout) {
	s.t.Helper()
	s.Await(rollout+" is "+step, func() bool {
		r = s.Rollout(rollout)
		reached := strings.Contains(r.Step, step)
		require.True(s.t, reached || !r.State.Ended(), "%s ended before it was %s: %s", rollout, step, r.Step)
		return reached
	})
	return r
}

func (s staged) awaitEnd(rollout string) (r api.Rollout) {
	s.t.Helper()
	s.Await(rollout+" has ended", func() bool {
		r = s.Rollout(rollout)
		return r.State.Ended()
	})
	return r
}

// awaitMessage waits until the source's one bundle has the message on a cluster.
func (s staged) awaitMessage(m *harness.Member, message string) {
	s.t.Helper()
	s.Await(fmt.Sprintf("%s says %q on %s", s.name, message, m.Name), func() bool { return m.Message(s.name) == message })
}

func (s staged) numbered(number int) string { return fmt.Sprintf("%s/%d", s.name, number) }

// messagesOf returns what a bundle's ConfigMap holds on each cluster.
func messagesOf(bundle string, members ...*harness.Member) []string {
	messages := make([]string, len(members))
	for i, m := range members {
		messages[i] = m.Message(bundle)
	}
	return messages
}

func waveNames(r api.Rollout) []string {
	names := make([]string, len(r.Waves))
	for i, wave := range r.Waves {
		names[i] = wave.Name
	}
	return names
}

func printedJSON[T any](t *testing.T, result harness.Result) (out T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &out), result.String())
	return out
}

// requireOneAtATime checks in a rollout's history that it applied on these
// clusters in this order, and began on each only when the last was done.
func (s staged) requireOneAtATime(rollout string, clusters ...string) {
	s.t.Helper()
	var (
		order []string
		done  int64
	)
	for _, activity := range s.History(s.RolloutID(rollout), "").Activities() {
		if activity.Type == wire.ActivityApply {
			require.Greater(s.t, activity.Scheduled, done, "%s began beside another cluster", activity.Queue)
			order, done = append(order, path.Base(activity.Queue)), activity.Completed
		}
	}
	require.Equal(s.t, clusters, slices.Compact(order))
}

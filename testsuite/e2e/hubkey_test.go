package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// listedKey is a line of `slipway-worker key list`.
type listedKey struct {
	ID, State      string
	WorkersWithout []string
}

func listKeys(t *testing.T, fleet *harness.Fleet, flags ...string) (keys []listedKey) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(fleet.MustMaintain(append([]string{"key", "list", "-o", "json"}, flags...)...).Stdout), &keys))
	return keys
}

// writeKeys replaces a key file at once, as Kubernetes does.
func writeKeys(t *testing.T, path string, keys ...string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path+".new", []byte(strings.Join(keys, "")), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}

func awaitLogged(t *testing.T, fleet *harness.Fleet, log, text string) {
	t.Helper()
	fleet.Await("the worker logs: "+text, func() bool {
		lines, err := os.ReadFile(log)
		require.NoError(t, err)
		return strings.Contains(string(lines), text)
	})
}

func TestTheHubsKeyRotatesUnderRunningRollouts(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	edge, file := fleet.Join("edge"), filepath.Join(fleet.Hub.Data, "hub.key")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	old, replacement := string(text), fleet.MustMaintain("key", "new").Stdout
	assert.Contains(t, fleet.Maintain("key", "rotate").Stderr, "holds only one key")
	assert.Contains(t, fleet.Maintain("key", "list", "--data", t.TempDir()).Stderr, "no worker has started")
	assert.Contains(t, fleet.Maintain("key", "list", "--key-file", file+".typo").Stderr, "does not exist")
	assert.NoFileExists(t, file+".typo")

	// Each holds a task that was signed with the old key.
	hold := func(s staged) (rollout string, release func()) {
		s.push(serving(s.name, "held"))
		release = edge.Hold(harness.Namespace, s.name)
		rollout = s.start("")
		fleet.Await(s.name+" is being applied", func() bool {
			deployment := edge.Deployment(harness.Namespace, s.name)
			return deployment != nil && edge.Message(s.name) == "held"
		})
		return rollout, release
	}
	brief, long := newStaged(t, fleet, "brief"), newStaged(t, fleet, "long")
	brief.say("before")
	brief.deploy(0, "")
	briefRollout, releaseBrief := hold(brief)
	longRollout, releaseLong := hold(long)

	writeKeys(t, file, replacement)
	awaitLogged(t, fleet, fleet.Hub.Log, "keeps the keys that it has")
	fleet.Must("rollout", "show", briefRollout)
	assert.Equal(t, "Missing", listKeys(t, fleet)[1].State)

	writeKeys(t, file, old, replacement)
	assert.Contains(t, fleet.MustMaintain("key", "rotate").Stdout, "The others can go")
	keys := listKeys(t, fleet)
	assert.Equal(t, []string{"Unused", "InUse"}, []string{keys[0].State, keys[1].State})
	releaseBrief()
	brief.watch(0, briefRollout)
	assert.Equal(t, 1, applyAttempts(fleet, briefRollout), "the overlap covers a task")

	writeKeys(t, file, replacement)
	both := fleet.Documents(old + replacement)
	fleet.Await("the worker drops the old key", func() bool { return len(listKeys(t, fleet, "--key-file", both)[0].WorkersWithout) == 1 })
	releaseLong()
	long.watch(0, longRollout)
	assert.Greater(t, applyAttempts(fleet, longRollout), 1, "a task that outlives its key is handed out again")
	assert.Equal(t, map[string]int{"brief": 2, "long": 1}, edge.Deployed(harness.Namespace))

	require.NoError(t, fleet.Hub.Stop())
	writeKeys(t, file, old)
	assert.Contains(t, fleet.RefusedStart(&fleet.Hub.Daemon), "another key")
	writeKeys(t, file, replacement)
	fleet.StartHub()
	fleet.Must("rollout", "undo", briefRollout)
	brief.awaitMessage(edge, "before")
}

// applyAttempts counts how often a rollout handed out an Apply.
func applyAttempts(fleet *harness.Fleet, rollout string) (attempts int) {
	history := fleet.History(fleet.RolloutID(rollout), "")
	for _, event := range history {
		if started := event.GetActivityTaskStartedEventAttributes(); started != nil &&
			history[started.GetScheduledEventId()-1].GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == wire.ActivityApply {
			attempts += int(started.GetAttempt())
		}
	}
	return attempts
}

func TestManyWorkersChangeKeysTogether(t *testing.T) {
	t.Parallel()
	stack := harness.NewStack(t, 3)
	first, late, cutOff := stack.Workers[0], stack.Workers[1], stack.Workers[2]

	// Given no key, the first worker makes one, and says who else needs it.
	first.Env = append(first.Env, "SLIPWAY_KEY_FILE=")
	require.NoError(t, first.Start(t.Context()))
	files := []string{filepath.Join(first.Data, "hub.key"), stack.KeyFile, stack.KeyFile + ".other"}
	first.Env = append(first.Env, "SLIPWAY_KEY_FILE="+files[0])
	cutOff.Args = append(cutOff.Args, "--key-file", files[2])
	text, err := os.ReadFile(files[0])
	require.NoError(t, err)
	old, replacement := string(text), stack.Must("key", "new")
	writeKeys(t, files[1], old)
	writeKeys(t, files[2], old)
	require.NoError(t, late.Daemon.Start())
	require.NoError(t, cutOff.Daemon.Start())
	fleet := stack.Fleet()
	awaitLogged(t, fleet, first.Log, "give it to every worker")
	added := 0
	write := func(workers ...*local.Hub) {
		for _, w := range workers {
			added++
			stack.Through(w).JoinToken(fmt.Sprint("c", added))
		}
		for _, w := range workers {
			assert.Len(t, harness.JSON[[]api.Cluster](stack.Through(w), "cluster", "list"), added)
		}
	}
	write(first, late, cutOff)

	writeKeys(t, files[0], old, replacement)
	progress, err := os.Create(filepath.Join(fleet.Dir, "rotate.log"))
	require.NoError(t, err)
	defer progress.Close()
	rotate := exec.CommandContext(t.Context(), first.Path, "key", "rotate", "--data", first.Data)
	rotate.Env, rotate.Stderr = local.Environment(first.Env...), progress
	require.NoError(t, rotate.Start())
	awaitLogged(t, fleet, progress.Name(), late.Address)
	write(first, late, cutOff)
	assert.Regexp(t, `InUse.*\n.*Unused`, stack.Must("key", "list"))

	writeKeys(t, files[1], old, replacement)
	// This is what a minute without the database would do to a worker's note.
	fleet.Await("the worker that missed the rotation gives up", func() bool {
		postgresTool(t, stack, "psql", "-X", "-c", "DELETE FROM key_holders WHERE worker LIKE '%"+cutOff.Address+"%'", databaseOf(t, stack))
		return !cutOff.Running()
	})
	require.NoError(t, rotate.Wait())
	assert.Contains(t, process.Tail(cutOff.Log, 1), "which the key file lacks: add it to "+files[2])
	write(first, late)

	for _, file := range files {
		writeKeys(t, file, replacement)
	}
	require.NoError(t, cutOff.Start(t.Context()))
	write(first, late, cutOff)
}

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// runWithToken runs the CLI as a CI job does, with a token in its variable.
func runWithToken(t *testing.T, fleet *harness.Fleet, token string, args ...string) harness.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := fleet.Command(ctx, args...)
	var stdout, stderr strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "SLIPWAY_TOKEN="+token), &stdout, &stderr
	_ = cmd.Run() // The exit code says.
	return harness.Result{Args: args, Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

func TestADeployerWorksWithinItsRoleAndIsRecorded(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	ci, ana := "ci-"+fleet.Workspace, "ana-"+fleet.Workspace
	deployer := fleet.Must("token", "create", ci, "--role", "deployer").Stdout
	admin := fleet.Must("token", "create", ana, "--role", "admin", "--ttl", "1h").Stdout
	expect := func(token string, code int, says string, args ...string) {
		t.Helper()
		got := runWithToken(t, fleet, token, args...)
		require.Equal(t, code, got.Code, got.String())
		assert.Contains(t, got.Output(), says)
	}
	deploy := func(message string, more ...string) []string {
		return append([]string{"deploy", fleet.Folder(harness.App("web", "helm: {values: {message: "+message+"}}")), "--name", "site", "--all"}, more...)
	}

	expect(deployer, 0, "succeeded", deploy("one")...)
	assert.Equal(t, "one", edge.Message("web"))
	expect(deployer, 1, "takes the role admin", "cluster", "remove", "edge")
	expect(deployer, 1, "works only in "+fleet.Workspace, "status", "--workspace", "elsewhere")

	policy := filepath.Join(t.TempDir(), "rollout.yaml")
	require.NoError(t, os.WriteFile(policy, []byte(`freezes: [{from: "2020-01-01", to: "2099-01-01"}]`), 0o600))
	expect(deployer, 0, "site/2", deploy("hunter2", "--rollout", policy, "--detach")...)
	fleet.Await("the rollout meets the freeze", func() bool { return strings.Contains(fleet.Rollout("site/2").Step, "2099") })
	override := []string{"rollout", "approve", "site/2", "--override", "window", "--reason", "INC-7"}
	expect(deployer, 1, "overriding a window takes the role admin", override...)
	expect(deployer, 1, "would change the windows or freezes", deploy("hunter2")...)
	expect(deployer, 0, "Paused", "rollout", "pause", "site/2")
	assert.Regexp(t, `Paused by:? +`+ci, fleet.Must("rollout", "show", "site/2").Stdout)
	expect(admin, 0, "Resumed", "rollout", "resume", "site/2")
	assert.Equal(t, "one", edge.Message("web"))
	expect(admin, 0, "Approved", override...)
	expect(deployer, 0, "succeeded", "rollout", "watch", "site/2")
	assert.Equal(t, "hunter2", edge.Message("web"))
	assert.Regexp(t, `(?s)Started.* by `+ci+`\n.*Approved.*by `+ana, fleet.Must("rollout", "show", "site/2").Stdout)

	expect(deployer, 0, "site/3", deploy("three", "--rollout", policy, "--detach")...)
	fleet.Await("the rollout meets the freeze", func() bool { return strings.Contains(fleet.Rollout("site/3").Step, "2099") })
	expect(admin, 0, "", "rollout", "abort", "site/3")
	expect(deployer, 1, "aborted by "+ana, "rollout", "watch", "site/3")

	expect(admin, 1, "outlasts", "token", "rotate", ci)
	fleet.Must("token", "revoke", ci)
	expect(deployer, 1, "does not accept the token in SLIPWAY_TOKEN: the token was revoked", "status")

	var log []string
	for _, e := range slices.Backward(harness.JSON[[]api.AuditEntry](fleet, "audit")) {
		assert.NotContains(t, e.Detail, "hunter2")
		if e.Action != "upload" {
			log = append(log, strings.Join([]string{e.By, e.Action, e.Subject, string(e.Result)}, " "))
		}
	}
	assert.Equal(t, []string{
		"admin cluster add edge Done", "(join token) cluster join edge Done",
		"admin token create " + ci + " Done", "admin token create " + ana + " Done",
		ci + " deploy site Done", ci + " deploy site Done", ci + " rollout approve site/2 Refused", ci + " deploy site Refused",
		ci + " rollout pause site/2 Done", ana + " rollout resume site/2 Done", ana + " rollout approve site/2 Done",
		ci + " deploy site Done", ana + " rollout abort site/3 Done", "admin token revoke " + ci + " Done",
	}, log)
}

func TestTheAdminTokenRotatesAndThereIsAWayBackIn(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	save := func(text []byte, err error) string {
		t.Helper()
		require.NoError(t, err)
		file := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(file, text, 0o600))
		return file
	}
	works := func(config string) bool { return fleet.Run("cluster", "list", "--config", config).Code == 0 }
	assert.Contains(t, fleet.Run("token", "revoke", "admin").Stderr, "is the last admin's token")

	first := save(os.ReadFile(fleet.Hub.Config()))
	fleet.Must("token", "rotate", "admin")
	assert.True(t, works(first), "during the overlap")
	assert.Contains(t, fleet.Run("token", "rotate", "admin", "--config", first).Stderr, "outlasts the one in use")
	fleet.Must("token", "rotate", "admin", "--overlap", "0")
	assert.False(t, works(first), "after it")
	assert.True(t, works(fleet.Hub.Config()))

	adminConfig := func(more ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), fleet.Hub.Path, slices.Concat([]string{"admin-config"}, fleet.Hub.Args, more)...)
		cmd.Env = local.Environment()
		return cmd
	}
	spare := save(adminConfig().Output())
	assert.True(t, works(fleet.Hub.Config()), "admin-config leaves the other tokens alone")
	fleet.Must("token", "revoke", "admin", "--config", spare)
	assert.False(t, works(fleet.Hub.Config()))
	assert.True(t, works(spare))

	mistyped := t.TempDir()
	said, err := adminConfig("--data", mistyped).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(said), "no worker has started on this store")
	left, err := os.ReadDir(mistyped)
	require.NoError(t, err)
	assert.Empty(t, left)
}

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// These scenarios link the programs, which would starve the others, so they are not parallel.

func commandOutput(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %v: %s%s", program, args, out, &stderr)
	return strings.TrimSpace(string(out))
}

// checkInstalled has the programs of a folder report their version and deploy a bundle, away from the checkout.
func checkInstalled(t *testing.T, dir, version string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, name := range []string{local.CLI, local.Worker, local.Agent} {
		assert.Equal(t, name+" version "+version, commandOutput(t, "", nil, filepath.Join(dir, name), "--version"))
	}
	fleet := harness.New(t)
	hub, err := local.NewHub(t.Context(), dir, fleet.Dir)
	require.NoError(t, err)
	t.Cleanup(hub.Kill)
	fleet.Hub = hub
	fleet.StartHub()
	edge := fleet.Join("edge")

	fleet.Must("deploy", fleet.Folder(harness.App("web", "helm: {values: {message: installed}}")), "--name", "site", "--all")

	assert.Equal(t, "installed", edge.Message("web"))
	assert.Contains(t, fleet.Must("cluster", "add", "next", "-o", "manifest", "--image", "agent:1").Stdout, "kind: Deployment")
}

func TestTheProgramsOfAnArchiveDeploy(t *testing.T) {
	root, err := local.Root()
	require.NoError(t, err)
	const version = "v0.0.0-archive"
	dir, host := t.TempDir(), strings.Fields(commandOutput(t, root, nil, "go", "env", "GOOS", "GOARCH"))

	commandOutput(t, root, nil, "make", "dist", "VERSION="+version, "PLATFORMS="+strings.Join(host, "/"), "DIST="+dir)

	name := "slipway_" + version + "_" + strings.Join(host, "_")
	assert.Equal(t, name+".tar.gz: OK\nslipway-agent-0.0.0-archive.tgz: OK\nslipway-worker-0.0.0-archive.tgz: OK",
		commandOutput(t, dir, []string{"LC_ALL=C"}, "sha256sum", "--check", "slipway_"+version+"_checksums.txt"))
	commandOutput(t, dir, nil, "tar", "-xzf", name+".tar.gz")
	for _, file := range []string{"LICENSE", "README.md"} {
		assert.Equal(t, readText(t, filepath.Join(root, file)), readText(t, filepath.Join(dir, name, file)))
	}
	checkInstalled(t, filepath.Join(dir, name), version)
}

func TestTheProgramsOfGoInstallDeploy(t *testing.T) {
	root, err := local.Root()
	require.NoError(t, err)
	const owner, version = "github.com/slipway-cd", "v0.0.0-installed"
	dir := t.TempDir()
	repo, cache, bin := filepath.Join(dir, "slipway"), filepath.Join(dir, "modules"), filepath.Join(dir, "bin")
	config := filepath.Join(dir, "gitconfig")
	require.NoError(t, os.WriteFile(config, []byte("[user]\nname = Test\nemail = test@example.com\n"+
		"[url \"file://"+dir+"/\"]\ninsteadOf = https://"+owner+"/\n"), 0o600))
	env := []string{
		"GIT_CONFIG_GLOBAL=" + config, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GOPRIVATE=" + owner, "GONOPROXY=" + owner, "GOSUMDB=off", "GOMODCACHE=" + cache, "GOBIN=" + bin, "CGO_ENABLED=0",
		// With -trimpath, the build cache does not mind where the modules are.
		"GOFLAGS=-trimpath -modcacherw",
	}
	commandOutput(t, dir, env, "git", "init", "--bare", repo)
	for _, args := range [][]string{{"add", "--all"}, {"commit", "-m", "The working tree"}, {"tag", version}} {
		commandOutput(t, root, env, "git", append([]string{"--git-dir", repo, "--work-tree", root}, args...)...)
	}
	// The made-up version must never reach the user's module cache, whose other modules save a download.
	linkAllBut(t, commandOutput(t, root, nil, "go", "env", "GOMODCACHE"), cache, owner, "cache/download/"+owner, "cache/vcs")

	commandOutput(t, dir, env, "go", "install", owner+"/slipway/cmd/...@"+version)

	assert.DirExists(t, filepath.Join(cache, owner, "slipway@"+version))
	checkInstalled(t, bin, version)
}

// linkAllBut makes a folder that holds, by links, all that another does but for some paths.
func linkAllBut(t *testing.T, from, to string, paths ...string) {
	t.Helper()
	require.NoError(t, os.Mkdir(to, 0o750))
	entries, err := os.ReadDir(from)
	require.NoError(t, err)
	for _, entry := range entries {
		name, excluded := entry.Name(), false
		var below []string
		for _, path := range paths {
			excluded = excluded || path == name
			if rest, ok := strings.CutPrefix(path, name+"/"); ok {
				below = append(below, rest)
			}
		}
		switch {
		case excluded:
		case len(below) > 0:
			linkAllBut(t, filepath.Join(from, name), filepath.Join(to, name), below...)
		default:
			require.NoError(t, os.Symlink(filepath.Join(from, name), filepath.Join(to, name)))
		}
	}
}

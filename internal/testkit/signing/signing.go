// Package signing makes keys and signatures with the real git, gpg, ssh-keygen and cosign.
// The programs see none of the user's settings, keys or agents.
package signing

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

// shell runs programs in a folder, which is also their home.
type shell struct {
	t   testing.TB
	dir string
	env []string
}

func newShell(t testing.TB) shell {
	// Not t.TempDir, whose path may be too long for gpg-agent's socket.
	dir, err := os.MkdirTemp("", "signing") //nolint:usetesting // See above.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return shell{t: t, dir: dir, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}}
}

func (s shell) find(name string) string {
	s.t.Helper()
	path, err := programs.Find(s.t.Context(), name)
	require.NoError(s.t, err)
	return path
}

// run returns what a program prints, less the space around it.
func (s shell) run(input, program string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = s.dir, s.env, strings.NewReader(input), &stderr
	out, err := cmd.Output()
	require.NoError(s.t, err, "%s: %s", cmd, &stderr)
	return strings.TrimSpace(string(out))
}

func (s shell) read(path string) string {
	s.t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(s.t, err)
	return string(data)
}

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-cd/slipway/internal/testkit/manual"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)\n```")
	fileComment = regexp.MustCompile(`^# (\S+)\n`)
	exitComment = regexp.MustCompile(`(?m)^(.*?) +# exits with (\d)$`)
	exportLine  = regexp.MustCompile(`(?m)^export .*`)
	urlHost     = regexp.MustCompile(`https?://([\w.-]+)`)
)

// block is a fenced block of a page.
type block struct{ kind, text string }

// reader follows a page of the manual, block by block:
//
//   - An sh block is run. Each command must succeed, unless its line ends with "# exits with N".
//   - A yaml block is saved as the file that its first line names.
//   - Each line of a text block must be in the output of the sh block before it.
//
// The test fails if it ends with a block left over.
type reader struct {
	t *testing.T
	// dir and env are those of the reader's shell. Env may be changed between blocks.
	dir string
	env []string
	// moved has pairs of a text on the page and what stands for it here, such as an example's address.
	moved []string

	blocks          []block
	exports, output string
}

func newReader(t *testing.T, page, dir string, env []string) *reader {
	t.Helper()
	r := &reader{t: t, dir: dir, env: env}
	for _, match := range fencedBlock.FindAllStringSubmatch(manual.Read(t, page), -1) {
		// A text block before any command is a picture.
		if match[1] != "text" || len(r.blocks) > 0 {
			r.blocks = append(r.blocks, block{match[1], match[2]})
		}
	}
	t.Cleanup(func() {
		if !t.Failed() {
			assert.Empty(t, r.blocks, "the test leaves these blocks of %s out", page)
		}
	})
	return r
}

// openGuide returns a reader in an empty folder, who is the fleet's admin and has kubectl and helm.
func openGuide(t *testing.T, fleet *harness.Fleet, page string) *reader {
	t.Helper()
	home := t.TempDir()
	bin := filepath.Join(home, "bin")
	require.NoError(t, os.Mkdir(bin, 0o700))
	for _, name := range []string{"kubectl", "helm"} {
		path, err := programs.Find(t.Context(), name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	path := strings.Join([]string{bin, filepath.Dir(fleet.Hub.Path), os.Getenv("PATH")}, string(os.PathListSeparator))
	r := newReader(t, page, home, local.Environment(
		"PATH="+path, "HOME="+home, "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "GIT_CONFIG_NOSYSTEM=1",
		"SLIPWAY_CONFIG="+fleet.Hub.Config(), "SLIPWAY_WORKSPACE="+fleet.Workspace))
	r.moved = []string{"https://git.example.com", fleet.Git.URL, "https://hub.example.com", fleet.Hub.URL()}
	return r
}

// reach makes the member's cluster kubectl's current one, and that of each named context.
func (r *reader) reach(m *harness.Member, contexts ...string) {
	r.t.Helper()
	config, err := clientcmd.LoadFromFile(m.Kubeconfig)
	require.NoError(r.t, err)
	for _, name := range contexts {
		config.Contexts[name] = config.Contexts[config.CurrentContext]
	}
	file := filepath.Join(r.t.TempDir(), "kubeconfig")
	require.NoError(r.t, clientcmd.WriteToFile(*config, file))
	r.env = append(r.env, "KUBECONFIG="+file)
}

// asStranger returns the shell's variables for someone with a new home folder, who has not signed in.
func (r *reader) asStranger(more ...string) []string {
	return slices.Concat(r.env, []string{"HOME=" + r.t.TempDir(), "SLIPWAY_CONFIG="}, more)
}

func (r *reader) write(name, text string) {
	r.t.Helper()
	file := filepath.Join(r.dir, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(r.t, os.WriteFile(file, []byte(text), 0o600))
}

// take returns the next block, with its addresses moved to loopback.
func (r *reader) take() block {
	r.t.Helper()
	require.NotEmpty(r.t, r.blocks, "the page has no more blocks")
	b := r.blocks[0]
	r.blocks, b.text = r.blocks[1:], strings.NewReplacer(r.moved...).Replace(b.text)
	for _, match := range urlHost.FindAllStringSubmatch(b.text, -1) {
		require.Equal(r.t, "127.0.0.1", match[1], "the test must move this address:\n%s", b.text)
	}
	return b
}

// shell returns a script unstarted, after the exports of the blocks so far.
func (r *reader) shell(script string) *exec.Cmd {
	// The first build of a checkout is slower than any rollout.
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*harness.Patience)
	r.t.Cleanup(cancel)
	script = exitComment.ReplaceAllString(script, `code=0; $1 || code=$$?; [ $$code = $2 ] || { echo "it exited with $$code"; exit 1; }`)
	cmd := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", r.exports+script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = r.dir, r.env, harness.CheckIn
	return cmd
}

// run runs a script that has to succeed.
func (r *reader) run(script string) string {
	r.t.Helper()
	out, err := r.shell(script).CombinedOutput()
	r.t.Logf("$ %s\n%s", script, out)
	require.NoError(r.t, err)
	return string(out)
}

func (r *reader) follow(b block) {
	r.t.Helper()
	switch b.kind {
	case "sh":
		r.output = r.run(b.text)
		for _, line := range exportLine.FindAllString(b.text, -1) {
			r.exports += line + "\n"
		}
	case "text":
		for line := range strings.Lines(b.text) {
			assert.Contains(r.t, r.output, strings.TrimSpace(line))
		}
	default:
		name := fileComment.FindStringSubmatch(b.text)
		require.NotNil(r.t, name, "this block names no file:\n%s", b.text)
		r.write(name[1], b.text+"\n")
	}
}

// through follows the page to the end of the next block that holds a text, and returns the output of the last command block.
func (r *reader) through(text string) string {
	r.t.Helper()
	for found := false; !found || (len(r.blocks) > 0 && r.blocks[0].kind == "text"); {
		b := r.take()
		r.follow(b)
		found = found || strings.Contains(b.text, text)
	}
	return r.output
}

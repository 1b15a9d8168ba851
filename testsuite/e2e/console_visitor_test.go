package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/browser"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

var consolePictures = flag.String("console.pictures", "", "a folder for pictures of the console's pages, at both widths and in both themes")

const (
	desktopWidth, desktopHeight = 1360, 820
	phoneWidth, phoneHeight     = 390, 800
)

// visitor is a person at the console, in a browser.
type visitor struct {
	*browser.Tab
	api.Pages
	t     *testing.T
	fleet *harness.Fleet
	// origin is the hub's, or that of `slipway ui`.
	origin string
}

func newVisitor(t *testing.T, fleet *harness.Fleet) *visitor {
	t.Helper()
	v := &visitor{Tab: browser.Start(t), Pages: api.Pages(fleet.Workspace), t: t, fleet: fleet, origin: fleet.Hub.URL()}
	v.StartOver()
	v.Look(desktopWidth, desktopHeight, "light")
	t.Cleanup(func() { assert.Empty(t, v.Faults()) })
	return v
}

// tokenFor makes a token as an admin would, and returns what the CLI prints.
func tokenFor(fleet *harness.Fleet, name, role string, flags ...string) string {
	return strings.TrimSpace(fleet.Must(append([]string{"token", "create", name, "--role", role}, flags...)...).Stdout)
}

// startUI runs `slipway ui`, whose browser only copies the file that it is given. It returns the link that is printed, and that copy.
func startUI(t *testing.T, fleet *harness.Fleet, args ...string) (link, opened string) {
	t.Helper()
	opener, opened := filepath.Join(t.TempDir(), "browser"), filepath.Join(t.TempDir(), "opened.html")
	require.NoError(t, os.WriteFile(opener, fmt.Appendf(nil, "#!/bin/sh\ncp -p \"$1\" %[1]q.new && mv %[1]q.new %[1]q\n", opened), 0o700))
	cmd := fleet.Command(t.Context(), append([]string{"ui"}, args...)...)
	cmd.Env = append(cmd.Env, "BROWSER="+opener, "TMPDIR="+t.TempDir())
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	link, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	fleet.Await("the browser is started", func() bool { _, err := os.Stat(opened); return err == nil })
	return strings.TrimSpace(link), opened
}

func (v *visitor) open(path string, want ...string) string {
	v.t.Helper()
	v.Open(v.origin + path)
	return v.sees(want...)
}

func (v *visitor) signIn(token string) {
	v.t.Helper()
	v.sees("Sign in to Slipway")
	v.fill("token", token)
	v.submit("Sign in with a token")
}

// sees waits until the page says all of this, without loading it again.
func (v *visitor) sees(want ...string) (text string) {
	v.t.Helper()
	seen := false
	defer func() {
		if !seen {
			v.t.Log("the page says: " + text)
		}
	}()
	v.fleet.Await(fmt.Sprintf("the page shows %q", want), func() bool {
		text = v.Text()
		return !slices.ContainsFunc(want, func(w string) bool { return !strings.Contains(text, w) })
	})
	seen = true
	return text
}

// follow clicks the first link in the page's body whose text starts so, and waits for the next page.
func (v *visitor) follow(text string, want ...string) {
	v.t.Helper()
	v.press("main a", text, want)
}

// submit is follow for a form's button.
func (v *visitor) submit(text string, want ...string) {
	v.t.Helper()
	v.press("button", text, want)
}

func (v *visitor) press(selector, text string, want []string) {
	v.t.Helper()
	// The mark is gone once another page has come.
	script := fmt.Sprintf(`(e => !!e && (document.body.append("left-page"), e.click(), true))(
		[...document.querySelectorAll(%q)].find(e => e.textContent.trim().startsWith(%q) && !e.closest("[inert]")))`, selector, text)
	v.sees(text)
	v.fleet.Await("the page has "+text, func() bool { return browser.Eval[bool](v.Tab, script) })
	v.fleet.Await("the next page has come", func() bool { now := v.Text(); return now != "" && !strings.Contains(now, "left-page") })
	v.sees(want...)
}

func (v *visitor) fill(name, value string) {
	v.t.Helper()
	require.True(v.t, v.FillIn(name, value), name)
	browser.Eval[bool](v.Tab, fmt.Sprintf(`document.getElementsByName(%q)[0].dispatchEvent(new Event("input", {bubbles: true}))`, name))
}

// picture checks that the page fits a phone, and that all its controls have names. With the flag, it saves four pictures.
func (v *visitor) picture(name string) {
	v.t.Helper()
	const unnamed = `[...document.querySelectorAll("a[href], button, summary, select, input:not([type=hidden])")]
		.filter(e => !(e.labels?.length || e.ariaLabel || e.title || e.textContent.trim())).map(e => e.outerHTML)`
	assert.Empty(v.t, browser.Eval[[]string](v.Tab, unnamed), name)
	for width, height := range map[int64]int64{desktopWidth: desktopHeight, phoneWidth: phoneHeight} {
		v.Look(width, height, "light")
		size := browser.Eval[[2]int64](v.Tab, `[document.documentElement.scrollWidth, document.documentElement.scrollHeight]`)
		assert.LessOrEqual(v.t, size[0], width, "%s is wider than its window", name)
		for _, scheme := range []string{"light", "dark"} {
			if *consolePictures != "" {
				v.Look(width, min(size[1], 3*height), scheme)
				v.Screenshot(filepath.Join(*consolePictures, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)))
			}
		}
	}
	v.Look(desktopWidth, desktopHeight, "light")
}

// Package browser reads pages on loopback in headless Chromium, as a person would see them.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

// Tab is a browser's one tab. Its methods fail the test.
type Tab struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

// Start starts a browser that ends with the test, and can reach no other machine.
func Start(t *testing.T) *Tab {
	t.Helper()
	path, err := programs.Find(t.Context(), "chromium")
	require.NoError(t, err)
	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1440, 1000),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"),
		chromedp.Flag("font-render-hinting", "none"),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) { cmd.SysProcAttr = process.Attributes() }),
	)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &Tab{t: t, ctx: ctx}
	require.NoError(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy")) {
				b.mu.Lock()
				b.faults = append(b.faults, message.Text)
				b.mu.Unlock()
			}
		}
	}()
	return b
}

// Open loads a page. What its scripts draw may come later.
func (b *Tab) Open(url string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

// Text returns the visible text of the page and its frames, with white space made single spaces. Between two pages there is none.
func (b *Tab) Text() string {
	b.t.Helper()
	text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](
		`[document, ...[...document.querySelectorAll("iframe")].map(f => f.contentDocument)].map(d => d?.body?.innerText ?? "").join(" ")`))
	require.NoError(b.t, b.ctx.Err())
	return strings.Join(strings.Fields(text), " ")
}

// Click clicks the first link or button whose text starts so, and reports whether there is one.
func (b *Tab) Click(text string) bool {
	b.t.Helper()
	found, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(
		`(e => (e?.click(), !!e))([...document.querySelectorAll("a, button")].find(e => e.innerText.trim().startsWith(%q)))`, text)))
	require.NoError(b.t, err)
	return found
}

// Screenshot saves what the window shows, as a PNG.
func (b *Tab) Screenshot(path string) {
	b.t.Helper()
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(path, picture, 0o600))
}

// Faults returns the exceptions that no script has caught, and what a content security policy has blocked.
func (b *Tab) Faults() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.faults)
}

// Eval returns the value of a script.
func Eval[T any](b *Tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b.t, err, script)
	return value
}

// Keys presses keys, wherever the focus is.
func (b *Tab) Keys(keys string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// Look sets the size of the window, and the colours that the person prefers: light or dark.
func (b *Tab) Look(width, height int64, scheme string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, height)))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

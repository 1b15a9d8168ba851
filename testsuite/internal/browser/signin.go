package browser

import (
	"context"
	"fmt"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

const loadTimeout = 2 * time.Minute

// StartOver makes the tab another person's, with no cookies. It takes a hub's certificate as if its CA were installed.
func (b *Tab) StartOver() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, network.ClearBrowserCookies, cdp.Empty{})
	require.NoError(b.t, err)
	_, err = chromedp.Call(b.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	require.NoError(b.t, err)
}

// FillIn sets the field that has a name, and reports whether there is one.
func (b *Tab) FillIn(name, value string) bool {
	b.t.Helper()
	found, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`(e => !!e && (e.value = %q, true))(document.getElementsByName(%q)[0])`, value, name)))
	require.NoError(b.t, err)
	return found
}

// Submit presses the form's button that has a text, and waits for the page that it leads to.
func (b *Tab) Submit(text string) {
	b.t.Helper()
	require.Contains(b.t, b.Text(), text)
	ctx, cancel := context.WithTimeout(b.ctx, loadTimeout)
	defer cancel()
	press := chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`[...document.querySelectorAll("form button")].find(e => e.innerText.trim() === %q).click()`, text))
	_, err := chromedp.RunResponse(ctx, press)
	require.NoError(b.t, err, "press %s", text)
}

package browser

import (
	"fmt"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// StartOver makes the tab another person's, with no cookies. It takes a hub's certificate as if its CA were installed.
func (b *Tab) StartOver() {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, network.ClearBrowserCookies(), security.SetIgnoreCertificateErrors(true)))
}

// FillIn sets the field that has a name, and reports whether there is one.
func (b *Tab) FillIn(name, value string) bool {
	b.t.Helper()
	found, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`(e => !!e && (e.value = %q, true))(document.getElementsByName(%q)[0])`, value, name)))
	require.NoError(b.t, err)
	return found
}

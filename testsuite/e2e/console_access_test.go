package e2e

import (
	"crypto/tls"
	"html"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// scriptless is a browser that runs no script, and follows no redirect.
type scriptless struct {
	t      *testing.T
	origin string
	cookie *http.Cookie
}

type shown struct {
	status int
	header http.Header
	text   string
}

// send posts if it is given a form. Header has names and values in turn.
func (b scriptless) send(path string, form url.Values, header ...string) shown {
	b.t.Helper()
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[form == nil]
	req, err := http.NewRequestWithContext(b.t.Context(), method, b.origin+path, strings.NewReader(form.Encode()))
	require.NoError(b.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	if b.cookie != nil {
		req.AddCookie(b.cookie)
	}
	resp, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(req)
	require.NoError(b.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(b.t, err)
	return shown{resp.StatusCode, resp.Header, html.UnescapeString(string(body))}
}

func (b scriptless) expect(got shown, status int, says string) {
	b.t.Helper()
	require.Equal(b.t, status, got.status, got.text)
	require.Contains(b.t, got.text, says)
}

func TestTheConsoleKeepsToTheRulesOfTheAPI(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	shop, ledger := newStaged(t, fleet, "shop"), newStaged(t, fleet, "ledger")
	ledger.say("private")
	ledger.deploy(0, "")
	shop.say("one")
	const twoGates = "waves: [{name: first, approval: true, clusterName: edge}, {name: second, approval: true}]"
	fleet.JoinToken("later")
	shop.deploy(3, twoGates)

	pages, stranger := api.Pages(fleet.Workspace), scriptless{t: t, origin: fleet.Hub.URL()}
	signIn := func(name, role string, flags ...string) scriptless {
		b := stranger
		got := b.send("/signin", url.Values{"token": {tokenFor(fleet, name+"-"+fleet.Workspace, role, flags...)}, "next": {"//example.com/w/"}})
		require.Equal(t, "/", got.header.Get("Location"), got.text)
		var err error
		b.cookie, err = http.ParseSetCookie(got.header.Get("Set-Cookie"))
		require.NoError(t, err)
		assert.True(t, b.cookie.Secure && b.cookie.HttpOnly && b.cookie.SameSite == http.SameSiteLaxMode)
		return b
	}
	viewer, deployer := signIn("viewer", "viewer", "--all-workspaces"), signIn("deployer", "deployer", "--source", "shop")
	rollout, approve := pages.Rollout("shop", 1), pages.Home()+"/do/approve"
	firstGate := url.Values{"source": {"shop"}, "number": {"1"}, "gate": {"wave-first"}}

	t.Log("A stranger is sent to sign in, and a person to a workspace of theirs.")
	assert.Equal(t, "/signin?next="+url.QueryEscape(rollout), stranger.send(rollout, nil).header.Get("Location"))
	assert.Equal(t, "/signin", stranger.send(approve, firstGate).header.Get("Location"))
	assert.Equal(t, pages.Home(), deployer.send("/", nil).header.Get("Location"))
	assert.Equal(t, fleet.Hub.URL()+rollout, fleet.Rollout("shop/1").Page)

	t.Log("What a person may not do says why, and is refused.")
	page := viewer.send(rollout+"?wait=1", nil)
	viewer.expect(page, http.StatusOK, "This takes the role approver")
	assert.Contains(t, page.text, "A diff takes the role approver")
	assert.NotContains(t, page.text, "message: one")
	assert.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'")
	viewer.expect(viewer.send(approve, firstGate), http.StatusForbidden, "takes the role approver")
	viewer.expect(viewer.send(pages.Home()+"/audit", nil), http.StatusForbidden, "takes the role admin")
	viewer.expect(viewer.send(pages.Cluster("edge")+"/ledger?tab=values&wait=1", nil), http.StatusOK, "takes the role deployer")
	deployer.expect(deployer.send(pages.Home()+"/do/retry?source=shop&number=1", nil), http.StatusOK, "shop/1 has not ended")

	t.Log("A role for one source shows nothing of another.")
	for _, path := range []string{"", "/fleet", "/fleet?by=version", "/rollouts", "/sources", "/clusters/edge"} {
		viewer.expect(viewer.send(pages.Home()+path, nil), http.StatusOK, "ledger")
		page := deployer.send(pages.Home()+path, nil)
		require.Equal(t, http.StatusOK, page.status, page.text)
		assert.NotContains(t, page.text, "ledger", path)
	}
	assert.Equal(t, http.StatusForbidden, deployer.send(pages.Source("ledger"), nil).status)

	t.Log("No other site's form counts, and no approval of a gate that has gone.")
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://example.com"}} {
		assert.Equal(t, http.StatusForbidden, deployer.send(approve, firstGate, header...).status)
	}
	deployer.expect(deployer.send(approve+"?"+firstGate.Encode(), nil), http.StatusOK, "Approve shop/1?")
	require.Empty(t, fleet.Rollout("shop/1").Approvals)
	assert.Equal(t, rollout+"?done=approve", deployer.send(approve, firstGate, "Sec-Fetch-Site", "same-origin").header.Get("Location"))
	shop.awaitStep("shop/1", "approval of wave second")
	assert.Equal(t, "one", edge.Message("shop"))
	deployer.expect(deployer.send(approve, firstGate), http.StatusConflict, "already has its approval of wave first")
	deployer.expect(deployer.send(approve, url.Values{"source": {"shop"}, "number": {"1"}}), http.StatusBadRequest, "names no gate")
	assert.Equal(t, "wave-second", fleet.Rollout("shop/1").GateID)

	t.Log("The Temporal UI is for those who see everything, and only to read.")
	workflow := "/temporal/api/v1/namespaces/slipway/workflows/" + url.PathEscape(fleet.RolloutID("shop/1"))
	viewer.expect(viewer.send(workflow, nil), http.StatusOK, "WORKFLOW_EXECUTION_STATUS_RUNNING")
	viewer.expect(viewer.send("/temporal/api/v1/settings", nil), http.StatusOK, `"DisableWriteActions":true`)
	viewer.expect(viewer.send(workflow+"/terminate", url.Values{}), http.StatusForbidden, "read-only")
	deployer.expect(deployer.send(workflow, nil), http.StatusForbidden, "shows every workspace")
	assert.Equal(t, http.StatusSeeOther, stranger.send(workflow, nil).status)

	t.Log("A page that has not changed is not sent again, and a revoked token ends the sign-in.")
	first := viewer.send(pages.Home()+"/fleet?source=ledger", nil)
	assert.Equal(t, http.StatusNotModified, viewer.send(pages.Home()+"/fleet?source=ledger", nil, "If-None-Match", first.header.Get("ETag")).status)
	fleet.Must("token", "revoke", "viewer-"+fleet.Workspace)
	assert.Equal(t, http.StatusSeeOther, viewer.send(rollout, nil).status)
}

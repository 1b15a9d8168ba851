package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/gitea"
	"github.com/slipway-cd/slipway/internal/testkit/issuer"
	"github.com/slipway-cd/slipway/testsuite/internal/browser"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// terminal runs the CLI on a machine that has no admin's config, with a home of its own.
type terminal struct {
	t     *testing.T
	fleet *harness.Fleet
	home  string
	env   []string
}

func newTerminal(t *testing.T, fleet *harness.Fleet, env ...string) terminal {
	home := t.TempDir()
	return terminal{t, fleet, home, append(env, "XDG_CONFIG_HOME="+home, "XDG_DATA_HOME="+home)}
}

// begin starts a command. Printed returns its output so far, and wait requires its exit code.
func (m terminal) begin(args ...string) (printed func() string, wait func(code int) string) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), harness.Patience)
	m.t.Cleanup(cancel)
	output, err := os.CreateTemp(m.home, "output")
	require.NoError(m.t, err)
	defer output.Close()
	cmd := m.fleet.Command(ctx, args...)
	cmd.Env = append(slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "SLIPWAY_CONFIG=") }), m.env...)
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(m.t, cmd.Start())
	printed = func() string {
		text, err := os.ReadFile(output.Name())
		require.NoError(m.t, err)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	return printed, func(code int) string {
		m.t.Helper()
		_ = cmd.Wait() // The exit code says.
		require.Equal(m.t, code, cmd.ProcessState.ExitCode(), "slipway %v: %s", args, printed())
		return printed()
	}
}

func (m terminal) expect(code int, says string, args ...string) string {
	m.t.Helper()
	_, wait := m.begin(args...)
	output := wait(code)
	assert.Contains(m.t, output, says)
	return output
}

var loginPrompt = regexp.MustCompile(`Open (\S+) in a browser, and enter the code (\S+)`)

// logIn does what a person does: in the terminal, at Gitea, and on the hub's pages.
func (m terminal) logIn(tab *browser.Tab, user, caFile string) string {
	m.t.Helper()
	printed, wait := m.begin("login", m.fleet.Hub.URL(), "--ca-file", caFile)
	var prompt []string
	m.fleet.Await("login shows a code", func() bool { prompt = loginPrompt.FindStringSubmatch(printed()); return prompt != nil })
	tab.StartOver()
	tab.Open(prompt[1])
	require.True(m.t, tab.FillIn("user_name", user) && tab.FillIn("password", gitea.Password), tab.Text())
	tab.Submit("Sign In")
	tab.Submit("Authorize Application")
	require.True(m.t, tab.FillIn("code", prompt[2]), tab.Text())
	tab.Submit("Continue")
	assert.Contains(m.t, tab.Text(), "That terminal will act as corp:"+user+"@example.com")
	tab.Submit("Confirm")
	assert.Contains(m.t, tab.Text(), "Go back to your terminal")
	return wait(0)
}

// People sign in through a real Gitea, in Chromium. GitHub's issuer and its runner are simulated.
func TestAJobDeploysAndTwoSignedInPeopleApprove(t *testing.T) {
	t.Parallel()
	ctx, fleet := t.Context(), harness.NewWithOwnHub(t)
	edge, shop, chat := fleet.Join("edge"), newStaged(t, fleet, "shop"), startForge(t, fleet.Git)
	caFile, github := shop.file(hubCA(t, fleet)), issuer.Start(t)

	host, err := gitea.New(ctx, "")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, host.Close()) })
	require.NoError(t, host.AddUser("oncall"))
	require.NoError(t, host.AddTeam(ctx, "platform", "sre", gitea.User, "oncall"))
	id, secret, err := host.AddClient(ctx, fleet.Hub.URL()+"/auth/callback")
	require.NoError(t, err)
	fleet.Must("provider", "set", "corp", "--client-secret-file", shop.file(secret), "-f", shop.file(fmt.Sprintf(`
issuer: %s
people: {clientID: %s}
rules: [{groups: ["platform:sre"], role: approver, workspaces: [%s]}]`, host.URL, id, fleet.Workspace)))
	fleet.Must("provider", "set", "github", "-f", shop.file(fmt.Sprintf(`
issuer: %s
caBundle: %q
jobs: {}
rules:
  - {claims: {repository_id: "42", ref: refs/heads/main}, role: deployer, workspaces: [%s], sources: [shop]}
  - {claims: {repository_id: "42", event_name: pull_request}, role: planner, workspaces: [%[3]s], sources: [shop]}`, github.URL, github.CA, fleet.Workspace)))
	fleet.Must("credential", "set", "chat", "--slack-url-file", shop.file(chat.URL+"/slack"))

	job := newTerminal(t, fleet, github.GitHubJob(issuer.Claims{"repository": "acme/shop", "repository_id": "42", "run_id": "1", "ref": "refs/heads/main"})...)
	job.expect(0, "Signed in as github:acme/shop#1", "login", fleet.Hub.URL(), "--ca-file", caFile)
	shop.say("one")
	gated := `{waves: [{name: production, approvers: {count: 2, groups: ["platform:sre"], excludeRequester: true}}], notify: [{slack: {credential: chat}}]}`
	job.expect(3, "2 missing", shop.args(gated)...)
	job.expect(1, "is not a signed-in person", "rollout", "approve", "shop/1")
	job.expect(1, "the gate of wave production", shop.args("")...)
	job.expect(1, "for the source search", "deploy", shop.repo.URL, "--name", "search", "--all")
	heard := func(words string) {
		t.Helper()
		fleet.Await("Slack hears "+words, func() bool { return strings.Contains(strings.Join(chat.lines("slack"), "\n"), words) })
	}
	heard("2 approvals missing")

	tab, first, second := browser.Start(t), newTerminal(t, fleet), newTerminal(t, fleet)
	assert.Contains(t, first.logIn(tab, gitea.User, caFile), "Signed in as corp:acme@example.com")
	first.expect(0, "platform:sre", "whoami")
	first.expect(0, "still waits: 1 missing", "rollout", "approve", "shop/1")
	first.expect(1, "already", "rollout", "approve", "shop/1")
	first.expect(0, "1 missing; approved by corp:acme@example.com", "rollout", "show", "shop/1", "--diff")
	heard("1 approval missing; approved by corp:acme@example.com")
	assert.Empty(t, edge.Message("shop"))

	v := &visitor{Tab: tab, Pages: api.Pages(fleet.Workspace), t: t, fleet: fleet, origin: fleet.Hub.URL()}
	v.open(v.Rollout("shop", 1), "1 more approval to go", "already")
	v.picture("quorum")

	second.logIn(tab, "oncall", caFile)
	v.open(v.Home(), "corp:oncall@example.com")
	browser.Eval[bool](tab, `document.querySelector(".account").open = true`)
	v.submit("Sign out")
	v.open(v.Rollout("shop", 1))
	v.picture("signon")
	v.follow("Sign in with corp", "1 more approval to go", "Approve slipway rollout approve shop/1")
	second.expect(0, "Approved rollout shop/1", "rollout", "approve", "shop/1")
	v.sees("Approved by corp:acme@example.com", "Approved by corp:oncall@example.com")
	job.expect(0, "succeeded", "rollout", "watch", "shop/1")
	assert.Equal(t, "one", edge.Message("shop"))
	assert.Equal(t, "github:acme/shop#1", fleet.Rollout("shop/1").By)
	heard("approved by corp:acme@example.com, corp:oncall@example.com")

	// The same chart, in a deployer's plan, shows that there is something to look up.
	shop.repo.Switch("pull")
	proposal := saying("shop", "two")
	proposal["shop/templates/look.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: look}, data: {found: "[{{ (lookup "v1" "Namespace" "" "kube-system").kind }}]"}}`
	shop.push(proposal)
	plan := []string{"plan", "shop", "--ref", "pull", "--diff"}
	job.expect(0, "found: '[Namespace]'", plan...)
	pull := newTerminal(t, fleet, "SLIPWAY_ID_TOKEN="+github.Sign(issuer.Claims{"aud": fleet.Hub.URL(), "repository_id": "42", "event_name": "pull_request"}))
	pull.expect(0, "planner of shop", "login", fleet.Hub.URL(), "--ca-file", caFile)
	assert.Contains(t, pull.expect(0, "found: '[]'", plan...), "- message: one + message: two")
	pull.expect(1, "takes the role deployer", shop.args(gated)...)

	kept, err := os.ReadFile(filepath.Join(first.home, "slipway", "login.yaml"))
	require.NoError(t, err)
	first.expect(0, "Signed out", "logout")
	first.expect(2, "slipway login", "whoami")
	first.expect(1, "was ended", "whoami", "--config", shop.file(string(kept)))
	assert.Contains(t, fleet.Must("session", "list").Stdout, "corp:oncall@example.com")
	assert.Contains(t, fleet.Must("session", "revoke", "corp:oncall@example.com").Stdout, "Ended 2 sessions")
	second.expect(1, "was ended", "status")

	var log []string
	for _, e := range harness.JSON[[]api.AuditEntry](fleet, "audit", "--all-workspaces") {
		log = append(log, strings.Join([]string{e.By, e.Action, string(e.Result)}, " "))
	}
	assert.Subset(t, log, []string{
		"github:acme/shop#1 login Done", "github:acme/shop#1 deploy Refused", "corp:oncall@example.com login Done",
		"corp:oncall@example.com rollout approve Done", "corp:acme@example.com logout Done", "admin session revoke Done",
	})
	for _, hidden := range []string{secret, api.SessionPrefix} {
		assert.NotContains(t, workerLog(t, fleet.Hub), hidden)
	}
}

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/browser"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// storefront is a shop's bundles, with one that differs from commit to commit.
func storefront(message, image string) remotes.Files {
	return harness.Merge(
		harness.App("frontend", fmt.Sprintf("helm: {values: {message: %q, image: 'shop/frontend:%s'}}", message, image)),
		harness.App("checkout", "helm: {values: {message: open, image: 'shop/checkout:4.1.0'}}"), saying("catalog", "stocked"))
}

// Each action is taken in Chromium, and judged by what the clusters then hold.
func TestTheConsoleSeesRolloutsThrough(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	fleet.Workspace = "default"
	monitoring := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status":"success","data":{"resultType":"vector","result":[{"value":[0,"0.002"]}]}}`)
	}))
	defer monitoring.Close()
	waves := func(soak string) string {
		return fmt.Sprintf(`waves: [{name: canary, clusterSelector: {matchLabels: {ring: canary}}, soak: %s,
  checks: [{name: error rate, prometheus: {url: %q, query: errors, max: 0.01}}]}, {name: production, approval: true, maxConcurrent: 1}]`, soak, monitoring.URL)
	}
	v := newVisitor(t, fleet)

	t.Log("A link leads through the sign-in. A new hub says how to add a cluster, and notices the first.")
	v.open(v.Home()+"/fleet?by=version", "Sign in to Slipway")
	v.picture("signin")
	v.signIn("not-a-token")
	v.sees("is not this hub's")
	v.signIn(tokenFor(fleet, "release-manager", "admin", "--all-workspaces"))
	assert.Equal(t, "?by=version", browser.Eval[string](v.Tab, "location.search"))
	v.open("/", "has no cluster yet", "slipway cluster add dev")
	v.picture("new-home")
	staging := fleet.Join("staging", "ring=canary", "region=eu")
	v.sees("All is well", "Deploy a repository")
	eu, us := fleet.Join("prod-eu", "ring=prod", "region=eu"), fleet.Join("prod-us", "ring=prod", "region=us")
	frontends := func() []string { return messagesOf("frontend", staging, eu, us) }
	shop := newStaged(t, fleet, "shop")
	shop.repo.Commit("Open the shop", storefront("Welcome", "2.3.0"))
	shop.deploy(0, canaryFirst)
	v.sees("All is well", "9 of 9", "Open the shop")
	v.picture("well-home")
	v.open(v.Home()+"/fleet", "3 clusters, in 1 row")
	v.picture("well-fleet")

	t.Log("An approver sees what would change, and approves with the keyboard.")
	shop.repo.Commit("Cache the product pages", storefront("Welcome", "2.3.1"))
	second := shop.repo.Commit("Announce free returns", storefront("Returns are free", "2.4.0"))
	v.open(v.Home())
	shop.deploy(3, waves("1s"))
	v.sees("1 thing needs a person", "Waiting for approval")
	v.picture("waiting-home")
	v.follow("Review", "Cache the product pages", second[:7], "shop/frontend:2.3.0 → shop/frontend:2.4.0", "message: Returns are free",
		"The check error rate passed on 1 cluster", "slipway rollout approve shop/2 --gate wave-production")
	v.picture("waiting-rollout")
	for tabs := 0; browser.Eval[string](v.Tab, `document.activeElement.name ?? ""`) != "reason"; tabs++ {
		require.Less(t, tabs, 30, "Tab does not reach the form")
		v.Keys("\t")
	}
	v.Keys("CHG-")
	v.Look(desktopWidth, 400, "light")
	browser.Eval[bool](v.Tab, `scrollTo(0, 60), true`)
	before := browser.Eval[string](v.Tab, `document.querySelector("#details time").textContent`)
	fleet.Await("the page has changed", func() bool {
		return browser.Eval[string](v.Tab, `document.querySelector("#details time").textContent`) != before
	})
	assert.Equal(t, 60, browser.Eval[int](v.Tab, "scrollY"))
	v.Look(desktopWidth, desktopHeight, "light")
	assert.Equal(t, []string{"Returns are free", "Welcome", "Welcome"}, frontends())
	v.Keys("7\r")
	v.sees("Approved by release-manager", "CHG-7", "3 of 3 clusters ready")
	assert.Equal(t, []string{"Returns are free", "Returns are free", "Returns are free"}, frontends())
	v.picture("well-rollout")

	t.Log("Its history is in the Temporal UI, which changes nothing.")
	v.follow("History in Temporal", "Apply on prod-us")
	assert.Contains(t, browser.Eval[string](v.Tab, "location.href"), fleet.Hub.URL()+"/temporal/")
	require.True(t, v.Click("User Metadata"))
	v.sees("Wave canary: 1 of 1 cluster ready")

	t.Log("A soak counts down, and is paused, resumed, aborted and undone.")
	shop.repo.Commit("Try a darker theme", storefront("Dark", "2.5.0"))
	shop.start(waves("1h"))
	v.open(v.Rollout("shop", 3), "The soak ends in 59m", "The check error rate has yet to run", "shop/frontend:2.5.0")
	v.picture("soaking-rollout")
	v.follow("Pause", "slipway rollout pause shop/3")
	v.submit("Pause", "Paused by release-manager")
	v.follow("Resume")
	v.submit("Resume", "The rollout goes on")
	v.follow("Abort", "2 clusters will not get it")
	assert.Equal(t, api.RolloutRunning, fleet.Rollout("shop/3").State, "it has only asked")
	v.submit("Abort", "Aborted by release-manager")
	v.follow("Undo", "taken back on the 1 cluster that it reached")
	v.picture("question")
	assert.Equal(t, "Dark", staging.Message("frontend"))
	v.submit("Undo", "shop/4", "Succeeded")
	assert.Equal(t, "Returns are free", staging.Message("frontend"))

	t.Log("A failure, drift and an outage come to the first page.")
	mend := eu.Break(harness.Namespace, "frontend")
	shop.repo.Commit("Move to the new payment page", harness.App("frontend", "helm: {timeoutSeconds: 3, values: {message: Pay, image: 'shop/frontend:3.0.0'}}"))
	shop.deploy(1, canaryFirst)
	tamper(t, staging, "catalog", "edited by hand")
	us.Agent.Kill()
	v.open(v.Home(), "4 things need a person", "The rollout shop/5 failed", "frontend has failed on 1 cluster", "catalog is modified on 1 cluster", "1 cluster offline")
	v.picture("failing-home")
	v.open(v.Home()+"/fleet", "Failed")
	assert.Equal(t, []string{"row-prod-eu", "row-prod-us", "row-staging"}, browser.Eval[[]string](v.Tab, `[...document.querySelectorAll("tbody tr")].map(r => r.id)`))
	v.picture("failing-fleet")
	v.follow("Failed", "CrashLoopBackOff", "shop/frontend:3.0.0")
	v.picture("failing-release")
	v.follow("Values", "Revision 2", "message: Returns are free")
	v.follow("Manifest", "kind: Deployment")
	v.picture("manifest")
	v.follow("History", "Upgrade failed", "Upgrade complete", "shop/frontend:2.4.0")
	v.picture("history")
	v.follow("prod-eu", "region=eu", "CrashLoopBackOff")
	v.picture("failing-cluster")
	v.open(v.Cluster("prod-us")+"/frontend?tab=values", "is not online")
	us.Start()

	t.Log("Drift is repaired, and the rollout retried.")
	v.open(v.Cluster("staging"))
	v.follow("Repair", "data.message was changed")
	v.submit("Repair", "Put back 1 object on staging")
	v.picture("repaired")
	assert.Equal(t, "stocked", staging.Message("catalog"))
	v.open(v.Rollout("shop", 5), "frontend failed on 1 cluster", "It failed its gate")
	v.picture("failing-rollout")
	mend()
	v.follow("Retry")
	v.submit("Retry", "retry of shop/5", "3 of 3 clusters ready")
	assert.Equal(t, []string{"Pay", "Pay", "Pay"}, frontends())

	v.open(v.Home()+"/do/undo?source=shop&number=2", "has replaced shop/2")
	v.fill("bundle", "frontend")
	v.sees("slipway rollout undo shop/2 --bundle frontend Cancel Undo")

	t.Log("One cluster is rolled back, and unpinned.")
	v.open(v.Source("shop"))
	v.open(browser.Eval[string](v.Tab, `document.querySelector("#version-2 .button").getAttribute("href")`), "Roll back to shop/2?")
	v.fill("cluster", "prod-eu")
	v.sees("slipway rollback shop --to shop/2 --cluster prod-eu", "all bundles on prod-eu")
	v.picture("rollback")
	v.submit("Roll back", "rollback to shop/2", "Succeeded")
	assert.Equal(t, []string{"Pay", "Returns are free", "Pay"}, frontends())
	v.open(v.Home()+"/fleet?by=version", "Pinned", second[:7])
	v.picture("versions")
	v.open(v.Source("shop"), "is pinned by", "on prod-eu, by release-manager")
	v.picture("source")
	v.follow("Unpin")
	v.submit("Unpin", "This would deploy again what was rolled back of frontend")
	assert.True(t, browser.Eval[bool](v.Tab, `(box => { box.click(); return box.checked })(document.querySelector("[name=yes]"))`))
	v.sees("--yes")
	v.submit("Unpin", "Succeeded")
	assert.Equal(t, "Pay", eu.Message("frontend"))
	v.open(v.Home()+"/rollouts", "shop/1", "Aborted")
	v.picture("rollouts")

	t.Log("The audit log has it all, and its filter is a step in the history.")
	v.open(v.Home()+"/audit", "rollout approve", "rollout abort")
	v.picture("audit")
	v.Keys("/")
	// Unlike a keyboard, the driver sends a key's character even after the page has taken the key.
	browser.Eval[bool](v.Tab, `document.activeElement.select(), true`)
	v.Keys("CHG-7")
	fleet.Await("one entry is left", func() bool { return browser.Eval[int](v.Tab, `document.querySelectorAll("tbody tr").length`) == 1 })
	v.sees("rollout approve", "CHG-7 release-manager")
	assert.Equal(t, "search ?search=CHG-7", browser.Eval[string](v.Tab, `document.activeElement.id + " " + location.search`))
	browser.Eval[bool](v.Tab, "history.back(), true")
	v.sees("rollout abort")

	t.Log("A page says when the hub is down, and when it is back.")
	v.open(v.Home(), "Live")
	fleet.Hub.Kill()
	v.sees("The hub does not answer. This page is as it was at", "Stale", "Recent rollouts")
	v.picture("stale")
	fleet.StartHub()
	v.sees("Live")
	browser.Eval[bool](v.Tab, `document.querySelector(".account").open = true`)
	v.submit("Sign out", "Sign in to Slipway")
	v.open(v.Home(), "Sign in to Slipway")
}

func TestTheConsolePromotesPinsPausesAndAdmits(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	stage, prod := fleet.Join("stage"), fleet.Join("prod")
	stage.Kubectl("create", "namespace", harness.Namespace)
	stage.Kubectl("create", "secret", "generic", "login", "-n", harness.Namespace, "--from-literal", "values.yaml={token: hunter2-hunter2}")
	s := newStaged(t, fleet, "web")
	const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>`
	web := func(message string) remotes.Files {
		return harness.App("web", fmt.Sprintf("helm: {values: {message: %q}}", message),
			"targetCustomizations: [{clusterName: stage, helm: {valuesFrom: [{secretKeyRef: {name: login, key: values.yaml}}]}}]")
	}
	s.repo.Commit(markup, web(markup))
	s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: web-prod}, spec: {from: {source: web}, targets: [{clusterName: prod}]}}
---
{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: web}, spec: {repo: %q, follow: false, targets: [{clusterName: stage}]}}`, s.repo.URL)))
	s.watch(0, "web")

	t.Log("slipway ui opens the page that it is asked for, signed in.")
	v := newVisitor(t, fleet)
	link, opened := startUI(t, fleet, "web")
	v.Open("file://" + opened)
	v.sees("What runs where", "Nothing of it runs yet", markup)
	v.origin = browser.Eval[string](v.Tab, "location.origin")
	assert.Regexp(t, `^http://slipway-\w+\.localhost:\d+$`, v.origin)
	assert.Contains(t, link, v.origin)

	v.follow("Promote to web-prod", "slipway promote web/1 --to web-prod --workspace "+fleet.Workspace)
	v.submit("Promote", "Succeeded")
	assert.Equal(t, markup, prod.Message("web"))
	v.open(v.Source("web"), "takes the versions of web")
	v.picture("promoted-source")
	v.open(v.Home()+"/sources", "web-prod")
	v.picture("sources")

	for _, tab := range []string{"values", "manifest"} {
		text := v.open(v.Cluster("stage")+"/web?tab="+tab, markup)
		assert.NotContains(t, text, "hunter2")
		assert.Zero(t, browser.Eval[int](v.Tab, `document.querySelectorAll("main img, main script").length`))
	}
	v.follow("Values", "token: '***'")

	t.Log("A pin holds a release, and a pause a cluster.")
	v.follow("Pin", "This holds web on stage")
	v.fill("reason", "a sale")
	v.fill("for", "soon")
	v.submit("Pin", `"soon" is not a length of time`)
	v.fill("for", "3d")
	v.submit("Pin", "Succeeded")
	s.push(web("second"))
	v.open(v.Source("web"))
	v.follow("Sync")
	v.submit("Sync", "Succeeded")
	assert.Equal(t, markup, stage.Message("web"))
	v.open(v.Cluster("stage"))
	v.follow("Pause")
	v.submit("Pause", "The cluster is paused")
	v.open(v.Home(), "web is pinned by", "a sale", "1 cluster paused")
	v.picture("held-home")
	v.follow("Unpin")
	v.submit("Unpin", "Succeeded")
	assert.Equal(t, markup, stage.Message("web"))
	v.open(v.Cluster("stage"))
	v.follow("Resume")
	v.submit("Resume")
	stage.AwaitAppMessage("web", "second")

	t.Log("A machine that claims a cluster is admitted.")
	fleet.Must("apply", "-f", fleet.Documents(fleetCluster("till", "", "")))
	_, token := enrolmentToken(fleet)
	machine := newBareMachine(t, token, "till")
	_, _ = machine.ask(t.Context())
	v.open(v.Home(), "1 cluster claimed")
	v.follow("Review", "Machines that ask to be this cluster")
	v.picture("claimed-cluster")
	v.follow("Admit", "slipway cluster approve till --claim")
	v.submit("Admit", "The machine is admitted")
	assert.NotEqual(t, api.ClusterNotJoined, clustersByName(fleet)["till"].State)
	v.open(v.Cluster("nowhere"), "There is no such page", "slipway cluster list")
	v.picture("missing")
}

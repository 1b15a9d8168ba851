package operators_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

func TestAChangeIsRecordedBeforeItIsAnswered(t *testing.T) {
	h, ci := hubWithDeployer(t)
	during := make(chan store.AuditEntry, 1)
	h.onWake = func() { during <- h.audit()[0] }
	h.ok(h.call(ci, api.DeploySource, api.Deploy{Spec: gitSpec()}, home, "web"))

	entry := <-during // All that would be left if the worker had died then.
	want := store.AuditEntry{ID: entry.ID, Time: entry.Time, By: "ci", Address: "127.0.0.1", Workspace: home, Action: "deploy", Subject: "web", Result: store.AuditStarted}
	want.Detail = "https://git.invalid/acme/web"
	assert.Equal(t, want, entry)
	want.Result, want.Detail = store.AuditDone, "https://git.invalid/acme/web; started web/1"
	assert.Equal(t, want, h.audit()[0])

	h.ok(h.apply(ci, sourceObject(home, "api", gitSpec())))
	assert.Equal(t, "Source api", (<-during).Detail)
}

func TestEachWorkspaceSeesItsOwnPartOfTheLog(t *testing.T) {
	h := newHub(t)
	ana := h.token("ana", api.RoleAdmin, home)
	h.token("wide", api.RoleViewer, home, "elsewhere")
	h.ok(h.apply(h.root, sourceObject(home, "web", gitSpec()), sourceObject("elsewhere", "private", gitSpec())))

	lines := func(got answer) (lines []string) {
		for _, e := range decoded[[]api.AuditEntry](h, got) {
			lines = append(lines, strings.TrimSpace(e.Action+" "+e.Subject)+": "+e.Detail)
		}
		return lines
	}
	assert.Equal(t, []string{"apply: created Source web", "token create ana: admin in shop"}, lines(h.call(ana, api.ListAudit, nil, home)))
	assert.Subset(t, lines(h.call(h.root, api.ListHubAudit, nil)), []string{"apply: created Source private", "token create wide: viewer in elsewhere, shop"})
}

func TestTheLogHoldsNoSecrets(t *testing.T) {
	const secret = "hunter2"
	h := newHub(t)
	secrets := []string{secret, h.root, h.addCluster("edge"), h.token("ci", api.RoleDeployer, home), h.token("stores", api.RoleEnrol, home)}
	h.ok(h.call(h.root, api.SetCredential, credential.Credential{URL: "https://git.invalid", Password: secret, Username: "ci"}, home, "git"))
	h.ok(h.apply(h.root,
		api.Object{Workspace: home, Cluster: &api.ClusterSpec{Name: "edge", TemplateValues: []byte(`{"password": "hunter2"}`)}},
		api.Object{Workspace: home, Credential: &credential.Credential{Name: "hook", SigningKey: secret}},
		api.Object{Workspace: home, Resource: &assignment.Copy{Kind: assignment.Secret, Name: "pull", Data: map[string][]byte{"key": []byte(secret)}}},
	))
	chart, leaky := gitSpec(), gitSpec()
	chart.Repo, chart.Chart = "", []byte(`{"helm": {"repo": "https://ci:hunter2@charts.invalid", "chart": "web", "values": {"password": "hunter2"}}}`)
	h.ok(h.call(h.root, api.DeploySource, api.Deploy{Spec: chart}, home, "chart"))
	leaky.Repo = "https://ci:hunter2@git.invalid/web"
	h.call(h.root, api.DeploySource, api.Deploy{Spec: leaky}, home, "git")
	h.expect(h.call(h.root, api.RevokeToken, nil, secrets[3]), http.StatusNotFound, "no token of that name")

	log := fmt.Sprint(h.audit())
	assert.Len(t, h.audit(), 8)
	for _, secret := range secrets {
		assert.NotContains(t, log, secret)
	}
}

func TestAReasonIsBoundedAndKeptOnlyIfTheRequestIsNotRefused(t *testing.T) {
	h := newHub(t)
	h.expect(h.call(h.root, api.AddCluster+api.Route("?reason="+strings.Repeat("x", 1001)), api.NewCluster{Name: "edge"}, home), http.StatusBadRequest, "at most 1000 characters")
	h.ok(h.call(h.root, api.AddCluster+"?reason=a+new+shop", api.NewCluster{Name: "edge"}, home))
	assert.Equal(t, "a new shop", h.audit()[0].Reason)
	h.expect(h.call(h.root, api.AddCluster+"?reason=again", api.NewCluster{Name: "edge"}, home), http.StatusConflict, "")
	assert.Empty(t, h.audit()[0].Reason)
}

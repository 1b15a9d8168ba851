package policy_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// rulesOf returns what valid policies, as they come back from the store, ask of the source shop.
func rulesOf(t *testing.T, policies ...string) policy.Rules {
	t.Helper()
	var set policy.Set
	for i, text := range policies {
		p := decoded[policy.Policy](t, fmt.Sprintf("{name: p%d, %s}", i, text))
		require.NoError(t, p.Validate())
		stored, err := json.Marshal(p)
		require.NoError(t, err)
		set = append(set, decoded[policy.Policy](t, string(stored)))
	}
	return set.For("shop")
}

// verdict checks that err is nil if want is empty, and otherwise says want.
func verdict(t *testing.T, err error, want string, about ...any) {
	t.Helper()
	if want == "" {
		assert.NoError(t, err, about...)
	} else {
		assert.ErrorContains(t, err, want, about...)
	}
}

func TestAnOriginIsJudgedByWhereItReallyIs(t *testing.T) {
	rules := rulesOf(t, `spec: {repositories: ["https://git.test/shop", "git@git.test:shop"], charts: ["oci://reg.test/charts/web"]}`)
	for url, allowed := range map[string]bool{
		"https://git.test/shop/web.git":            true,
		"https://GIT.test:443/shop":                true,
		"https://user:secret@git.test/shop/a?t=1":  true,
		"ssh://git@git.test/shop/web":              true,
		"git@git.test:shop/web.git":                true,
		"http://git.test/shop/web":                 false,
		"https://git.test/shopping/web":            false,
		"https://git.test/shop/../bank":            false,
		"https://git.test/shop/%2e%2e/bank":        false,
		"https://git.test/shop%2Fweb":              false,
		"https://git.test.other.test/shop":         false,
		"https://git.test:secret@other.test/shop":  false,
		"https://other.test/a@git.test/shop/web":   false,
		"https://other.test?secret@git.test/shop/": false,
		"/srv/shop": false,
	} {
		origin := policy.At(policy.Repository, url)
		assert.Equal(t, allowed, rules.CheckOrigin(origin) == nil, url)
		assert.NotContains(t, origin.URL, "secret")
	}
	require.NoError(t, rules.CheckOrigin(policy.At(policy.Chart, "oci://reg.test/charts/web:1.0.0")))
	require.Error(t, rules.CheckOrigin(policy.At(policy.Chart, "https://git.test/shop/web")), "each list is for its own kind")

	verdict(t, rules.CheckRevision(source.Spec{}, nil), "no record")
	verdict(t, rules.CheckRevision(source.Spec{}, []policy.Origin{{Kind: policy.Direct}}), "an uploaded folder")
	verdict(t, rulesOf(t, "spec: {namespaces: [a]}").CheckRevision(source.Spec{}, nil), "")
}

func TestImagesAreJudgedAsARuntimeReadsThem(t *testing.T) {
	bound := rulesOf(t, "spec: {images: [reg.test:5000/shop, docker.io/library/nginx]}").Bounds()[0]
	for image, allowed := range map[string]bool{
		"reg.test:5000/shop/web:1": true, "reg.test:5000/shop@sha256:ab": true, "nginx": true, "index.docker.io/nginx:1": true,
		"reg.test:5000/shopping/web": false, "reg.test/shop/web": false, "nginx-evil": false, "other.test/reg.test:5000/shop": false,
		"reg.test:5000/shop/../bank": false, "shop/web": false,
	} {
		assert.Equal(t, allowed, bound.AllowsImage(image), image)
	}
}

func TestSettings(t *testing.T) {
	const repo = "repo: 'https://git.test/shop/web'"
	for _, tt := range []struct{ policy, spec, want string }{
		{"sources: [bank], repositories: []", repo, ""},
		{"sources: ['sh*'], repositories: []", repo, "the policy p0 does not allow the repository https://git.test/shop/web"},
		{"repositories: ['https://git.test']", "upload: 'sha256:1'", "an uploaded folder"},
		{"repositories: ['https://git.test']", "chart: {helm: {chart: a}}", "a bare chart"},
		{"repositories: ['https://git.test']", "from: {source: staging}", ""},
		{"images: [reg.test/shop]", repo + ", images: [{name: a, repository: reg.test/bank/a}]", "images[0]"},
		{"namespaces: ['shop-*']", repo + ", targetNamespace: bank", "the namespace bank"},
		{"serviceAccounts: [shop]", repo, ""},
		{"serviceAccounts: [shop]", repo + ", serviceAccount: admin", "the service account admin"},
		{"credentials: ['shop-*']", repo + ", clientSecretName: shop-git, rollout: {notify: [{slack: {credential: chat}}]}", "the credential chat"},
		{"urls: ['https://ok.test']", repo + ", rollout: {notify: [{webhook: {url: 'https://no.test', credential: a}}]}", "notify[0].webhook.url"},
		{"urls: ['https://ok.test']", repo + ", rollout: {waves: [{name: a, checks: [{prometheus: {url: 'https://no.test'}}]}]}", "waves[0].checks[0]"},
		{"urls: ['https://ok.test']", repo + ", rollout: {waves: [{name: a, checks: [{http: {url: 'https://ok.test/up'}}]}]}", ""},
	} {
		_, err := rulesOf(t, "spec: {"+tt.policy+"}").Settle(decoded[source.Spec](t, "{"+tt.spec+"}"))
		verdict(t, err, tt.want, "%s: %s", tt.policy, tt.spec)
	}
}

func assigned(t *testing.T, namespace, spec string) assignment.Assignment {
	t.Helper()
	a, err := assignment.New("web", assignment.Release{Namespace: namespace, Name: "web"}, decoded[assignment.Spec](t, "{"+spec+"}"))
	require.NoError(t, err)
	return a
}

func TestEveryPolicyMustAllowAnAssignment(t *testing.T) {
	rules := rulesOf(t, "spec: {namespaces: ['shop*'], resources: [pull]}", "spec: {namespaces: ['*-prod'], serviceAccounts: [shop], credentials: [a]}")
	for _, tt := range []struct{ namespace, spec, want string }{
		{"shop-prod", "serviceAccount: shop, copies: [{kind: Secret, name: pull}]", ""},
		{"shop-dev", "serviceAccount: shop", "p1 does not allow the namespace shop-dev"},
		{"bank-prod", "serviceAccount: shop", "p0 does not allow the namespace bank-prod"},
		{"shop-prod", "", "no service account"},
		{"shop-prod", "serviceAccount: shop, valuesFrom: [{kind: Secret, namespace: bank, name: a}]", "helm.valuesFrom"},
		{"shop-prod", "serviceAccount: shop, copies: [{kind: Secret, name: bank}]", "the Secret bank"},
	} {
		verdict(t, rules.CheckAssignment(assigned(t, tt.namespace, tt.spec)), tt.want, tt.spec)
	}
	assert.Equal(t, credential.Set{{Name: "a"}}, rules.Credentials(credential.Set{{Name: "b"}, {Name: "a"}}))
}

func TestAGateAsksForAtLeastItsApprovers(t *testing.T) {
	rules := rulesOf(t, "spec: {gates: [{clusterName: prod, approvers: {count: 2, groups: [sre, ops], excludeRequester: true}}]}")
	require.NoError(t, rules.CheckGate(target.Cluster{Name: "dev"}, nil))
	verdict(t, rules.CheckGate(target.Cluster{Name: "prod"}, nil), "approval: true and approvers: {count: 2, groups: [sre, ops], excludeRequester: true}")
	for asked, enough := range map[string]bool{
		"{count: 3, groups: [sre], excludeRequester: true}":      true,
		"{count: 1, groups: [sre], excludeRequester: true}":      false,
		"{count: 2, groups: [sre, dev], excludeRequester: true}": false,
		"{count: 2, excludeRequester: true}":                     false,
		"{count: 2, groups: [sre]}":                              false,
	} {
		assert.Equal(t, enough, rules.CheckGate(target.Cluster{Name: "prod"}, new(decoded[source.Approvers](t, asked))) == nil, asked)
	}
}

func TestFleetsKindsCombineAsInFleet(t *testing.T) {
	rules := rulesOf(t,
		"fleet: {requireServiceAccount: true, allowedServiceAccounts: [a], gitRepo: {defaultServiceAccount: a, allowedRepoPatterns: ['https://one.test/web']},"+
			" helmOp: {defaultServiceAccount: a, defaultHelmSecretName: charts, allowedHelmRepoPatterns: ['https://charts.test']}}",
		"restriction: {defaultServiceAccount: b, allowedServiceAccounts: [b], allowedRepoPatterns: [two.test], allowedTargetNamespaces: [shop],"+
			" defaultClientSecretName: git, allowedClientSecretNames: [git]}")
	for spec, want := range map[string]string{
		"repo: 'https://one.test/web', targetNamespace: shop":                                                                  "",
		"repo: 'https://one.test/web2', targetNamespace: shop":                                                                 "the repository",
		"repo: 'https://two.test/any', targetNamespace: shop, serviceAccount: a":                                               "",
		"repo: 'https://two.test/any'":                                                                                         "no targetNamespace",
		"repo: 'https://two.test/any', targetNamespace: bank":                                                                  "the namespace bank",
		"repo: 'https://two.test/any', targetNamespace: shop, serviceAccount: c":                                               "the service account c",
		"repo: 'https://two.test/any', targetNamespace: shop, clientSecretName: own":                                           "the credential own",
		"upload: 'sha256:1', targetNamespace: shop":                                                                            "an uploaded folder",
		"chart: {helm: {repo: 'https://charts.test', chart: a}}":                                                               "",
		"chart: {helm: {repo: 'https://charts.test', chart: a}, targets: [{clusterName: a, helm: {repo: 'https://no.test'}}]}": "helm.repo",
	} {
		_, err := rules.Settle(decoded[source.Spec](t, "{"+spec+"}"))
		verdict(t, err, want, spec)
	}

	git, _ := rules.Settle(source.Spec{Repo: "https://two.test/a"})
	assert.Equal(t, []string{"b", "git"}, []string{git.ServiceAccount, git.ClientSecretName}, "a restriction's default comes first")
	chart, _ := rules.Settle(decoded[source.Spec](t, "chart: {serviceAccount: b, helm: {repo: 'https://charts.test', chart: a}}"))
	assert.Equal(t, []string{"", "charts", `^(https://charts\.test)(/|$)`}, []string{chart.ServiceAccount, chart.HelmSecretName, chart.HelmRepoURLRegex})
	assert.True(t, rules.Bounds()[0].NoNewNamespaces)
	verdict(t, rules.CheckAssignment(assigned(t, "shop", "")), "no service account")
	verdict(t, rulesOf(t, "restriction: {allowedServiceAccounts: [b]}").CheckAssignment(assigned(t, "shop", "")), "")
}

func TestASlipInAPolicyIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"spec: {sources: []}":                                                "covers no source",
		"spec: {sources: [Shop]}":                                            "sources[0]",
		"spec: {sources: ['shop, bank']}":                                    "sources[0]",
		"spec: {repositories: [git.test/shop]}":                              "with its scheme",
		"spec: {repositories: ['https://git.test/*']}":                       "no pattern",
		"spec: {urls: ['https://a:hunter2@git.test']}":                       "holds a login",
		"spec: {images: [nginx]}":                                            "images[0]",
		"spec: {images: ['reg.test/web:1']}":                                 "images[0]",
		"spec: {images: ['https://reg.test']}":                               "images[0]",
		"spec: {clusterScoped: [Namespace]}":                                 "add namespaces",
		"spec: {namespaces: [a], clusterScoped: [nodes]}":                    "clusterScoped[0]",
		"spec: {clusters: [{}]}":                                             "matches no cluster",
		"spec: {gates: [{clusterSelector: {matchExpressions: [{key: a}]}}]}": "gates[0].clusterSelector",
		"restriction: {allowedRepoPatterns: ['(']}":                          "allowedRepoPatterns[0]",
		"spec: {}, fleet: {}":                                                "exactly one",
	} {
		err := decoded[policy.Policy](t, "{"+text+"}").Validate()
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

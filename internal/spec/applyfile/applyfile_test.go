package applyfile

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func object(apiVersion, kind, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: x}\n%s\n", apiVersion, kind, rest)
}

func fleet(kind, spec string) string { return object(fleetVersion, kind, "spec: "+spec) }

func read(text string) ([]api.Object, string) {
	objects, problems := Parse([]File{{Name: "f", Data: []byte(text)}}, "team")
	for i := range objects {
		objects[i].Origin = ""
	}
	return objects, lines(problems)
}

func lines(problems []problem.Problem) string {
	var b strings.Builder
	for _, p := range problems {
		fmt.Fprintf(&b, "%s: %v\n", p.Severity, p)
	}
	return b.String()
}

func assertObjects(t *testing.T, want string, got []api.Object) {
	t.Helper()
	data, err := json.Marshal(got)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(data))
}

func TestKinds(t *testing.T) {
	tests := []struct{ name, text, want, warning string }{
		{"a Source follows", object(slipwayVersion, "Source", "spec: {repo: r, revision: 1.10, rollout: {onFailure: undo}}"),
			`source: {name: x, spec: {repo: r, revision: "1.10", follow: true, rollout: {onFailure: undo}}}`, ""},
		{"unless told not to", object(slipwayVersion, "Source", "spec: {repo: r, follow: false}"), `source: {name: x, spec: {repo: r}}`, ""},
		{"a GitRepo's branch is master", fleet("GitRepo", "{repo: r, targets: [{clusterSelector: {}}]}"),
			`source: {name: x, spec: {repo: r, branch: master, follow: true, targets: [{clusterSelector: {}}]}}`, ""},
		{"revision outranks branch", fleet("GitRepo", "{repo: r, branch: b, revision: v}"),
			`source: {name: x, spec: {repo: r, branch: b, revision: v, follow: true}}`, "spec.branch: is not acted on"},
		{"a misspelt key", fleet("GitRepo", "{repo: r, revision: v, pathes: [a]}"),
			`source: {name: x, spec: {repo: r, revision: v, follow: true}}`, `f:4: GitRepo x: spec.pathes: unknown key; did you mean "paths"?`},
		{"a HelmOp with a range polls", fleet("HelmOp", "{pollingInterval: 1m, paused: true, helm: {repo: r, chart: c, version: 1.x}}"),
			`source: {name: x, spec: {follow: true, paused: true, pollingInterval: 1m0s, chart: {helm: {repo: r, chart: c, version: 1.x}}}}`, ""},
		{"but not with no interval", fleet("HelmOp", "{helm: {repo: r, valuesFiles: [v]}}"),
			`source: {name: x, spec: {follow: true, disablePolling: true, chart: {helm: {repo: r}}}}`, "a HelmOp has no files"},
		{"nor an exact version", fleet("HelmOp", "{pollingInterval: 1m, helm: {repo: r, version: v1.2.3}}"),
			`source: {name: x, spec: {follow: true, disablePolling: true, chart: {helm: {repo: r, version: v1.2.3}}}}`, ""},
		{"a HelmOp's targets select and customize", fleet("HelmOp", "{helm: {repo: r}, targets: [{clusterName: a, namespace: ns}]}"),
			`source: {name: x, spec: {follow: true, disablePolling: true, targets: [{clusterName: a}], chart: {helm: {repo: r}, targets: [{clusterName: a, namespace: ns}]}}}`, ""},
		{"a Cluster", fleet("Cluster", "{paused: true, templateValues: {size: 3}, clientID: c}"),
			`cluster: {name: x, paused: true, templateValues: {size: 3}}`, "spec.clientID: is not acted on"},
		{"a group of all", fleet("ClusterGroup", "{selector: {}}"), `group: {name: x, selector: {}}`, ""},
		{"a group of none", fleet("ClusterGroup", "{}"), `group: {name: x}`, ""},
		{"a Schedule", fleet("Schedule", `{schedule: "0 0 22 * * *", duration: 2h, targets: {clusters: [{clusterName: a}]}}`),
			`schedule: {name: x, cron: "0 0 22 * * *", duration: 2h0m0s, targets: [{clusterName: a}]}`, "is read as UTC"},
		{"a plain Secret", object("v1", "Secret", "data: {a: YQ==, b: YQ==}\nstringData: {b: b}"),
			`resource: {kind: Secret, name: x, data: {a: YQ==, b: Yg==}}`, ""},
		{"a Secret that is no usable credential", object("v1", "Secret", "stringData: {cacerts: a}"),
			`resource: {kind: Secret, name: x, data: {cacerts: YQ==}}`, "cannot serve as a credential: caBundle holds no certificate"},
		{"JSON's own escapes", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "\/\ud83d\ude80\\/\u00e9"}}`,
			`resource: {kind: ConfigMap, name: '/🚀\/é'}`, ""},
		{"a ConfigMap", object("v1", "ConfigMap", "data: {a: a}\nbinaryData: {b: Yg==}"),
			`resource: {kind: ConfigMap, name: x, data: {a: YQ==, b: Yg==}}`, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			objects, problems := read(tt.text)
			assertObjects(t, "[{workspace: team, "+tt.want+"}]", objects)
			assert.Contains(t, problems, tt.warning)
			assert.Equal(t, min(len(tt.warning), 1), strings.Count(problems, "\n"), problems)
		})
	}
}

func TestAnErrorStopsEverything(t *testing.T) {
	for text, want := range map[string]string{
		"helm: {}":                               "has no apiVersion or no kind",
		"- a":                                    "must be a map",
		"kind: [":                                "not valid YAML",
		"apiVersion: v1\nkind: Secret":           "has no name",
		"kind: List\nitems: {}":                  "items: must be a list",
		"kind: List\nitems: [a]":                 "must be a map",
		"kind: List\nitems: &a [*a]":             "aliases expand",
		object("slipway.dev/v2", "Source", ""):   "a Source is in slipway.dev/v1",
		object(slipwayVersion, "Sorce", ""):      `did you mean "Source"?`,
		object("v1", "Secret", "data: {a: '!'}"): "data.a: is not base64",
		object(slipwayVersion, "Source", "spec: {repo: r, rollout: {waves: [{name: a, approvl: true}]}}"): `did you mean "approval"?`,
		fleet("GitRepo", "{}"):                                                         "spec.repo: give exactly one",
		fleet("GitRepo", "{repo: r, paths: a}"):                                        "spec.paths: must be a list",
		fleet("GITREPO", "{}"):                                                         `did you mean "GitRepo"?`,
		fleet("HelmOp", "{}"):                                                          "names no chart",
		fleet("Cluster", "{templateValues: [a]}"):                                      "must be a map",
		fleet("Schedule", "{schedule: often, duration: 1h}"):                           "spec.schedule",
		fleet("ClusterGroup", "{selector: {matchExpressions: [{key: a}]}}"):            "spec.selector",
		fleet("GitRepo", "{repo: r}") + "---\n" + fleet("HelmOp", "{helm: {repo: r}}"): "already has a source of this name, at f:1",
	} {
		objects, problems := read(text + "\n---\n" + object("v1", "ConfigMap", ""))
		assert.Empty(t, objects, text)
		assert.Regexp(t, "error: f:\\d+: .*"+regexp.QuoteMeta(want), problems)
	}
}

func TestFleetsOtherKindsAreNamed(t *testing.T) {
	for kind := range strings.FieldsSeq(`Bundle BundleDeployment BundleNamespaceMapping ClusterRegistration
		ClusterRegistrationToken Content ImageScan`) {
		objects, problems := read(fleet(kind, "{}"))
		assert.Empty(t, objects)
		assert.Equal(t, "warning: f:2: "+kind+" x: kind: this kind of "+fleetVersion+" is not acted on\n", problems)
	}
}

func TestNoProblemQuotesASecret(t *testing.T) {
	for _, rest := range []string{
		"stringData: {password: *31337}", "stringData: {password: 0x31337}", "stringData: {password: !!int a31337}", "stringData: {password: [31337]}",
		"stringData: 31337", "data: {password: '31337'}", "stringData: {basicHTTP: '31337'}", "stringData: {ssh-privatekey: '31337'}",
		"stringData: {password: {31337: a}}", "stringData:\n  password: a\n    31337: b",
	} {
		_, problems := read(object("v1", "Secret", rest))
		assert.NotContains(t, problems, "31337", rest)
	}
}

func TestKnownHostsCompleteSSHCredentials(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	hostKey, err := ssh.NewPublicKey(public)
	require.NoError(t, err)
	hosts := "git.example.com " + string(ssh.MarshalAuthorizedKey(hostKey))
	secret := object("v1", "Secret", fmt.Sprintf("stringData: {ssh-privatekey: %q}", pem.EncodeToMemory(block)))

	for namespace, shared := range map[string]bool{"team": true, "cattle-fleet-system": true, "other-team": false} {
		objects, problems := read(fmt.Sprintf("%s---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: known-hosts, namespace: %s}, data: {known_hosts: %q}}", secret, namespace, hosts))
		if shared {
			require.Len(t, objects, 3, problems)
			assert.Equal(t, hosts, objects[1].Credential.KnownHosts)
		} else {
			assert.Len(t, objects, 2)
			assert.Contains(t, problems, "apply Fleet's known-hosts ConfigMap with it")
		}
	}
}

func TestAHelmOpsSecretStaysOnItsChartsServer(t *testing.T) {
	objects, problems := read(fleet("HelmOp", "{helmSecretName: s, helm: {repo: 'https://charts.example.com/a', chart: c}}"))
	require.Empty(t, problems)
	pattern := objects[0].Source.Spec.HelmRepoURLRegex
	assert.Regexp(t, pattern, "https://charts.example.com/files/c.tgz")
	assert.NotRegexp(t, pattern, "https://charts.example.com.example.org/c.tgz")
}

func TestKubectlOutputHoweverItIsSaved(t *testing.T) {
	saved, err := os.ReadFile("testdata/kubectl.yaml")
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/objects.yaml")
	require.NoError(t, err)
	asJSON, err := yaml.YAMLToJSON(saved)
	require.NoError(t, err)
	crlf := "\ufeff" + strings.ReplaceAll(string(saved), "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{string(saved), string(asJSON), crlf, string(wide), "---\n# none\n---\nnull\n---\n" + string(saved)} {
		objects, problems := read(text)
		assertObjects(t, string(want), objects)
		assert.Equal(t, `warning: GitRepo shop: spec.imageScanCommit: is not acted on; list the images under spec.images: they roll out with no commit
warning: Cluster eu-1: kind: this kind of provisioning.cattle.io/v1 is not acted on
`, regexp.MustCompile(`f:\d+: `).ReplaceAllString(problems, ""))
	}
	_, problems := read(string(saved))
	assert.Contains(t, problems, "f:3: GitRepo shop")
}

func TestAnchorsReachAcrossItems(t *testing.T) {
	objects, problems := read("kind: List\nitems:\n- &a {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n- {<<: *a, metadata: {name: b}}")
	assert.Empty(t, problems)
	assertObjects(t, "[{workspace: team, resource: {kind: ConfigMap, name: a}}, {workspace: team, resource: {kind: ConfigMap, name: b}}]", objects)
}

func TestParseRollout(t *testing.T) {
	rollout, problems := ParseRollout(File{Name: "f", Data: []byte("waves: [{name: a, approval: true}]")})
	assert.Empty(t, problems)
	assert.Equal(t, source.Rollout{Waves: []source.Wave{{Name: "a", Approval: true}}}, rollout)
	for text, want := range map[string]string{
		"":                             "error: f: the file must hold one YAML document",
		"rollout: {}":                  "error: f:1: rollout: unknown key; the file is the rollout block itself",
		"waves: []\nonFailure: revert": `error: f:2: onFailure: "revert" is unknown`,
		"waves:\n- soak: 3d":           `error: f:2: waves[0].soak: "3d" is not a length of time`,
	} {
		_, problems := ParseRollout(File{Name: "f", Data: []byte(text)})
		assert.Contains(t, lines(problems), want)
	}
}

func FuzzParse(f *testing.F) {
	saved, err := os.ReadFile("testdata/kubectl.yaml")
	require.NoError(f, err)
	f.Add(saved)
	f.Add([]byte("kind: List\nitems: [&a {kind: HelmOp, apiVersion: fleet.cattle.io/v1alpha1, metadata: {name: a}, spec: {helm: {repo: r}}}, *a]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, problems := Parse([]File{{Name: "f", Data: data}}, "team")
		assert.False(t, len(objects) > 0 && problem.FirstError(problems) != nil)
		_, err := json.Marshal(objects)
		assert.NoError(t, err)
	})
}

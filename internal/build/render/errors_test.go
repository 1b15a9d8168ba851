package render_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	password   = "hunter2-and-more"
	secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"
	secret     = secretHead + "stringData:\n  password: " + password + "\n"
)

func assertNoPassword(t *testing.T, message string) {
	t.Helper()
	t.Log(message)
	assert.NotContains(t, message, password[:6])
	assert.NotContains(t, message, base64.StdEncoding.EncodeToString([]byte(password[:6])))
}

func TestAKustomizeErrorQuotesNoSecret(t *testing.T) {
	const resources = "resources: [s.yaml]\n"
	patch := func(text string) string {
		return resources + "patches:\n- target: {kind: Secret}\n  patch: |\n    " + strings.ReplaceAll(text, "\n", "\n    ")
	}
	for name, tc := range map[string]struct{ kustomization, file, want string }{
		"a number as a key":        {resources, secret + "  8080: web\n", "s.yaml:6: the key is not text; put the key in quotes"},
		"a number, when patched":   {patch("[{op: add, path: /type, value: a}]"), secret + "  8080: web\n", "s.yaml:6: the key is not text"},
		"a template as a key":      {resources, secretHead + "stringData: {a: {{ " + password + " }}}", "s.yaml:4: the key is not text"},
		"a password with a star":   {resources, secretHead + "stringData:\n  a: *" + password, "s.yaml:5: not valid YAML"},
		"a wrong tag":              {resources, secretHead + "stringData:\n  a: !!int " + password, "cannot decode"},
		"a repeated key":           {resources, secret + "  password: b\n", "already defined"},
		"no name":                  {resources, strings.Replace(secret, "name:", "title:", 1), "missing metadata.name"},
		"no kind":                  {resources, strings.Replace(secret, "kind:", "Kind:", 1), "missing kind"},
		"a patch with no name":     {patch("kind: Secret\nstringData:\n  a: " + password), secret, "unable to parse"},
		"a patch that is no YAML":  {patch("kind: Secret\nstringData: {a: " + password), secret, "unable to parse"},
		"a patch with a star":      {patch("kind: Secret\nstringData:\n  a: *" + password), secret, "unable to parse"},
		"a patch of another shape": {patch(secretHead + "stringData: [" + password + "]"), secret, "kustomize: "},
		"a JSON patch":             {patch("- {op: test, path: /stringData/password, value: " + password + "x}"), secret, "/stringData/password"},
		"a path through a value": {
			resources + "replacements:\n- source: {kind: Secret, fieldPath: stringData.password.x}\n  targets: [{select: {kind: Secret}, fieldPaths: [type]}]", secret, "kustomize: ",
		},
		"a part of a value": {
			resources + "replacements:\n- source: {kind: Secret, fieldPath: stringData.password, options: {delimiter: '-', index: 9}}\n  targets: [{select: {kind: Secret}}]", secret, "out of bounds",
		},
		"a literal with no key":   {"secretGenerator: [{name: a, literals: [user=" + password + "1, " + password + "]}]", "", "invalid literal source"},
		"a literal that is a map": {"secretGenerator: [{name: a, literals: [{a: " + password + "}]}]", "", "cannot unmarshal"},
		"a generator's lost name": {"secretGenerator: [{envs: [s.yaml]}]", "A=" + password, "must have a name"},
	} {
		t.Run(name, func(t *testing.T) {
			in := files{"kustomization.yaml": tc.kustomization, "s.yaml": tc.file}
			_, err := render.PostRender(assignment.PostRender{Dir: ".", Files: in.tree()}, nil)
			require.ErrorContains(t, err, tc.want)
			assertNoPassword(t, err.Error())
		})
	}
}

func TestAKustomizeErrorQuotesNoSecretOfAChart(t *testing.T) {
	in := assignment.PostRender{Dir: ".", Files: files{"kustomization.yaml": "namePrefix: a-"}.tree()}
	_, err := render.PostRender(in, []byte(secret+"  8080: web\n"))
	require.ErrorContains(t, err, "put the key in quotes")
	assertNoPassword(t, err.Error())
}

func TestAnOverlaysErrorQuotesNoSecret(t *testing.T) {
	for _, patch := range []string{
		"metadata: {ownerReferences: [{name: " + password + "}]}",
		"stringData: {$patch: " + password + "}",
		"stringData: {$retainKeys: " + password + "}",
	} {
		base := strings.Replace(secret, "name: login", "name: login, ownerReferences: [{uid: a}]", 1)
		_, problems := render.Overlay(files{"s.yaml": base, "overlays/a/s_patch.yaml": patch}.tree(), []string{"a"})
		require.Contains(t, texts(problems), "cannot patch s.yaml")
		assertNoPassword(t, texts(problems))
	}
}

func TestASyntaxErrorQuotesNoValue(t *testing.T) {
	for value, want := range map[string]string{"*" + password: "s.yaml:5: not valid YAML: unknown anchor", "!!int " + password: "cannot decode !!str as a !!int"} {
		_, problems := render.Raw(files{"s.yaml": secretHead + "stringData:\n  a: " + value}.tree())
		require.Contains(t, texts(problems), want)
		assertNoPassword(t, texts(problems))
	}
}

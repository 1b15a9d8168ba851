package starter

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	upWidget   = `{"apiVersion": "x.test/v1", "kind": "Widget", "metadata": {"name": "up", "generation": 2}, "status": {"observedGeneration": 2}}`
	downWidget = `{"apiVersion": "x.test/v1", "kind": "Widget", "metadata": {"name": "down"}, "status": {"phase": "Failed", "message": "no\u001b[2J disk"}}`
	exemptRule = "healthCheckExprs: [{apiVersion: x.test/v1, kind: Widget, current: true}]"
)

func TestHealthReadsObjectsHoweverTheyAreSaved(t *testing.T) {
	documents := "# Two widgets\n---\n" + upWidget + "\n---\n" + downWidget + "\n---\n"
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + documents)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	untyped := strings.NewReplacer(`"apiVersion": "x.test/v1", "kind": "Widget", `, "")
	for name, text := range map[string]string{
		"documents":    documents,
		"Windows":      "\uFEFF" + strings.ReplaceAll(documents, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"a List":       "apiVersion: v1\nkind: List\nitems:\n- " + upWidget + "\n- " + downWidget,
		"a typed list": `{"apiVersion": "x.test/v1", "kind": "WidgetList", "items": [` + untyped.Replace(upWidget+","+downWidget) + "]}",
		"an array":     "[" + upWidget + "," + downWidget + "]",
		"JSON lines":   upWidget + "\n" + downWidget + "\n",
	} {
		got := runLine(t, "health -f", writeFile(t, "objects", text))
		assert.Equal(t, 1, got.code, name)
		assert.Regexp(t, `Widget up +Healthy +default .*\nWidget down +Failed +fields +status.phase is Failed: no.* disk\n$`, got.stdout, name)
		assert.NotContains(t, got.stdout, "\x1b", name)
	}
}

func TestHealthTakesRulesFromABundleOrASource(t *testing.T) {
	objects := writeFile(t, "objects.json", downWidget)
	for _, rules := range []string{
		"defaultNamespace: db\n" + exemptRule,
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: a}, spec: {repo: 'https://git.test/a', " + exemptRule + "}}",
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: HelmOp, metadata: {name: a}, spec: {helm: {repo: 'oci://charts.test/a'}, " + exemptRule + "}}",
	} {
		got := runLine(t, "health -o json -f", objects, "--health-rules", writeFile(t, "rules.yaml", rules))
		require.Zero(t, got.code, got.stderr)
		var all []judged
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &all))
		assert.Equal(t, []judged{{
			APIVersion: "x.test/v1", Kind: "Widget", Name: "down", Health: "Healthy", Rule: "healthCheckExprs", Message: "the rule's current is true: true",
		}}, all)
	}
}

func TestHealthFindsAClaimsClassAmongTheObjects(t *testing.T) {
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {storageClassName: late}, status: {phase: Pending}}"
	const class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, volumeBindingMode: WaitForFirstConsumer}"
	alone := runLine(t, "health -f", writeFile(t, "claim.yaml", claim))
	assert.Equal(t, 1, alone.code)
	assert.Contains(t, alone.stdout, "late is not in the files")
	assert.Zero(t, runLine(t, "health -f", writeFile(t, "both.yaml", claim+"\n---\n"+class)).code)
}

func TestHealthRefusesBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"": "there is no object to judge",
		"{apiVersion: v1, kind: List, items: []}":  "there is no object to judge",
		upWidget + "\n---\nname: a":                "objects.yaml:3",
		upWidget + "\n" + downWidget[:40]:          "not valid YAML",
		"{apiVersion: v1, kind: List., items: []}": "needs an apiVersion and a kind",
		"NAME READY\nweb 1/1":                      "needs an apiVersion and a kind",
		"kind: Secret\ndata: {a: *hunter2}":        "starts with * in quotes",
	} {
		got := runLine(t, "health -f", writeFile(t, "objects.yaml", text))
		assert.Equal(t, 2, got.code, text)
		assert.Contains(t, got.stderr, want)
		assert.NotContains(t, got.stderr, "hunter2")
		assert.Empty(t, got.stdout)
	}
}

func TestLintAndHealthCompileTheRules(t *testing.T) {
	const rules = "healthCheckExprs:\n- apiVersion: x.test/v1\n  kind: Widget\n  current: status.phase = 'Up'\n"
	dir := shopFolder(t, map[string]string{"fleet.yaml": rules, "a.json": upWidget})
	source := writeFile(t, "source.yaml", "apiVersion: slipway.dev/v1\nkind: Source\nmetadata: {name: shop}\nspec:\n  repo: https://git.test/a\n  "+
		strings.ReplaceAll(rules, "\n", "\n  "))
	for place, got := range map[string]ending{
		"fleet.yaml:4":  runLine(t, "lint", dir),
		"rules.yaml:4":  runLine(t, "health -f", dir+"/a.json", "--health-rules", writeFile(t, "rules.yaml", rules)),
		"source.yaml:9": runLine(t, "lint", dir, "-f", source),
	} {
		assert.Equal(t, 2, got.code, place)
		assert.Regexp(t, place+`.*healthCheckExprs\[0\].current: not valid CEL at 1:14`, got.stdout+got.stderr)
	}
}

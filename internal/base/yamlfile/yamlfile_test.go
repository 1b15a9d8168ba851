package yamlfile_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestText(t *testing.T) {
	const clean = "name: café 🚢\nsize: 1\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean": clean, "CRLF": windows, "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\uFEFF" + clean,
		"PowerShell": inUTF16(binary.LittleEndian, "\uFEFF"+windows),
		"big-endian": inUTF16(binary.BigEndian, "\uFEFF"+clean),
		"two marks":  "\uFEFF\uFEFF" + clean,
	} {
		text, err := yamlfile.Text("f", []byte(saved))
		require.NoError(t, err, name)
		assert.Equal(t, clean, string(text), name)
	}
}

func TestTextNamesWhatItCannotRead(t *testing.T) {
	const (
		latin1 = "the text is neither UTF-8 nor UTF-16; save the file as UTF-8"
		zeros  = "f:1: the text has zero bytes, like UTF-32, or UTF-16 without a byte-order mark; save the file as UTF-8"
	)
	for name, tc := range map[string]struct{ saved, want string }{
		"Latin-1":                      {"a: 1\r\nb: caf\xe9\r\n", "f:2: " + latin1},
		"Latin-1 after a mark":         {"\uFEFFa: 1\nb: caf\xe9", "f:2: " + latin1},
		"Latin-1, far down":            {strings.Repeat("a: é\n", 5000) + "b: caf\xe9\nc: 1\n", "f:5001: " + latin1},
		"UTF-16, no mark":              {inUTF16(binary.LittleEndian, "a: é\n"), zeros},
		"big-endian, no mark":          {inUTF16(binary.BigEndian, "a: 1\n"), zeros},
		"UTF-32":                       {"\xff\xfe\x00\x00a\x00\x00\x00", zeros},
		"UTF-16 with a line end added": {inUTF16(binary.LittleEndian, "\uFEFFa: 1\n") + "\n", "f:2: the file starts as UTF-16 but does not end as that; save the file as UTF-8"},
	} {
		_, err := yamlfile.Text("f", []byte(tc.saved))
		assert.EqualError(t, err, tc.want, name)
	}
}

func TestSplit(t *testing.T) {
	docs, err := yamlfile.Split("f", []byte("%YAML 1.1\n# head\n---\na: |\n  ---\n--- # nothing\n\n---\n\uFEFF# b\nb: 2\n...\n--- {c: 3}\n---"))
	require.NoError(t, err)
	assert.Equal(t, []yamlfile.Document{
		{File: "f", Line: 4, Data: []byte("a: |\n  ---\n")},
		{File: "f", Line: 10, Data: []byte("b: 2\n")},
		{File: "f", Line: 12, Data: []byte("{c: 3}\n")},
	}, docs)
}

func doc(text string) yamlfile.Document {
	return yamlfile.Document{File: "f", Line: 1, Data: []byte(text)}
}

func TestJSONNamesTheCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for text, want := range map[string]string{
		"a:\n\tb: 1":           "f:2: not valid YAML: found character that cannot start any token; indent with spaces, not tabs",
		"a: {{ .Values.x }}":   "put text that starts with {{ in quotes",
		"a: 1\n{{- if .x }}\n": "only files under templates/ are Helm templates",
		"```yaml\na: 1\n```":   "they are Markdown",
		"a:\n<<<<<<< HEAD\n  b: 1\n=======\n  b: 2\n>>>>>>> main\n": "resolve the merge conflict",
		"a: .inf":    "put it in quotes",
		"a: *b":      "unknown anchor",
		"a: &a [*a]": "aliases expand",
		bomb:         "aliases expand",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]": "aliases expand",
	} {
		_, err := doc(text).JSON()
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, yamlfile.CheckAliases("f", []byte("a: 1\n---\n"+bomb)), "f:3: aliases expand")
	assert.Contains(t, doc(bomb).Decode(&sample{})[0].Message, "aliases expand")
}

type sample struct {
	embedded
	Version string             `json:"version"`
	On      *bool              `json:"enabled"`
	Count   int8               `json:"count"`
	Labels  map[string]string  `json:"labels"`
	Items   []item             `json:"items"`
	Inner   *item              `json:"inner"`
	Free    map[string]any     `json:"free"`
	Raw     json.RawMessage    `json:"raw"`
	Wait    duration.Duration  `json:"wait"`
	Limit   intstr.IntOrString `json:"limit"`
	Data    []byte             `json:"data"`
}

type embedded struct {
	Name string `json:"name"`
}

type item struct {
	Path string `json:"path"`
	Size int    `json:"size"`
}

func TestDecode(t *testing.T) {
	var got sample
	assert.Empty(t, doc(`
NAME: 007
version: 1.10
enabled: yes
count: 0x10
labels: {country: no, 1.20: True, empty: }
x-unused: 1
base: &base {path: a, size: 1}
items: [*base, {<<: *base, size: 2}]
raw: {version: 1.10}
wait: 90s
limit: 25%
data: aGk=
`).Decode(&got))
	assert.Equal(t, sample{
		embedded: embedded{"007"}, Version: "1.10", On: new(true), Count: 16,
		Labels: map[string]string{"country": "no", "1.20": "true", "empty": ""},
		Items:  []item{{"a", 1}, {"a", 2}},
		Raw:    json.RawMessage(`{"version":1.10}`),
		Wait:   duration.Duration(90 * time.Second), Limit: intstr.FromString("25%"), Data: []byte("hi"),
	}, got)
}

func TestDecodeReportsEveryFault(t *testing.T) {
	d := doc(`vresion: 1
size: 3
inner: {name: x, colour: red}
enabled: "true"
count: 300
items: {path: a}
labels: [a]
wait: soon
limit: [1]
name: a
name: b
version: 1.10
`)
	d.Line = 11
	var got sample
	var lines []string
	for _, p := range problem.Sort(d.DecodeLenient(&got)) {
		lines = append(lines, string(p.Severity)+" "+p.Error())
	}
	assert.Equal(t, []string{
		`warning f:11: vresion: unknown key; did you mean "version"?`,
		`warning f:12: size: unknown key; move it under "inner"`,
		`warning f:13: inner.colour: unknown key; remove it`,
		`warning f:13: inner.name: unknown key; it belongs further out: indent it less`,
		`error f:14: enabled: must be true or false; remove the quotes`,
		`error f:15: count: must be a whole number`,
		`error f:16: items: must be a list; start each entry with "- "`,
		`error f:17: labels: must be a map; remove the "- "`,
		`error f:18: wait: "soon" is not a length of time: write it like 30s, 10m or 72h`,
		`error f:19: limit: cannot be this array`,
		`warning f:21: name: repeats the key on line 20, and replaces all of it; join the two`,
		`warning f:22: version: read as the text "1.10", where other tools read 1.1; put it in quotes`,
	}, lines)
	assert.Equal(t, "b", got.Name)

	strict := d.Decode(&sample{})
	assert.Len(t, strict, len(lines)-1)
	for _, p := range strict {
		assert.Equal(t, problem.Error, p.Severity)
	}
}

const oddValues = `free:
  scalars: [yes, No, on, y, ~, 010, 0x1f, 1e3, 1_000, +1, .5, 1.10, -0, 12:30, 2024-01-02, "1", !!str 1, !!int "2", !!binary aGk=, 9007199254740993, a b, -, é]
  keys: {y: 1, 1: 2, 1.5: 3, "on": 4}
  text: >
    folded
    lines
  base: &base {a: 1, b: 1}
  other: &other {b: 2, c: 2}
  after: {<<: *base, a: 9}
  before: {a: 9, <<: *base}
  both: {<<: [*base, *other]}
`

func TestFreeValuesMeanWhatTheyDoToHelm(t *testing.T) {
	var decoded, helms sample
	require.Empty(t, doc(oddValues).Decode(&decoded))
	data, err := doc(oddValues).JSON()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &helms))
	assert.Equal(t, helms.Free, decoded.Free)
}

func TestLineOf(t *testing.T) {
	d := doc("a: 1\nHelm:\n  files:\n  - x\n  - y\n")
	for field, want := range map[string]int{"a": 1, "helm.files": 3, "helm.files[1]": 5, "helm.files[7]": 3, "helm.chart": 2, "b": 1} {
		assert.Equal(t, want, d.LineOf(field), field)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(oddValues))
	f.Add([]byte("\xff\xfea\x00:\x00"))
	f.Add([]byte("--- &a\n<<: [*a]\n...\n? [a]\n: !!x {}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, _ := yamlfile.Split("f", data)
		for _, d := range docs {
			if encoded, err := d.JSON(); err == nil {
				require.True(t, json.Valid(encoded))
			}
			for _, p := range d.DecodeLenient(&sample{}) {
				require.Positive(t, p.Line)
			}
			d.LineOf("items[0].path")
		}
	})
}

func TestAMisspeltKeyIsReportedThoughItHasAnAnchor(t *testing.T) {
	problems := doc("versionn: &v one\nname: *v\n").DecodeLenient(new(sample))
	require.Len(t, problems, 1)
	assert.Equal(t, `did you mean "version"?`, problems[0].Fix)
}

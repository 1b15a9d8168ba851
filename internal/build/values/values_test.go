package values_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func parse(t testing.TB, text string) map[string]any {
	t.Helper()
	parsed, err := values.Parse([]byte(text))
	require.NoError(t, err)
	return parsed
}

func TestParse(t *testing.T) {
	assert.Equal(t, map[string]any{}, parse(t, "# nothing\n"))
	assert.Equal(t, map[string]any{}, parse(t, "null"))
	assert.Equal(t, map[string]any{"a": map[string]any{"b": 1.0, "c": true}}, parse(t, "a: {b: 1}\n---\na: {c: yes}"))
	_, err := values.ParseFile("v.yaml", []byte("\n- secret"))
	require.EqualError(t, err, "v.yaml:2: values must be a map; write them as key: value")
}

func TestMerge(t *testing.T) {
	const below, above = "{map: {a: 1, b: 1}, list: [1, 2], gone: {a: 1}, kind: 1, kept: 1}", "{map: {b: 2}, list: [3], gone: null, kind: {a: 1}}"
	base, over := parse(t, below), parse(t, above)
	assert.Equal(t, parse(t, "{map: {a: 1, b: 2}, list: [3], gone: null, kind: {a: 1}, kept: 1}"), values.Merge(base, over))
	assert.Equal(t, parse(t, below), base)
	assert.Equal(t, parse(t, above), over)
}

var paris = target.Cluster{
	Workspace: "fleet-default", Name: "paris",
	Labels:      map[string]string{"env": "prod", "size": "3", "x.cattle.io/a": "1", "management.cattle.io/b": "2"},
	Annotations: map[string]string{"team": "web", "kubectl.kubernetes.io/last": "x", "fleet.cattle.io/c": "3"},
	Values:      json.RawMessage(`{"zones": ["a", "b"], "db": {"port": 5432}}`),
}

func render(in values.Input, c target.Cluster) (json.RawMessage, error) {
	template, err := values.Compile(in)
	if err != nil {
		return nil, err
	}
	return run(template, values.NewContext(c))
}

func run(template *values.Template, c *values.Context) (json.RawMessage, error) {
	output, err := template.Run(c)
	if err != nil {
		return nil, err
	}
	return output.Values()
}

func TestRender(t *testing.T) {
	for name, tc := range map[string]struct {
		values, want string
		in           values.Input
	}{
		"context": {values: "a: {b: '${ .ClusterNamespace }/${ .ClusterName }', c: 1}\nd: [x, '${ .ClusterAnnotations.team }']", want: "{a: {b: fleet-default/paris, c: 1}, d: [x, web]}"},
		"a result changes type": {
			values: "size: ${ .ClusterLabels.size }\ntext: ${ .ClusterLabels.size | quote }\ndb: ${ .ClusterValues.db | toJson }",
			want:   "{size: 3, text: '3', db: {port: 5432}}",
		},
		"keys":           {values: "m:\n  ${ .ClusterName }: {a: 1}\n  b: 2", want: "m: {paris: {a: 1}, b: 2}"},
		"hidden keys":    {values: "l: ${ keys .ClusterLabels | toJson }\na: ${ values .ClusterAnnotations | toJson }", want: "{l: [env, management.cattle.io/b, size], a: [web]}"},
		"escapes":        {values: "a: ${ \"${\" }HOME}\nb: ${`${`}HOME}", want: "{a: '${HOME}', b: '${HOME}'}"},
		"absent, by get": {values: `a: ${ get .ClusterLabels "x" | default "none" }`, want: "a: none"},
		"nil, by index":  {values: `a: ${ index .ClusterLabels "x" }`, want: "a: <no value>"},
		"comparison":     {values: `a: ${ if and (eq .ClusterLabels.env "dev" "prod") (ne (len .ClusterValues.zones) 1) (eq (index .ClusterValues "x") nil) }1${ end }`, want: "a: 1"},
		"block text":     {values: "a: |\n  ${- range .ClusterValues.zones }\n  zone ${ . }\n  ${- end }\nb: 1", want: "{a: \"zone a\\nzone b\\n\", b: 1}"},
		"across keys":    {values: "a: ${ $x := .ClusterName }1\nb: 2\nc: ${ $x }", want: "{a: 1, b: 2, c: paris}"},
		"odd keys":       {values: `{"a \"<é>\\": {b: 1, c: '${ 2 }'}, "": 1}`, want: `{"a \"<é>\\": {b: 1, c: 2}, "": 1}`},
		"indentation":    {values: "a:\n  b:\n    c: ${ toJson .ClusterValues.db | nindent 6 }\n    d: 1", want: "a: {b: {c: {port: 5432}, d: 1}}"},
		"labels": {
			values: "a: global.fleet.clusterLabels.size\nb: [global.fleet.clusterLabels.env, {c: global.fleet.clusterLabels.env, d: '${ 1 }'}]\ne: global.fleet.clusterLabels.x.cattle.io/a",
			want:   "{a: '3', b: [global.fleet.clusterLabels.env, {c: prod, d: 1}], e: ''}",
		},
		"templateValues replace a whole key": {
			values: "{db: {host: x}, b: 1}", want: "{db: {port: 5432}, b: 1, zones: [a, b], none: null}",
			in: values.Input{TemplateValues: map[string]string{"db": "${ toJson .ClusterValues.db }", "zones": "${ range .ClusterValues.zones }\n- ${ . }${ end }", "none": ""}},
		},
		"turned off": {
			values: "{a: '${ x }', b: global.fleet.clusterLabels.env}", want: "{a: '${ x }', b: prod}",
			in: values.Input{NoTemplates: true, TemplateValues: map[string]string{"c": "1"}},
		},
		"a secret is no template": {
			values: `{a: "p'${\"\t${x", b: '${ .ClusterName }'}`, want: `{a: "p'${\"\t${x", b: paris}`,
			in: values.Input{Literals: []string{"p'${\"\t${x"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tc.in.Values = parse(t, tc.values)
			got, err := render(tc.in, paris)
			require.NoError(t, err)
			want, err := json.Marshal(parse(t, tc.want))
			require.NoError(t, err)
			assert.Equal(t, string(want), string(got))
			assert.Equal(t, parse(t, tc.values), tc.in.Values)
		})
	}
}

func keyed(text string) values.Input {
	return values.Input{TemplateValues: map[string]string{"k": text}}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		`${ .ClusterLabels.x | default "a" }`: `helm.templateValues.k: template: at <.ClusterLabels.x>: map has no entry for key "x"; give the cluster that key`,
		"${ .ClusterLables.env }":             `did you mean "ClusterLabels"?`,
		`${ env "HOME" }`:                     `function "env" not defined`,
		`${ getHostByName "a" }`:              "not defined",
		`${ fail "no" }`:                      "error calling fail: no",
		"${ div 1 0 }":                        "divide by zero",
		"a: b: ${ 1 }":                        "the template's result is not valid YAML",
		"a: &a [*a]":                          "aliases expand",
	} {
		_, err := render(keyed(text), paris)
		assert.ErrorContains(t, err, want, text)
	}
	_, err := render(keyed("${ .ClusterLabels.x }"), paris)
	require.ErrorIs(t, err, values.ErrThisCluster)
	_, err = render(keyed("${ .Values.x }"), paris)
	require.NotErrorIs(t, err, values.ErrThisCluster)
}

func TestRunaways(t *testing.T) {
	// Each map is small when it is set, and the whole is 2^60 entries.
	const graph = `${ $top := dict }${ $at := $top }${ range 60 }${ $next := dict }${ $_ := set $at "a" $next }${ $_ := set $at "b" $next }${ $at = $next }${ end }`
	for _, text := range []string{
		"${ range 100000000000 }${ end }",
		"${ range until 9999 }${ range until 9999 }${ range until 9999 }${ end }${ end }${ end }",
		`${ define "a" }${ template "a" }${ template "a" }${ end }${ template "a" }`,
		"${ until 10000000000 }",
		"${ untilStep 9223372036854775800 9223372036854775807 5 }",
		"${ seq 10000000000 }", "${ seq 0 -1 -10000000000 }",
		`${ repeat 10000000000 "x" }`, `${ repeat 5000000 "x" }`, `${ indent 10000000000 "x" }`, "${ randAlpha 10000000000 }",
		`${ $x := "xx" }${ range 99 }${ $x = print $x $x }${ end }`,
		`${ $x := list 1 }${ range 99 }${ $x = list $x $x }${ end }`,
		`${ $x := repeat 999999 "x" }${ replace "x" $x $x }`,
		`${ $x := repeat 999999 "x" }${ regexReplaceAll "" $x $x }`,
		`${ join (repeat 999999 "x") (until 99999) }`,
		`${ printf (repeat 99999 "%999999[1]d") 1 }`,
		"${ uniq (until 99999) }",
		`${ $d := dict }${ set $d "self" $d }`,
		graph + "${ $top }", graph + "${ eq $top $top }", graph + "${ $top | eq $top }", graph + "${ $top | eq dict }", graph + "${ toJson $top }",
		`${ range 999 }${ bcrypt "x" }${ end }`,
	} {
		t.Run(strings.TrimPrefix(text, graph), func(t *testing.T) {
			_, err := values.Compile(keyed(text))
			assert.ErrorContains(t, err, "too much work")
		})
	}
	_, err := render(keyed(`${ if .ClusterName }${ range 100000000000 }${ end }${ end }`), paris)
	require.ErrorContains(t, err, "too much work")

	got, err := render(keyed(`${ range $i := until 2000 }${ printf "\n- %05d-%s" $i $.ClusterName }${ end }`), paris)
	require.NoError(t, err)
	assert.Equal(t, 2000, strings.Count(string(got), "paris"))
}

func TestATemplateCannotChangeWhatOthersSee(t *testing.T) {
	c := values.NewContext(paris)
	for _, step := range [][2]string{
		{"${ .ClusterValues.db.port }", `{"k":5432}`},
		{`${ $_ := set .ClusterValues.db "port" 1 }${ .ClusterValues.db.port }`, `{"k":1}`},
		{"${ .ClusterValues.db.port }", `{"k":5432}`},
	} {
		template, err := values.Compile(keyed(step[0]))
		require.NoError(t, err)
		got, err := run(template, c)
		require.NoError(t, err)
		assert.JSONEq(t, step[1], string(got))
	}
}

func TestDatesAreTheSameOnEveryMachine(t *testing.T) {
	before := time.Local
	t.Cleanup(func() { time.Local = before })
	time.Local = time.FixedZone("west", -5*3600)
	got, err := render(keyed(`${ date "15h" 0 } ${ htmlDate 0 } ${ toDate "2006" "1970" | unixEpoch } ${ mustToDate "2006" "1970" | unixEpoch }`), paris)
	require.NoError(t, err)
	assert.JSONEq(t, `{"k": "00h 1970-01-01 0 0"}`, string(got))
}

func TestWhatATemplateReports(t *testing.T) {
	template, err := values.Compile(values.Input{Values: parse(t, "{a: '${ now | date \"2006\" }${ uuidv4 }', b: global.fleet.clusterLabels.zone, c: global.fleet.clusterLabels.env}")})
	require.NoError(t, err)
	assert.Equal(t, []string{"now", "uuidv4"}, template.Volatile())
	output, err := template.Run(values.NewContext(paris))
	require.NoError(t, err)
	assert.Equal(t, []string{"zone"}, output.MissingLabels)

	template, err = values.Compile(values.Input{Values: parse(t, "a: $HOME {x}")})
	require.NoError(t, err)
	assert.False(t, template.PerCluster())
}

func FuzzRender(f *testing.F) {
	f.Add("a: ${ .ClusterName }\nb: [global.fleet.clusterLabels.env]")
	f.Add("a: ${ range $i, $z := .ClusterValues.zones }${ if eq $i 1 }${ break }${ else }${ (dict $z 1).a }${ end }${ end }")
	f.Add("${ define \"x\" }: ${ . }${ end }\nb: ${ template \"x\" 1 }${ with seq 3 | splitList \" \" }${ printf \"%*v\" 2 . }${ end }")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, _ := values.Parse([]byte(text))
		for _, in := range []values.Input{{Values: parsed}, keyed(text)} {
			if got, err := render(in, paris); err == nil && got != nil {
				require.True(t, json.Valid(got))
			}
		}
	})
}

package verdict

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestFlatten(t *testing.T) {
	var object map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(`
kind: Secret
metadata: {uid: u1, resourceVersion: "7", deletionTimestamp: soon, labels: {}}
data: {text: aGVsbG8=, binary: /w==}
named: [{name: b, size: 1}, {name: a}]
repeated: [{name: a}, {name: a}]
status: {ready: true}`), &object))

	assert.Equal(t, Fields{
		"kind": `"Secret"`, "metadata.uid": `"u1"`, "metadata.terminating": "true", "metadata.labels": "{}",
		"data.text": `"hello"`, "data.binary": `"/w=="`,
		"named[order]": `["b","a"]`, `named["b"].name`: `"b"`, `named["b"].size`: "1", `named["a"].name`: `"a"`,
		"repeated[0].name": `"a"`, "repeated[1].name": `"a"`,
	}, Flatten(object))
}

func TestRandomValuesAreToldFromDifferences(t *testing.T) {
	certificate := func(kind, body string) string {
		return "-----BEGIN " + kind + "-----\n" + strings.Repeat(body+"\n", len(body)) + "-----END " + kind + "-----\n"
	}
	password := live(settings, "a", "kq83hs", "p0zm1x", "77abcd")
	tests := []struct {
		name   string
		rounds []Round
		want   []string
	}{
		{"a password", []Round{round(Install, password)}, nil},
		{"a value on which the Helms agree", []Round{round(Install, live(settings, "a", "kq83hs", "p0zm1x"))}, []string{"install a"}},
		{"Helm 4's value", []Round{round(Install, live(settings, "a", "wrong", "right", "wrong"))}, []string{"install a"}},
		{"three counts", []Round{round(Install, live(settings, "a", "1", "2", "3"))}, []string{"install a"}},
		{"no password", []Round{round(Install, live(settings, "a", "", "p0zm1x", "77abcd"))}, []string{"install a"}},
		{"another length", []Round{round(Install, live(settings, "a", "kq83hskq83hs", "p0zm1x", "77abcd"))}, []string{"install a"}},
		{"a password in a file", []Round{round(Install, live(settings, "a", "tls=on pw=kq83", "tls=on pw=p0zm", "tls=on pw=77ab"))}, nil},
		{
			"a change beside a password",
			[]Round{round(Install, live(settings, "a", "tls=no pw=kq83", "tls=on pw=p0zm", "tls=on pw=77ab"))}, []string{"install a"},
		},
		{"a certificate", []Round{round(Install, live(settings, "a", certificate("CERT", "ab"), certificate("CERT", "cde"), certificate("CERT", "f")))}, nil},
		{
			"a key for a certificate",
			[]Round{round(Install, live(settings, "a", certificate("KEY", "ab"), certificate("CERT", "cd"), certificate("CERT", "ef")))}, []string{"install a"},
		},
		{"all draw again", []Round{round(Install, password), round(Upgrade, live(settings, "a", "aaaaaa", "bbbbbb", "cccccc"))}, nil},
		{
			"Slipway alone draws again",
			[]Round{round(Install, password), round(Upgrade, live(settings, "a", "aaaaaa", "p0zm1x", "77abcd"))}, []string{"upgrade a"},
		},
		{
			"Slipway alone does not",
			[]Round{round(Install, password), round(Upgrade, live(settings, "a", "kq83hs", "bbbbbb", "cccccc"))}, []string{"upgrade a"},
		},
		{"a copy that is none", []Round{round(Install, password, live(settings, "b", "aaaaaa", "p0zm1x", "77abcd"))}, []string{"install b"}},
		{"the time of rendering", []Round{round(Install, live(settings, "a", "at 2030-05-01T10:00:07Z", "at 2030-05-01T10:00:05Z"))}, nil},
		{"another time", []Round{round(Install, live(settings, "a", "2020-05-01T10:00:07Z", "2020-05-01T10:00:05Z"))}, []string{"install a"}},
		{"a hook's name", []Round{round(Install, writes("job-abc", "job-def", "job-ghi"))}, nil},
		{"another hook", []Round{round(Install, writes("job-abc", "job-def"))}, []string{"install hooks"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.want, faults(Life{Started: time.Date(2030, 5, 1, 10, 0, 0, 0, time.UTC), Rounds: test.rounds}))
		})
	}
}

func TestHooksAreComparedInOrder(t *testing.T) {
	for slipway, same := range map[string]bool{
		"first second settings last":          true,
		"first second settings settings last": true,
		"first second last":                   true, // An unchanged object need not be written.
		"second first settings last":          false,
		"first settings second last":          false,
		"first settings last":                 false,
		"first second second settings last":   false,
	} {
		found := faults(Life{Rounds: []Round{round(Install, writes(slipway, "first second settings last"))}})
		assert.Equal(t, same, len(found) == 0, slipway)
	}
}

func TestADifferenceThatLastsIsReportedOnce(t *testing.T) {
	wrong := live(settings, "a", "1", "2")
	life := Life{Rounds: []Round{round(Install, wrong), round(Upgrade, wrong), round(Revert, live(settings, "a", "3", "2"))}}
	assert.Equal(t, []string{"install a", "revert a"}, faults(life))
}

func TestNothingIsComparedAfterTheOutcomesDiffer(t *testing.T) {
	wrong := live(settings, "a", "1", "2")
	life := Life{Rounds: []Round{round(Upgrade, helmsFail("no"), wrong), round(Revert, wrong)}}
	assert.Equal(t, []string{"upgrade outcome"}, faults(life))
	assert.Equal(t, Upgrade, Judge(life).Parted)
}

func TestTheOrderOfSharedItemsCounts(t *testing.T) {
	assert.False(t, compareOrders(Difference{Slipway: `["a","x","b"]`, Helm3: `["a","b"]`, Helm4: `["b"]`}).differs())
	assert.True(t, compareOrders(Difference{Slipway: `["b","x","a"]`, Helm3: `["a","b"]`, Helm4: `["a","b"]`}).differs())
}

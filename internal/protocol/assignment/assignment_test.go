package assignment

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
)

var web = Release{Namespace: "shop", Name: "web"}

// A change here upgrades every release of every cluster.
func TestTheEncodingIsAStoredFormat(t *testing.T) {
	a, err := New("shop-web", web, Spec{Content: "c", Values: json.RawMessage(`{"a": null}`), Helm: Helm{Atomic: true}})
	require.NoError(t, err)
	want := `{"content":"c","values":{"a":null},"helm":{"atomic":true}}`
	assert.Equal(t, want, string(a.Spec))
	assert.Equal(t, digest.Of([]byte("slipway/assignment/1\nshop/web\n"+want)), a.Digest)

	renamed, err := New("other", web, Spec{Content: "c", Values: json.RawMessage(`{"a":null}`), Helm: Helm{Atomic: true}})
	require.NoError(t, err)
	assert.Equal(t, a.Digest, renamed.Digest)
}

func TestOpen(t *testing.T) {
	spec := Spec{Content: "c", Copies: []Copy{{Kind: Secret, Name: "s", Data: map[string][]byte{"k": {0, 255}}}}}
	a, err := New("shop-web", web, spec)
	require.NoError(t, err)
	opened, err := a.Open()
	require.NoError(t, err)
	assert.Equal(t, spec, opened)

	moved := a
	moved.Release.Namespace = "other"
	_, err = moved.Open()
	require.ErrorIs(t, err, ErrCorrupt)

	newer := a
	newer.Spec = json.RawMessage(`{"content":"c","helm":{"novelty":true}}`)
	_, err = newer.Open()
	require.ErrorIs(t, err, ErrCorrupt)
	newer.Digest = digestOf(web, newer.Spec)
	_, err = newer.Open()
	require.ErrorIs(t, err, ErrNotUnderstood)
}

func TestASetKeepsItsAssignmentsDigests(t *testing.T) {
	a, err := New("shop-web", web, Spec{Values: json.RawMessage("{\"html\": \"<a & b>\u2028\"}")})
	require.NoError(t, err)
	data, d, err := Set{Source: "shop", Assignments: []Assignment{a}}.Encode()
	require.NoError(t, err)
	set, err := DecodeSet(data, d)
	require.NoError(t, err)
	_, err = set.Assignments[0].Open()
	require.NoError(t, err)

	_, err = DecodeSet(data[1:], d)
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestContent(t *testing.T) {
	content := Content{Chart: tree.Tree{"Chart.yaml": []byte("name: a"), "logo.png": {0x89, 0}}, PostRender: &PostRender{Dir: "."}}
	data, d, err := content.Encode()
	require.NoError(t, err)
	decoded, err := DecodeContent(data, d)
	require.NoError(t, err)
	assert.Equal(t, content, decoded)

	newer := []byte(`{"jsonnet":"e30="}`)
	_, err = DecodeContent(newer, d)
	require.ErrorIs(t, err, ErrCorrupt)
	_, err = DecodeContent(newer, digest.Of(newer))
	require.ErrorIs(t, err, ErrNotUnderstood)
}

func TestTimeout(t *testing.T) {
	assert.Equal(t, DefaultTimeout, Helm{}.Timeout())
	assert.Equal(t, 90*time.Second, Helm{TimeoutSeconds: 90}.Timeout())
}

package uplink

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestWhichFlagsMakeAnAgentJoinAnew(t *testing.T) {
	id := func(secret string) digest.Digest { return digest.Of([]byte(secret)) }
	token := func(secret string, ca digest.Digest) *wire.JoinToken { return &wire.JoinToken{CA: ca, Secret: secret} }
	rotated := credential{CA: "old", Bearer: "saved", Token: id("first"), Refused: attempt(id("second"), "edge")}.repinned("new")
	joined := keyring{Joined: &rotated}
	waiting := keyring{Joining: &credential{CA: "new", Bearer: "saved", Token: id("first"), Claimed: "edge"}}
	for what, tc := range map[string]struct {
		ring  keyring
		token *wire.JoinToken
		name  string
		// pin is that of the new join, if there is one.
		pin digest.Digest
	}{
		"no token":                            {joined, nil, "edge", ""},
		"the token it joined with":            {joined, token("first", "old"), "renamed", ""},
		"a token that was refused":            {joined, token("second", "old"), "edge", ""},
		"that token, under another name":      {joined, token("second", "new"), "renamed", "new"},
		"a token from before the CA rotated":  {joined, token("third", "old"), "edge", "new"},
		"another hub's token":                 {joined, token("third", "other"), "edge", "other"},
		"the claim that waits":                {waiting, token("first", "old"), "edge", ""},
		"the claim's token, and another name": {waiting, token("first", "old"), "renamed", "new"},
	} {
		t.Run(what, func(t *testing.T) {
			got, changed := tc.ring.with(tc.token, tc.name)
			require.Equal(t, tc.pin != "", changed)
			if !changed {
				assert.Equal(t, tc.ring, got)
				return
			}
			assert.Equal(t, tc.ring.Joined, got.Joined)
			assert.Equal(t, tc.pin, got.Joining.CA)
			assert.NotEqual(t, "saved", got.Joining.Bearer)
			assert.Empty(t, got.Joining.Claimed)
		})
	}
}

func TestACredentialKeepsItsLastFormerBearers(t *testing.T) {
	c := credential{Bearer: "first"}
	for range wire.MaxFormer {
		c = c.renewed(transport.NewSecret())
	}
	assert.Equal(t, "first", c.Former[wire.MaxFormer-1])
	c = c.renewed(transport.NewSecret())
	assert.Len(t, c.Former, wire.MaxFormer)
	assert.NotContains(t, c.Former, "first")
}

func TestAnUnansweredJoinIsNotForgotten(t *testing.T) {
	old := &wire.JoinToken{CA: "ours", Secret: "old"}
	joined := &credential{CA: "ours", Bearer: "saved", Token: digest.Of([]byte(old.Secret))}
	ring := keyring{Joined: joined, Joining: &credential{CA: "ours", Bearer: "sent"}}
	displaced, _ := ring.with(&wire.JoinToken{Secret: "another"}, "")
	for _, got := range []keyring{displaced, ring.postponing(old), ring.postponing(nil).postponing(nil)} {
		assert.Equal(t, "saved", got.Joined.Bearer)
		assert.Equal(t, []string{"sent"}, got.Joined.Former)
	}
	assert.Equal(t, ring.Joining, ring.postponing(nil).Joining)
	assert.Nil(t, ring.postponing(old).Joining)

	ring.Joining.CA = "another hub's"
	assert.Empty(t, ring.postponing(nil).Joined.Former)
}

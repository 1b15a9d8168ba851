package uplink

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// credential is one way into one hub.
type credential struct {
	Hub string        `json:"hub"`
	CA  digest.Digest `json:"ca"`
	// FormerCAs are trusted no more. They recognise this hub's older tokens.
	FormerCAs []digest.Digest `json:"formerCAs,omitempty"`
	Bearer    string          `json:"bearer"`
	// Former are the bearers that it was renewed from, newest first. See wire.Renewal.
	Former []string `json:"former,omitempty"`
	// Token recognises the join token that it came from, and Refused the last attempt to replace it.
	Token   digest.Digest `json:"token"`
	Refused digest.Digest `json:"refused,omitempty"`
	// JoinSecret is kept only until the hub has accepted the join.
	JoinSecret string `json:"joinSecret,omitempty"`
	// Claimed is the name for which the join was told to wait.
	Claimed string `json:"claimed,omitempty"`
}

func (c credential) renewed(bearer string) credential {
	former := append([]string{c.Bearer}, c.Former...)
	c.Bearer, c.Former = bearer, former[:min(len(former), wire.MaxFormer)]
	return c
}

func (c credential) repinned(pin digest.Digest) credential {
	if pin != c.CA {
		c.CA, c.FormerCAs = pin, append(slices.Clip(c.FormerCAs), c.CA)
	}
	return c
}

func (c credential) from(token *wire.JoinToken) bool {
	return token != nil && c.Token == digest.Of([]byte(token.Secret))
}

func attempt(token digest.Digest, name string) digest.Digest {
	return digest.Of([]byte(token), []byte(name))
}

// keyring is what the Secret holds. Joining stands beside Joined until the hub
// accepts it, so neither a refusal nor a lost answer locks the agent out.
type keyring struct {
	Joined  *credential `json:"joined,omitempty"`
	Joining *credential `json:"joining,omitempty"`
}

// with returns the keyring once it knows of the agent's flags, and whether they
// changed it. An agent that has joined tries no token twice, so a cluster that
// was removed does not enrol again when its agent restarts.
func (k keyring) with(token *wire.JoinToken, name string) (keyring, bool) {
	if token != nil {
		if id := digest.Of([]byte(token.Secret)); !k.tried(id, name) {
			k = k.covered()
			k.Joining = &credential{Hub: token.Hub, CA: token.CA, Bearer: transport.NewSecret(), Token: id, JoinSecret: token.Secret}
			if k.Joined != nil && slices.Contains(k.Joined.FormerCAs, token.CA) {
				k.Joining.CA, k.Joining.FormerCAs = k.Joined.CA, k.Joined.FormerCAs
			}
			return k, true
		}
	}
	if k.Joining == nil || k.Joining.Claimed == "" || k.Joining.Claimed == name {
		return k, false
	}
	// Approving the claim to a name that was a mistake must not admit this agent.
	renamed := *k.Joining
	renamed.Bearer, renamed.Claimed = transport.NewSecret(), ""
	k.Joining = &renamed
	return k, true
}

// postponing returns the keyring of an agent that goes on as Joined. The join
// stays for the next start, unless the agent has been given its old token back.
func (k keyring) postponing(token *wire.JoinToken) keyring {
	if k = k.covered(); k.Joined.from(token) {
		k.Joining = nil
	}
	return k
}

// covered counts an unanswered join's bearer among Joined's former ones. If the
// hub took that join, or does yet, a renewal gets the agent back in. No other hub is told the bearer.
func (k keyring) covered() keyring {
	if k.Joined == nil || k.Joining == nil || k.Joined.CA != k.Joining.CA || slices.Contains(k.Joined.Former, k.Joining.Bearer) {
		return k
	}
	joined := *k.Joined
	joined.Bearer = k.Joining.Bearer
	joined = joined.renewed(k.Joined.Bearer)
	k.Joined = &joined
	return k
}

func (k keyring) tried(token digest.Digest, name string) bool {
	return k.Joining != nil && k.Joining.Token == token ||
		k.Joined != nil && (k.Joined.Token == token || k.Joined.Refused == attempt(token, name))
}

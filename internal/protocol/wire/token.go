package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

const joinTokenPrefix = "slipway-join-"

// JoinToken is all that an agent needs to find its hub, trust it and join.
// Only the hub knows whether it is one cluster's, or an enrolment token.
type JoinToken struct {
	// Hub is an https URL.
	Hub string `json:"hub"`
	// CA is the link.Pin of the hub's CA.
	CA     digest.Digest `json:"ca"`
	Secret string        `json:"secret"`
}

// Encode returns the token as one word that is safe in a shell.
func (t JoinToken) Encode() string {
	data, _ := json.Marshal(t) //nolint:gosec // The token is there to carry the secret, and three strings always encode.
	return joinTokenPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseJoinToken decodes a token. Its error never quotes it.
func ParseJoinToken(text string) (JoinToken, error) {
	var t JoinToken
	body, ok := strings.CutPrefix(strings.TrimSpace(text), joinTokenPrefix)
	data, err := base64.RawURLEncoding.DecodeString(body)
	if !ok || err != nil || json.Unmarshal(data, &t) != nil || t.Hub == "" || t.CA == "" || t.Secret == "" {
		return JoinToken{}, errors.New("this is not a whole join token: copy all of what `slipway cluster add` printed")
	}
	return t, nil
}

// Package digest names bytes by their SHA-256, in a form that fits a
// Kubernetes label value and a DNS label.
package digest

import (
	"crypto/sha256"
	"encoding/base32"
)

// Digest is a SHA-256 in lower-case, unpadded base32: 52 characters.
type Digest string

var encoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Of returns the digest of the parts, joined as they are.
func Of(parts ...[]byte) Digest {
	h := sha256.New()
	for _, part := range parts {
		h.Write(part)
	}
	return Digest(encoding.EncodeToString(h.Sum(nil)))
}

// Short returns a prefix for people to read. Nothing is looked up by it.
func (d Digest) Short() string {
	return string(d[:min(len(d), 10)])
}

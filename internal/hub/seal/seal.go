// Package seal encrypts what the hub stores, and signs what it hands out, with
// the hub's key.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	keyBytes = 32
	idBytes  = 4
)

// ErrWrongKey means that data was sealed with a key that this hub does not have.
var ErrWrongKey = errors.New("sealed with another key")

// Keys are the hub's keys: one, or more while it rotates. The first seals and
// signs; all open and verify. They are safe for concurrent use.
type Keys struct{ held atomic.Pointer[[]key] }

func newKeys(keys []key) *Keys {
	k := new(Keys)
	k.held.Store(&keys)
	return k
}

func (k *Keys) all() []key { return *k.held.Load() }

type key struct {
	id      []byte
	cipher  cipher.AEAD
	signing []byte
}

// NewKey returns a new key as a line for Parse.
func NewKey() string {
	secret := make([]byte, keyBytes)
	_, _ = rand.Read(secret) // It never fails.
	return base64.StdEncoding.EncodeToString(secret) + "\n"
}

// Parse reads keys in base64, one to a line.
func Parse(text string) (*Keys, error) {
	var keys []key
	for i, line := range strings.Fields(text) {
		secret, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(secret) != keyBytes {
			return nil, fmt.Errorf("key %d is not %d bytes in base64: make one with `slipway-worker key new`", i+1, keyBytes)
		}
		derived, err := derive(secret)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		if slices.ContainsFunc(keys, func(other key) bool { return bytes.Equal(other.id, derived.id) }) {
			return nil, fmt.Errorf("key %d repeats an earlier one: remove it", i+1)
		}
		keys = append(keys, derived)
	}
	if len(keys) == 0 {
		return nil, errors.New("there is no key: make one with `slipway-worker key new`")
	}
	return newKeys(keys), nil
}

func derive(secret []byte) (key, error) {
	material, err := hkdf.Key(sha256.New, secret, nil, "slipway/seal/1", 2*keyBytes+idBytes)
	if err != nil {
		return key{}, err
	}
	block, err := aes.NewCipher(material[:keyBytes])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{cipher: aead, signing: material[keyBytes : 2*keyBytes], id: material[2*keyBytes:]}, err
}

// IDs names the keys, in order. An ID tells nothing of its key.
func (k *Keys) IDs() []string {
	var ids []string
	for _, held := range k.all() {
		ids = append(ids, hex.EncodeToString(held.id))
	}
	return ids
}

// Using returns a copy that seals and signs with the named key.
func (k *Keys) Using(id string) (*Keys, error) {
	keys := slices.Clone(k.all())
	i := slices.IndexFunc(keys, func(held key) bool { return hex.EncodeToString(held.id) == id })
	if i < 0 {
		return nil, fmt.Errorf("%w, %s, which the key file lacks", ErrWrongKey, id)
	}
	keys[0], keys[i] = keys[i], keys[0]
	return newKeys(keys), nil
}

// Replace makes these keys the same as other.
func (k *Keys) Replace(other *Keys) { k.held.Store(other.held.Load()) }

// Current reports whether data was sealed with the key that Seal uses.
func (k *Keys) Current(sealed []byte) bool { return bytes.HasPrefix(sealed, k.all()[0].id) }

// Seal encrypts with AES-256-GCM, behind the key's ID. The result opens only
// for the same place, which says where it is kept.
func (k *Keys) Seal(place, plain []byte) []byte {
	current := k.all()[0]
	return current.cipher.Seal(bytes.Clone(current.id), nil, plain, place)
}

// Open undoes Seal.
func (k *Keys) Open(place, sealed []byte) ([]byte, error) {
	for _, candidate := range k.all() {
		if body, ok := bytes.CutPrefix(sealed, candidate.id); ok {
			plain, err := candidate.cipher.Open(nil, nil, body, place)
			if err != nil {
				return nil, fmt.Errorf("sealed data is damaged, or was moved: %w", err)
			}
			return plain, nil
		}
	}
	return nil, fmt.Errorf("%w, %x, which the key file lacks", ErrWrongKey, sealed[:min(idBytes, len(sealed))])
}

// Sign returns message behind a signature that binds it to holder.
func (k *Keys) Sign(holder string, message []byte) []byte {
	return append(k.all()[0].mac(holder, message), message...)
}

// Verify returns the message, if Sign made signed for this holder.
func (k *Keys) Verify(holder string, signed []byte) ([]byte, bool) {
	if len(signed) < sha256.Size {
		return nil, false
	}
	signature, message := signed[:sha256.Size], signed[sha256.Size:]
	for _, candidate := range k.all() {
		if hmac.Equal(signature, candidate.mac(holder, message)) {
			return message, true
		}
	}
	return nil, false
}

func (k key) mac(holder string, message []byte) []byte {
	h := hmac.New(sha256.New, k.signing)
	h.Write(fmt.Appendf(nil, "%d:%s", len(holder), holder))
	h.Write(message)
	return h.Sum(nil)
}

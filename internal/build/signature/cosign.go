package signature

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/policy"
)

const (
	simpleSigningType = "cosign container image signature"
	inTotoType        = "application/vnd.in-toto+json"
	// signPredicate tells a signature from an attestation, such as that of a scan, which says nothing of trust.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
)

var (
	errOtherDigest = errors.New("a signature is of another digest")
	errAttestation = errors.New("an attestation is no signature")
)

// Cosigned is what a registry holds for one manifest, in cosign's two formats. None of it is trusted.
type Cosigned struct {
	// Simple are the layers of the tag sha256-HEX.sig.
	Simple []SimpleSignature
	// Bundles are the Sigstore bundles among its referrers, in JSON.
	Bundles [][]byte
}

// SimpleSignature is a signature of a payload that names a manifest.
type SimpleSignature struct{ Payload, Signature []byte }

// Artifact takes a Chart or an Image by its manifest's digest. It calls read only if a policy has keys for that kind.
func (v *Verifier) Artifact(kind Kind, name, digest string, read func() (Cosigned, error)) error {
	if v == nil {
		return nil
	}
	item := Item{Kind: kind, Name: name, Digest: digest}
	keys := v.keysFor(kind)
	if keys == nil {
		return v.take(item)
	}
	found, err := read()
	if err != nil {
		return fmt.Errorf("read its signatures: %w", err)
	}
	note := func(signers []Signer, err error) {
		if err != nil {
			item.doubts = append(item.doubts, err.Error())
			return
		}
		item.Signers = append(item.Signers, signers...)
	}
	for _, simple := range found.Simple {
		note(verifySimple(simple, digest, keys))
	}
	for _, bundle := range found.Bundles {
		note(verifyBundle(bundle, digest, keys))
	}
	return v.take(item)
}

func verifySimple(simple SimpleSignature, digest string, keys []policy.ParsedKey) ([]Signer, error) {
	var payload struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	switch {
	case json.Unmarshal(simple.Payload, &payload) != nil || payload.Critical.Type != simpleSigningType:
		return nil, errUnreadable
	case payload.Critical.Image.Digest != digest:
		return nil, errOtherDigest
	default:
		return cosigners(simple.Payload, simple.Signature, keys)
	}
}

// verifyBundle reads a DSSE envelope over an in-toto statement. With a key, the rest of a bundle has no bearing.
func verifyBundle(data []byte, digest string, keys []policy.ParsedKey) ([]Signer, error) {
	var bundle struct {
		Envelope struct {
			Payload     []byte `json:"payload"`
			PayloadType string `json:"payloadType"`
			Signatures  []struct {
				Sig []byte `json:"sig"`
			} `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	if json.Unmarshal(data, &bundle) != nil {
		return nil, errUnreadable
	}
	envelope := bundle.Envelope
	// A bundle has exactly one signature, by Sigstore's specification.
	if envelope.PayloadType != inTotoType || len(envelope.Signatures) != 1 {
		return nil, errUnreadable
	}
	if err := checkStatement(envelope.Payload, digest); err != nil {
		return nil, err
	}
	signed := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(inTotoType), inTotoType, len(envelope.Payload), envelope.Payload)
	return cosigners(signed, envelope.Signatures[0].Sig, keys)
}

func checkStatement(payload []byte, digest string) error {
	type subject struct {
		Digest map[string]string `json:"digest"`
	}
	var statement struct {
		PredicateType string    `json:"predicateType"`
		Subject       []subject `json:"subject"`
	}
	algorithm, hex, _ := strings.Cut(digest, ":")
	switch {
	case json.Unmarshal(payload, &statement) != nil:
		return errUnreadable
	case statement.PredicateType != signPredicate:
		return errAttestation
	case hex == "" || !slices.ContainsFunc(statement.Subject, func(s subject) bool { return s.Digest[algorithm] == hex }):
		return errOtherDigest
	default:
		return nil
	}
}

// cosigners returns the keys that made a signature. Neither format says which did, so each is tried.
func cosigners(message, signature []byte, keys []policy.ParsedKey) ([]Signer, error) {
	sums := sumsOf(message)
	var signers []Signer
	for _, key := range keys {
		if verifies(key.Cosign, message, sums, signature) {
			signers = append(signers, Signer{Name: key.Name, Key: key.Fingerprint})
		}
	}
	if signers == nil {
		return nil, errors.New("a signature is by no listed key")
	}
	return signers, nil
}

type sums struct{ sha256, sha384, sha512 []byte }

func sumsOf(message []byte) sums {
	a, b, c := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	return sums{a[:], b[:], c[:]}
}

// verifies allows for each way in which cosign's versions and formats hash for a type of key.
func verifies(key crypto.PublicKey, message []byte, sums sums, signature []byte) bool {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		curveSum, larger := map[int][]byte{384: sums.sha384, 521: sums.sha512}[key.Params().BitSize]
		return ecdsa.VerifyASN1(key, sums.sha256, signature) || (larger && ecdsa.VerifyASN1(key, curveSum, signature))
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sums.sha256, signature) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(key, message, signature) || ed25519.VerifyWithOptions(key, sums.sha512, signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	default:
		return false
	}
}

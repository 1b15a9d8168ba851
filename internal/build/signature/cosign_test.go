package signature_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/images"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/internal/testkit/signing"
)

func cosigners(keys ...*signing.CosignKey) *policy.CosignSigners {
	var signers policy.CosignSigners
	for _, key := range keys {
		signers.Keys = append(signers.Keys, key.Public)
	}
	return &signers
}

func startRegistry(t *testing.T) *remotes.Registry {
	registry := remotes.StartRegistry(remotes.Options{})
	t.Cleanup(registry.Close)
	return registry
}

// verifyImage takes repository:tag@digest.
func verifyImage(t *testing.T, registry *remotes.Registry, ref string, rules ...policy.Signatures) (signature.Record, error) {
	image, err := source.ParseImage("web=" + ref)
	require.NoError(t, err)
	verifier := newVerifier(t, time.Now(), rules...)
	if err := images.Verify(t.Context(), []source.Image{image}, credential.Set{registry.Credential()}.Lookup, verifier); err != nil {
		return nil, err
	}
	return verifier.Record()
}

func digestOf(ref string) string { return ref[strings.Index(ref, "@")+1:] }

func TestImagesAreVerifiedInBothOfCosignsFormats(t *testing.T) {
	t.Parallel()
	key, other := signing.NewCosignKey(t, "ci", nil), signing.NewCosignKey(t, "other", nil)
	rule := policy.Signatures{Images: cosigners(key)}
	tests := []struct {
		name      string
		format    signing.Format
		referrers int
	}{
		{"the .sig tag", signing.SigTag, http.StatusOK},
		{"a bundle, with the referrers API", signing.Bundle, http.StatusOK},
		{"a bundle, without it", signing.Bundle, http.StatusNotFound},
		{"a bundle, where it is a bad request", signing.Bundle, http.StatusBadRequest},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			registry := startRegistry(t)
			registry.SetReferrersStatus(test.referrers)
			image := registry.PushImage("acme/web", "1.0.0")
			_, err := verifyImage(t, registry, image, rule)
			require.ErrorContains(t, err, "no signature was found")

			other.Sign(test.format, image)
			_, err = verifyImage(t, registry, image, rule)
			require.ErrorContains(t, err, "a signature is by no listed key")

			key.Sign(test.format, image)
			record, err := verifyImage(t, registry, image, rule)
			require.NoError(t, err)
			require.Len(t, record, 1)
			assert.Equal(t, digestOf(image), record[0].Digest)
			require.Len(t, record[0].Signers, 1)
			assert.Equal(t, "ci", record[0].Signers[0].Name)
			_, err = verifyImage(t, registry, image, rule, policy.Signatures{Images: cosigners(other)})
			require.NoError(t, err, "each of two policies has its signature")

			moved := registry.PushImage("acme/web", "1.0.0")
			registry.CopySignatures("acme/web", digestOf(image), digestOf(moved))
			_, err = verifyImage(t, registry, moved, rule)
			require.ErrorContains(t, err, "a signature is of another digest")
		})
	}
}

func TestEachTypeOfCosignKeyIsVerified(t *testing.T) {
	t.Parallel()
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	for name, private := range map[string]crypto.PrivateKey{"P-384": p384, "RSA": rsaKey, "Ed25519": edKey} {
		t.Run(name, func(t *testing.T) {
			key, registry := signing.NewCosignKey(t, "ci", private), startRegistry(t)
			for _, format := range []signing.Format{signing.SigTag, signing.Bundle} {
				image := registry.PushImage("acme/web", "1.0.0")
				key.Sign(format, image)
				_, err := verifyImage(t, registry, image, policy.Signatures{Images: cosigners(key)})
				require.NoError(t, err, format)
			}
		})
	}
}

func TestAnAttestationIsNoSignature(t *testing.T) {
	t.Parallel()
	key, registry := signing.NewCosignKey(t, "ci", nil), startRegistry(t)
	image := registry.PushImage("acme/web", "1.0.0")
	key.Attest(image)
	_, err := verifyImage(t, registry, image, policy.Signatures{Images: cosigners(key)})
	require.ErrorContains(t, err, "an attestation is no signature")
}

func TestARegistryThatFailsIsNoVerdict(t *testing.T) {
	t.Parallel()
	key, registry := signing.NewCosignKey(t, "ci", nil), startRegistry(t)
	image := registry.PushImage("acme/web", "1.0.0")
	registry.SetReferrersStatus(http.StatusServiceUnavailable)
	_, err := verifyImage(t, registry, image, policy.Signatures{Images: cosigners(key)})
	require.ErrorContains(t, err, "read its signatures")
	assert.Empty(t, problem.All(err), "it is worth a retry")

	before := len(registry.Requests())
	record, err := verifyImage(t, registry, image, policy.Signatures{Charts: cosigners(key)})
	require.NoError(t, err)
	assert.Len(t, registry.Requests(), before, "no policy has keys for images")
	assert.ErrorContains(t, signature.Judge(record, []policy.Signatures{{Images: cosigners(key)}}, time.Now()), "is not signed")
}

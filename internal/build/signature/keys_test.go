package signature_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/testkit/signing"
)

func TestSignaturesRefuseKeysThatWouldNotWorkAsMeant(t *testing.T) {
	pgp := signing.NewPGPKey(t, "release", "ed25519")
	pgpKey, sshKey := pgp.Public.PublicKey, signing.NewSSHKey(t, "release", "ed25519").Public.PublicKey
	rsaKey := func(bits int) string {
		key, err := rsa.GenerateKey(rand.Reader, bits)
		require.NoError(t, err)
		der, err := x509.MarshalPKIXPublicKey(key.Public())
		require.NoError(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
	}
	cosignKey := rsaKey(2048)
	keys := func(texts ...string) (keys []policy.SigningKey) {
		for _, text := range texts {
			keys = append(keys, policy.SigningKey{Name: "release@example.com", PublicKey: text})
		}
		return keys
	}
	git := func(texts ...string) policy.Signatures {
		return policy.Signatures{Git: &policy.GitSigners{Keys: keys(texts...)}}
	}
	images := func(texts ...string) policy.Signatures {
		return policy.Signatures{Images: &policy.CosignSigners{Keys: keys(texts...)}}
	}
	require.NoError(t, git(pgpKey, sshKey).Validate())
	require.NoError(t, images(cosignKey).Validate())

	tests := []struct {
		signatures policy.Signatures
		want       string
	}{
		{policy.Signatures{}, "signatures: it requires nothing"},
		{git(), "signatures.git.keys: list from 1"},
		{policy.Signatures{Charts: &policy.CosignSigners{}}, "signatures.charts.keys: list from 1"},
		{policy.Signatures{Git: &policy.GitSigners{Only: "tags", Keys: keys(sshKey)}}, `signatures.git.only: "tags" is unknown`},
		{policy.Signatures{Git: &policy.GitSigners{Keys: []policy.SigningKey{{Name: "\x1b[2J", PublicKey: sshKey}}}}, "signatures.git.keys[0].name"},
		{git(sshKey, pgp.Private()), "signatures.git.keys[1].publicKey: this is a private key"},
		{git(strings.ReplaceAll(pgp.Private(), "PRIVATE", "PUBLIC")), "this is a private key"},
		{git(pgpKey, pgpKey), "keys[0] is the same key"},
		{git(pgpKey + pgpKey), "several keys"},
		{git(sshKey + sshKey), "several keys"},
		{git(`valid-before="20200101" ` + sshKey), "would have no effect"},
		{git(pgpKey[:100]), "this PGP key cannot be read"},
		{git(cosignKey), "neither a PGP nor an SSH key"},
		{git(strings.Repeat("x", 1<<20)), "larger than 64 KiB"},
		{images(sshKey), "signatures.images.keys[0].publicKey: this is not a cosign key"},
		{images(rsaKey(1024)), "too weak"},
	}
	for _, test := range tests {
		assert.ErrorContains(t, test.signatures.Validate(), test.want)
	}
}

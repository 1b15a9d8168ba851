package signing

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// Format is one of cosign's two, as the flag that picks it.
type Format string

const (
	// SigTag is the tag sha256-HEX.sig.
	SigTag Format = "--new-bundle-format=false"
	// Bundle is a Sigstore bundle, attached as a referrer.
	Bundle Format = "--new-bundle-format=true"
)

// CosignKey signs what is in a registry on loopback, with no transparency log.
type CosignKey struct {
	Public policy.SigningKey
	shell
}

// NewCosignKey has cosign make a key or, if private is not nil, import that one.
func NewCosignKey(t testing.TB, name string, private crypto.PrivateKey) *CosignKey {
	k := &CosignKey{shell: newShell(t)}
	// cosign has public services as defaults. Go sends all but loopback to a proxy, and this one passes nothing on.
	proxy := remotes.Serve(remotes.Options{}, http.NotFoundHandler())
	t.Cleanup(func() {
		proxy.Close()
		assert.Empty(t, proxy.Requests(), "cosign tried to reach beyond loopback")
	})
	k.env = append(k.env, "COSIGN_PASSWORD=", "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
	if private == nil {
		k.cosign("generate-key-pair")
	} else {
		der, err := x509.MarshalPKCS8PrivateKey(private)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(k.dir, "own.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600))
		k.cosign("import-key-pair", "--key=own.pem", "--output-key-prefix=cosign")
	}
	k.Public = policy.SigningKey{Name: name, PublicKey: k.read(filepath.Join(k.dir, "cosign.pub"))}
	return k
}

// Sign signs repository@digest. Flags are such as --registry-username.
func (k *CosignKey) Sign(format Format, ref string, flags ...string) {
	k.t.Helper()
	k.offline("sign", ref, append(flags, string(format))...)
}

// Attest attaches a bundle that holds an attestation, and no signature.
func (k *CosignKey) Attest(ref string) {
	k.t.Helper()
	require.NoError(k.t, os.WriteFile(filepath.Join(k.dir, "scan.json"), []byte(`{"result": "failed"}`), 0o600))
	k.offline("attest", ref, string(Bundle), "--predicate=scan.json", "--type=https://example.com/scan/v1")
}

func (k *CosignKey) offline(command, ref string, flags ...string) {
	k.t.Helper()
	k.cosign(append([]string{command, ref, "--key=cosign.key", "--yes", "--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"}, flags...)...)
}

func (k *CosignKey) cosign(args ...string) {
	k.t.Helper()
	k.run("", k.find("cosign"), args...)
}

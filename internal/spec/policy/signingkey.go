package policy

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"golang.org/x/crypto/ssh"
)

const (
	maxPublicKeyBytes = 64 << 10
	minRSABits        = 2048
)

var (
	errPrivateKey  = errors.New("this is a private key: give the public one, and replace the pair if others have seen this")
	errSeveralKeys = errors.New("it holds several keys: give each an entry of its own")
	errWeakKey     = fmt.Errorf("the key is too weak: use Ed25519, ECDSA, or RSA of at least %d bits", minRSABits)
)

// ParsedKey is a SigningKey that is ready for use. One of PGP, SSH and Cosign is set.
type ParsedKey struct {
	Name string
	// Fingerprint is as gpg or ssh-keygen prints it. That of a cosign key is the SHA-256 of its DER.
	Fingerprint string

	PGP    *openpgp.Entity
	SSH    ssh.PublicKey
	Cosign crypto.PublicKey
}

// ForGit reads a PGP or an SSH key.
func (k SigningKey) ForGit() (ParsedKey, error) {
	if err := k.checkText(); err != nil {
		return ParsedKey{}, err
	}
	if strings.Contains(k.PublicKey, "-----BEGIN PGP") {
		return k.parsePGP()
	}
	return k.parseSSH()
}

// ForCosign reads a key in PEM.
func (k SigningKey) ForCosign() (ParsedKey, error) {
	if err := k.checkText(); err != nil {
		return ParsedKey{}, err
	}
	unreadable := errors.New("this is not a cosign key: give what cosign.pub holds, or what `cosign public-key` prints")
	block, _ := pem.Decode([]byte(k.PublicKey))
	if block == nil {
		return ParsedKey{}, unreadable
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return ParsedKey{}, unreadable
	}
	switch key.(type) {
	case *ecdsa.PublicKey, *rsa.PublicKey, ed25519.PublicKey:
		return ParsedKey{Name: k.Name, Fingerprint: fmt.Sprintf("sha256:%x", sha256.Sum256(block.Bytes)), Cosign: key}, checkStrength(key)
	default:
		return ParsedKey{}, unreadable
	}
}

func (k SigningKey) checkText() error {
	switch {
	case len(k.PublicKey) > maxPublicKeyBytes:
		return fmt.Errorf("it is larger than %d KiB: export a PGP key with `--export-options export-minimal`", maxPublicKeyBytes>>10)
	case strings.Contains(k.PublicKey, "PRIVATE KEY"):
		return errPrivateKey
	case strings.Count(k.PublicKey, "-----BEGIN ") > 1:
		return errSeveralKeys
	default:
		return nil
	}
}

func (k SigningKey) parsePGP() (ParsedKey, error) {
	entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(k.PublicKey))
	switch {
	case err != nil || len(entities) == 0:
		return ParsedKey{}, errors.New("this PGP key cannot be read: give what `gpg --export --armor KEY` prints")
	case len(entities) > 1:
		return ParsedKey{}, errSeveralKeys
	case entities[0].PrivateKey != nil:
		return ParsedKey{}, errPrivateKey
	}
	primary := entities[0].PrimaryKey
	return ParsedKey{Name: k.Name, Fingerprint: fmt.Sprintf("%X", primary.Fingerprint), PGP: entities[0]}, checkStrength(primary.PublicKey)
}

func (k SigningKey) parseSSH() (ParsedKey, error) {
	line := bytes.TrimSpace([]byte(k.PublicKey))
	key, _, options, _, err := ssh.ParseAuthorizedKey(line)
	switch {
	case err != nil:
		return ParsedKey{}, errors.New("this is neither a PGP nor an SSH key: give what `gpg --export --armor KEY` prints, or the line of a .pub file")
	case bytes.ContainsRune(line, '\n'):
		return ParsedKey{}, errSeveralKeys
	case len(options) > 0:
		return ParsedKey{}, errors.New("principals and options would have no effect: begin with the key's type, as a .pub file does")
	case strings.Contains(key.Type(), "-cert-"):
		return ParsedKey{}, errors.New("SSH certificates are not supported: give the key itself")
	case key.Type() == "ssh-dss":
		return ParsedKey{}, errWeakKey
	}
	parsed := ParsedKey{Name: k.Name, Fingerprint: ssh.FingerprintSHA256(key), SSH: key}
	if plain, ok := key.(ssh.CryptoPublicKey); ok {
		return parsed, checkStrength(plain.CryptoPublicKey())
	}
	return parsed, nil
}

func checkStrength(key crypto.PublicKey) error {
	if key, ok := key.(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
		return errWeakKey
	}
	return nil
}

package signature

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// pgpHashes leaves out MD5, SHA-1 and RIPEMD-160.
var pgpHashes = []crypto.Hash{crypto.SHA224, crypto.SHA256, crypto.SHA384, crypto.SHA512, crypto.SHA3_256, crypto.SHA3_512}

// genuineButInvalid are what the library reports only after it has verified a signature.
var genuineButInvalid = []error{pgperrors.ErrKeyRevoked, pgperrors.ErrKeyExpired, pgperrors.ErrSignatureExpired}

// verifyPGP finds only whether a signature is genuine. Whether its key is still
// valid is for pgpFault, since each policy has its own copy of the key.
func verifyPGP(object GitObject, keys []policy.ParsedKey, now time.Time) (Signer, error) {
	encoded, sig, err := readPGP(object.Signature)
	if err != nil {
		return Signer{}, err
	}
	if !slices.Contains(pgpHashes, sig.Hash) {
		return Signer{}, fmt.Errorf("a signature uses %s, which is too weak", sig.Hash)
	}
	// One that is dated ahead has not expired: the signer's clock may be fast.
	if now.After(sig.CreationTime) && sig.SigExpired(now) {
		return Signer{}, errors.New("a signature has expired")
	}
	for _, listed := range keys {
		if listed.PGP == nil {
			continue
		}
		ring := openpgp.EntityList{listed.PGP}
		issuers := ring.KeysByIdUsage(*sig.IssuerKeyId, packet.KeyFlagSign)
		if len(issuers) != 1 {
			continue
		}
		_, err := openpgp.CheckDetachedSignature(ring, bytes.NewReader(object.Payload), bytes.NewReader(encoded), nil)
		if err != nil && !slices.Contains(genuineButInvalid, err) {
			return Signer{}, errForged
		}
		signer := Signer{Name: listed.Name, Key: listed.Fingerprint}
		if key := issuers[0].PublicKey; key.IsSubkey {
			signer.Subkey = fmt.Sprintf("%X", key.Fingerprint)
		}
		return signer, nil
	}
	return Signer{}, errors.New(notListed(fmt.Sprintf("%016X", *sig.IssuerKeyId)))
}

// readPGP takes the armor off a signature, which must be one packet.
func readPGP(armored string) ([]byte, *packet.Signature, error) {
	block, err := armor.Decode(strings.NewReader(armored))
	if err != nil {
		return nil, nil, errUnreadable
	}
	encoded, err := io.ReadAll(block.Body)
	if err != nil {
		return nil, nil, errUnreadable
	}
	rest := bytes.NewReader(encoded)
	first, err := packet.Read(rest)
	sig, ok := first.(*packet.Signature)
	if err != nil || !ok || sig.IssuerKeyId == nil || rest.Len() > 0 {
		return nil, nil, errUnreadable
	}
	return encoded, sig, nil
}

// pgpFault says why a key, or the subkey that has a fingerprint, cannot sign now. It says nothing of a nil key.
// When a signature was made does not count: whoever holds a key can give any date.
func pgpFault(entity *openpgp.Entity, subkey string, now time.Time) string {
	if entity == nil {
		return ""
	}
	id, revoked := entity.PrimaryKey.KeyId, entity.Revoked(now)
	if subkey != "" {
		at := slices.IndexFunc(entity.Subkeys, func(s openpgp.Subkey) bool { return fmt.Sprintf("%X", s.PublicKey.Fingerprint) == subkey })
		if at < 0 {
			return "lacks the subkey " + subkey
		}
		id, revoked = entity.Subkeys[at].PublicKey.KeyId, revoked || entity.Subkeys[at].Revoked(now)
	}
	_, identity := entity.PrimarySelfSignature()
	_, valid := entity.SigningKeyById(now, id)
	switch {
	case revoked, identity != nil && identity.Revoked(now):
		return "is revoked"
	case !valid:
		return "has expired"
	default:
		return ""
	}
}

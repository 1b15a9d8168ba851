package signature

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// sshNamespace keeps what a key has signed for another purpose from passing for a commit.
const sshNamespace = "git"

var (
	errUnreadable = errors.New("a signature cannot be read")
	errForged     = errors.New("a signature does not match what it signs")
)

// GitObject is a commit or a tag, parted into its signature and the bytes that were signed.
type GitObject struct {
	Payload []byte
	// Signature is armored, or empty.
	Signature string
}

// GitCommit is a fetched commit, with what may vouch for it.
type GitCommit struct {
	GitObject
	// URL holds no secret.
	URL, Hash string
	Submodule bool
	Tags      []GitTag
}

// GitTag is an annotated tag that the remote lists for a commit.
type GitTag struct {
	GitObject
	// Listed is the remote's name for it. Nothing signs that.
	Listed string
	// Name and Target are what the payload says.
	Name, Target string
}

// Commits returns the check for a repository, whose own commit is of a kind, and its submodules. It is nil if v is.
func (v *Verifier) Commits(kind Kind) func(GitCommit) error {
	if v == nil {
		return nil
	}
	return func(commit GitCommit) error {
		item := Item{Kind: kind, Name: commit.URL, Digest: commit.Hash}
		if commit.Submodule {
			item.Kind = Submodule
		}
		keys := v.keysFor(item.Kind)
		note := func(object GitObject, tag string) {
			if object.Signature == "" {
				return
			}
			signer, err := verifyGit(object, keys, v.now)
			if err != nil {
				item.doubts = append(item.doubts, err.Error())
				return
			}
			signer.Tag = tag
			item.Signers = append(item.Signers, signer)
		}
		note(commit.GitObject, "")
		for _, tag := range commit.Tags {
			switch {
			case tag.Name == "" || tag.Name != tag.Listed:
				item.doubts = append(item.doubts, fmt.Sprintf("the tag %.100q was made as %.100q", tag.Listed, tag.Name))
			case tag.Target != commit.Hash:
				item.doubts = append(item.doubts, fmt.Sprintf("the tag %.100q is of another object", tag.Listed))
			default:
				note(tag.GitObject, tag.Name)
			}
		}
		return v.take(item)
	}
}

// verifyGit returns which of the keys has signed an object. Its error quotes nothing of the object.
func verifyGit(object GitObject, keys []policy.ParsedKey, now time.Time) (Signer, error) {
	switch {
	case strings.Count(object.Signature, "-----BEGIN ") > 1:
		return Signer{}, errors.New("it has several signatures, which Git refuses too")
	case strings.HasPrefix(object.Signature, "-----BEGIN PGP SIGNATURE-----"):
		return verifyPGP(object, keys, now)
	case strings.HasPrefix(object.Signature, "-----BEGIN SSH SIGNATURE-----"):
		return verifySSH(object, keys)
	default:
		return Signer{}, errors.New("a signature is neither PGP nor SSH")
	}
}

func verifySSH(object GitObject, keys []policy.ParsedKey) (Signer, error) {
	sig, err := sshsig.Unarmor([]byte(object.Signature))
	if err != nil {
		return Signer{}, errUnreadable
	}
	fingerprint := ssh.FingerprintSHA256(sig.PublicKey)
	at := slices.IndexFunc(keys, func(key policy.ParsedKey) bool { return key.Fingerprint == fingerprint })
	if at < 0 {
		return Signer{}, errors.New(notListed(fingerprint))
	}
	if sshsig.Verify(bytes.NewReader(object.Payload), sig, keys[at].SSH, sig.HashAlgorithm, sshNamespace) != nil {
		return Signer{}, errForged
	}
	return Signer{Name: keys[at].Name, Key: fingerprint}, nil
}

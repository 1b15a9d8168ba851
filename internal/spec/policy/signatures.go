package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// maxSigningKeys bounds one list of keys.
const maxSigningKeys = 500

// signerName has nothing that a terminal or a page would take for markup.
var signerName = regexp.MustCompile(`^[\pL\pN]([\pL\pN .@_+-]{0,98}[\pL\pN])?$`)

// Signatures says whose signatures a source's content must bear. Content of a kind that is left out needs none.
type Signatures struct {
	// Git is for the source's repository, its submodules, and charts that are fetched from Git.
	Git *GitSigners `json:"git,omitempty"`
	// Charts is for each chart and dependency that is fetched. One that cannot bear a signature is refused.
	Charts *CosignSigners `json:"charts,omitempty"`
	// Images is for the images that the source lists.
	Images *CosignSigners `json:"images,omitempty"`

	// Policy is how a message names the policy. Rules.Signatures sets it.
	Policy string `json:"-"`
}

// Signatures returns what each of the policies requires. All of them must hold.
func (r Rules) Signatures() []Signatures {
	var all []Signatures
	for _, rule := range r.all {
		if rule.Signatures != nil {
			required := *rule.Signatures
			required.Policy = rule.title
			all = append(all, required)
		}
	}
	return all
}

// GitObject is what bears a signature in Git.
type GitObject string

// The objects that Git signs.
const (
	GitCommit GitObject = "commit"
	GitTag    GitObject = "tag"
)

// GitSigners lists PGP and SSH keys. A signature by any one of them is enough.
type GitSigners struct {
	// Only, if set, is the object that must be signed. Otherwise either will do.
	Only GitObject    `json:"only,omitempty"`
	Keys []SigningKey `json:"keys"`
}

// CosignSigners lists cosign's public keys. A signature by any one of them is enough.
type CosignSigners struct {
	Keys []SigningKey `json:"keys"`
}

// SigningKey is the public half of a key that signs.
type SigningKey struct {
	// Name is what rollouts call the signer.
	Name string `json:"name"`
	// PublicKey is an armored PGP key, the line of an SSH .pub file, or the PEM of a cosign.pub.
	PublicKey string `json:"publicKey"`
}

// Validate reports every field that is wrong, a line each, by a path that begins with "signatures".
// It quotes no key, since a private one may have been pasted.
func (s Signatures) Validate() error {
	if s.Git == nil && s.Charts == nil && s.Images == nil {
		return errors.New("signatures: it requires nothing: give git, charts or images, or leave it out")
	}
	var found []error
	if s.Git != nil {
		if !slices.Contains([]GitObject{"", GitCommit, GitTag}, s.Git.Only) {
			found = append(found, fmt.Errorf("signatures.git.only: %.40q is unknown: use %s or %s, or leave it out for either", s.Git.Only, GitCommit, GitTag))
		}
		found = append(found, validateSigningKeys("signatures.git.keys", s.Git.Keys, SigningKey.ForGit))
	}
	if s.Charts != nil {
		found = append(found, validateSigningKeys("signatures.charts.keys", s.Charts.Keys, SigningKey.ForCosign))
	}
	if s.Images != nil {
		found = append(found, validateSigningKeys("signatures.images.keys", s.Images.Keys, SigningKey.ForCosign))
	}
	return errors.Join(found...)
}

func validateSigningKeys(field string, keys []SigningKey, parse func(SigningKey) (ParsedKey, error)) error {
	if len(keys) == 0 || len(keys) > maxSigningKeys {
		return fmt.Errorf("%s: list from 1 to %d keys", field, maxSigningKeys)
	}
	var found []error
	listedAt := map[string]int{}
	for i, key := range keys {
		if !signerName.MatchString(key.Name) {
			found = append(found, fmt.Errorf("%s[%d].name: name the signer in up to 100 letters, digits, spaces and .@_+-", field, i))
		}
		parsed, err := parse(key)
		if err != nil {
			found = append(found, fmt.Errorf("%s[%d].publicKey: %w", field, i, err))
			continue
		}
		// An older copy of a PGP key would outvote the one that holds its revocation.
		if earlier, listed := listedAt[parsed.Fingerprint]; listed {
			found = append(found, fmt.Errorf("%s[%d].publicKey: keys[%d] is the same key: keep the newer copy", field, i, earlier))
		}
		listedAt[parsed.Fingerprint] = i
	}
	return errors.Join(found...)
}

// Package signature decides whether a source's content is signed as its policies require.
// It does no I/O: packages git and oci read the signatures.
//
// There are two steps. A Verifier checks signatures during a fetch, and writes a Record of
// who signed what. Judge holds a Record to the policies, then and whenever the revision is used again.
package signature

import (
	"fmt"
	"strings"
)

// Kind is a kind of content that a fetch takes.
type Kind string

// The kinds are stored.
const (
	// Commit is that of the source's own repository.
	Commit Kind = "commit"
	// GitChart is the commit of another repository, which holds a chart.
	GitChart  Kind = "gitChart"
	Submodule Kind = "submodule"
	// Chart is one from an OCI registry.
	Chart Kind = "chart"
	Image Kind = "image"
	// Download is a chart or a file that came over HTTP(S). It cannot bear a signature.
	Download Kind = "download"
)

// Record lists all that a fetch took, signed or not, so that it can be held to a later and stricter policy.
// It is empty for a revision that was fetched while no signature was required.
type Record []Item

// Item is one thing that a fetch took.
type Item struct {
	Kind Kind `json:"kind"`
	// Name is where it came from, less any secret.
	Name string `json:"name,omitempty"`
	// Digest is a commit's hash, or a manifest's digest.
	Digest string `json:"digest,omitempty"`
	// Signers are the listed keys whose signatures of it are genuine.
	Signers []Signer `json:"signers,omitempty"`

	// doubts say why its other signatures did not count. They serve only the fetch's own error.
	doubts []string
}

// Signer is a key that has signed an item.
type Signer struct {
	// Name is what the policy called the key at that time.
	Name string `json:"name"`
	// Key is the fingerprint of the key that the policy lists.
	Key string `json:"key"`
	// Subkey is the fingerprint of the PGP subkey that signed, if one did.
	Subkey string `json:"subkey,omitempty"`
	// Tag is set if it signed this Git tag of the commit, and not the commit itself.
	Tag string `json:"tag,omitempty"`
}

// String reads like "commit 1a2b3c4d of https://example.com/shop.git".
func (i Item) String() string {
	hex := i.Digest[strings.Index(i.Digest, ":")+1:]
	switch i.Kind {
	case Commit:
		return fmt.Sprintf("commit %.8s of %s", hex, i.Name)
	case GitChart:
		return fmt.Sprintf("commit %.8s of the chart repository %s", hex, i.Name)
	case Submodule:
		return fmt.Sprintf("commit %.8s of the submodule %s", hex, i.Name)
	case Chart, Image:
		return fmt.Sprintf("%s %s (%.8s)", i.Kind, i.Name, hex)
	case Download:
	}
	return i.Name
}

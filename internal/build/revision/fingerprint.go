package revision

import (
	"crypto/rand"
	"encoding/json"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Fingerprint names the bundles, the images, and the source's settings that shape assignments.
// Revisions with one fingerprint give every cluster the same outcomes and strategies.
// The reverse does not hold: a comment in a fleet.yaml changes the fingerprint.
//
// It survives Pack and Load. It is computed on the first call, so Source must not change after that.
func (r *Revision) Fingerprint() digest.Digest {
	r.fingerprintOnce.Do(func() {
		data, err := asLoaded(r.essence())
		if err != nil {
			// Pack refuses this revision too, and reports why. Until then it equals no other.
			data = []byte(rand.Text())
		}
		r.fingerprint = digest.Of([]byte("slipway/fingerprint/1\n"), data)
	})
	return r.fingerprint
}

// Provenance names what a policy judges a stored revision by.
func (r *Revision) Provenance() digest.Digest {
	facts := []any{r.Source.Spec.Repo, r.Source.Spec.Upload != "", r.Origins}
	if len(r.Signatures) > 0 {
		facts = append(facts, r.Signatures)
	}
	data, _ := json.Marshal(facts) // They hold only text.
	return digest.Of(data)
}

// essence is all that Assign and Strategies read of a revision.
type essence struct {
	Source  source.Source
	Images  []source.Image `json:",omitempty"`
	Bundles []bundleEssence
}

type bundleEssence struct {
	Bundle *resolved
	Files  map[string]digest.Digest
	Charts []map[string]digest.Digest
}

func (r *Revision) essence() essence {
	e := essence{Source: r.Source, Images: r.Images}
	e.Source.Spec = shaping(r.Source.Spec)
	for _, b := range r.bundles {
		entry := bundleEssence{Bundle: b, Files: digestsOf(b.renderedFiles())}
		for _, c := range b.Charts {
			entry.Charts = append(entry.Charts, digestsOf(c.Files))
		}
		e.Bundles = append(e.Bundles, entry)
	}
	return e
}

// shaping clears the settings that shape no assignment, so that a new setting counts until it is listed here.
func shaping(s source.Spec) source.Spec {
	// Where the bundles come from. The bundles themselves show what came.
	s.Repo, s.Branch, s.Revision, s.Upload, s.Folder = "", "", "", "", ""
	s.Chart, s.From, s.Paths, s.Bundles, s.Manages = nil, nil, nil, nil, nil
	// Which images are wanted. The revision has those that were found.
	s.Images = nil
	// How they are fetched.
	s.ClientSecretName, s.HelmSecretName, s.HelmRepoURLRegex, s.WebhookSecret = "", "", "", ""
	s.CABundle, s.InsecureSkipTLSVerify = nil, false
	// When they go out.
	s.Paused, s.Follow, s.PollingInterval, s.DisablePolling = false, false, 0, false
	s.Rollout = source.Rollout{}
	return s
}

// renderedFiles returns the files that rendering may read. Only Kustomize can read one that is no manifest.
func (b *resolved) renderedFiles() tree.Tree {
	if len(b.kustomizeDirs(b.Files)) > 0 {
		return b.Files
	}
	return b.rawFiles()
}

func digestsOf(files tree.Tree) map[string]digest.Digest {
	digests := make(map[string]digest.Digest, len(files))
	for name, data := range files {
		digests[name] = digest.Of(data)
	}
	return digests
}

// asLoaded encodes what Load would make of e. JSON loses some differences, such as that between an empty map and none.
func asLoaded(e essence) ([]byte, error) {
	data, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	var loaded essence
	if err := json.Unmarshal(data, &loaded); err != nil {
		return nil, err
	}
	return json.Marshal(loaded)
}

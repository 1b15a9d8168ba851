package git

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	tagPrefix = "refs/tags/"
	// maxVouchingTags bounds the tags of one commit that are fetched and verified.
	maxVouchingTags = 32
)

// vouchingTags returns the annotated tags whose signatures count for the commit that a request has led to: the
// tag that it names or, if it names the commit by its hash, all of that commit's. None counts for a
// branch, or whoever can push could move the branch, or put one in a tag's place, to bring back an old release.
func vouchingTags(refs *packp.AdvRefs, req Request, commit plumbing.Hash) []string {
	if req.Verify == nil {
		return nil
	}
	asked := tagPrefix + strings.TrimPrefix(req.Ref, tagPrefix)
	_, byName := refs.References[asked]
	byHash := !byName && commitPattern.MatchString(req.Ref) && strings.HasPrefix(commit.String(), strings.ToLower(req.Ref))
	var names []string
	for _, name := range slices.Sorted(maps.Keys(refs.Peeled)) {
		if refs.Peeled[name] == commit && strings.HasPrefix(name, tagPrefix) && (byHash || name == asked) && len(names) < maxVouchingTags {
			names = append(names, name)
		}
	}
	return names
}

// verify hands a commit and its tags to the request's check, if it has one.
func (o *objects) verify(refs *packp.AdvRefs, req Request, commit *object.Commit, submodule bool) (err error) {
	if req.Verify == nil {
		return nil
	}
	found := signature.GitCommit{URL: credential.Redact(req.URL), Hash: commit.Hash.String(), Submodule: submodule}
	if found.GitObject, err = part(commit.EncodeWithoutSignature, commit.PGPSignature); err != nil {
		return err
	}
	for _, name := range vouchingTags(refs, req, commit.Hash) {
		var tag object.Tag
		if err := o.decode(refs.References[name], &tag); err != nil {
			return err
		}
		signed, err := part(tag.EncodeWithoutSignature, tag.PGPSignature)
		if err != nil {
			return err
		}
		found.Tags = append(found.Tags, signature.GitTag{GitObject: signed, Listed: strings.TrimPrefix(name, tagPrefix), Name: tag.Name, Target: tag.Target.String()})
	}
	return req.Verify(found)
}

// part takes go-git's payload, which for an object that was decoded is its raw bytes less the signature.
func part(encode func(plumbing.EncodedObject) error, armored string) (signature.GitObject, error) {
	var encoded plumbing.MemoryObject
	if err := encode(&encoded); err != nil {
		return signature.GitObject{}, err
	}
	reader, err := encoded.Reader()
	if err != nil {
		return signature.GitObject{}, err
	}
	payload, err := io.ReadAll(reader)
	return signature.GitObject{Payload: payload, Signature: armored}, err
}

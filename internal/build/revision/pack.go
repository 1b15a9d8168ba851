package revision

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// packFormat rises when an older hub would misread a packed revision.
const packFormat = 1

type packedRoot struct {
	Format   int               `json:"format"`
	Source   source.Source     `json:"source"`
	Commit   string            `json:"commit,omitempty"`
	Bundles  []packedBundle    `json:"bundles,omitempty"`
	Problems []problem.Problem `json:"problems,omitempty"`
}

type packedBundle struct {
	Digest digest.Digest `json:"digest"`
	// Trees holds the bundle's files and then each of its charts; empty where there is none.
	Trees []digest.Digest `json:"trees"`
}

// trees lists the parts of a bundle that are blobs of their own.
func (b *resolved) trees() []*tree.Tree {
	trees := []*tree.Tree{&b.Files}
	for i := range b.Charts {
		trees = append(trees, &b.Charts[i].Files)
	}
	return trees
}

// Pack encodes the revision as blobs by digest. Equal revisions give equal
// blobs, and revisions share those of the bundles and charts that did not change.
func (r *Revision) Pack() (root digest.Digest, blobs map[digest.Digest][]byte, err error) {
	blobs = map[digest.Digest][]byte{}
	put := func(value any) digest.Digest {
		data, failure := json.Marshal(value)
		if failure != nil {
			err = fmt.Errorf("pack a revision of %s: %w", r.Source.Name, failure)
		}
		d := digest.Of(data)
		blobs[d] = data
		return d
	}
	packed := packedRoot{Format: packFormat, Source: r.Source, Commit: r.Commit, Problems: r.problems}
	for _, b := range r.bundles {
		entry := packedBundle{Digest: put(b)}
		for _, files := range b.trees() {
			var d digest.Digest
			if len(*files) > 0 {
				d = put(files)
			}
			entry.Trees = append(entry.Trees, d)
		}
		packed.Bundles = append(packed.Bundles, entry)
	}
	root = put(packed)
	return root, blobs, err
}

// Load reads a revision that Pack encoded, and verifies each blob.
func Load(ctx context.Context, root digest.Digest, get func(context.Context, digest.Digest) ([]byte, error)) (*Revision, error) {
	read := func(d digest.Digest, into any) error {
		data, err := get(ctx, d)
		if err == nil && digest.Of(data) != d {
			err = assignment.ErrCorrupt
		}
		if err == nil {
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			return fmt.Errorf("load revision %s: blob %s: %w", root.Short(), d.Short(), err)
		}
		return nil
	}
	var packed packedRoot
	if err := read(root, &packed); err != nil {
		return nil, err
	}
	if packed.Format != packFormat {
		return nil, notUnderstood(root)
	}
	r := &Revision{Source: packed.Source, Commit: packed.Commit, problems: packed.Problems}
	shared := map[digest.Digest]tree.Tree{"": nil}
	for _, entry := range packed.Bundles {
		b := &resolved{}
		if err := read(entry.Digest, b); err != nil {
			return nil, err
		}
		trees := b.trees()
		if len(trees) != len(entry.Trees) {
			return nil, notUnderstood(root)
		}
		for i, d := range entry.Trees {
			files, loaded := shared[d]
			if !loaded {
				if err := read(d, &files); err != nil {
					return nil, err
				}
			}
			shared[d], *trees[i] = files, files
		}
		r.bundles = append(r.bundles, b)
	}
	return r, nil
}

// Parts returns the other blobs that Load reads, given the bytes of the root.
func Parts(root []byte) ([]digest.Digest, error) {
	var packed packedRoot
	if err := json.Unmarshal(root, &packed); err != nil {
		return nil, fmt.Errorf("read revision %s: %w", digest.Of(root).Short(), err)
	}
	if packed.Format != packFormat {
		return nil, notUnderstood(digest.Of(root))
	}
	var parts []digest.Digest
	for _, b := range packed.Bundles {
		parts = append(parts, b.Digest)
		for _, d := range b.Trees {
			if d != "" {
				parts = append(parts, d)
			}
		}
	}
	return parts, nil
}

func notUnderstood(root digest.Digest) error {
	return fmt.Errorf("revision %s was %w", root.Short(), assignment.ErrNotUnderstood)
}

package revision

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// The format rises when an older hub would misread a packed revision.
// A revision takes the lowest that can hold it, and so keeps its digest.
const (
	plainFormat  = 1
	imagesFormat = 2
)

type packedRoot struct {
	Format   int               `json:"format"`
	Source   source.Source     `json:"source"`
	Commit   string            `json:"commit,omitempty"`
	Images   []source.Image    `json:"images,omitempty"`
	Origins  []policy.Origin   `json:"origins,omitempty"`
	Bundles  []packedBundle    `json:"bundles,omitempty"`
	Problems []problem.Problem `json:"problems,omitempty"`

	Signatures signature.Record `json:"signatures,omitempty"`
}

func (p packedRoot) understood() bool { return p.Format == plainFormat || p.Format == imagesFormat }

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

// Pack encodes the revision as blobs, and hands each to put, the root last. Equal revisions
// give equal blobs, and revisions share those of the bundles and charts that did not change.
func (r *Revision) Pack(put func(digest.Digest, []byte) error) (root digest.Digest, err error) {
	done := map[digest.Digest]bool{}
	pack := func(value any) (digest.Digest, error) {
		data, err := json.Marshal(value)
		if err != nil {
			return "", fmt.Errorf("pack a revision of %s: %w", r.Source.Name, err)
		}
		d := digest.Of(data)
		if done[d] {
			return d, nil
		}
		done[d] = true
		return d, put(d, data)
	}
	packed := packedRoot{
		Format: plainFormat, Source: r.Source, Commit: r.Commit, Images: r.Images, Origins: r.Origins, Signatures: r.Signatures, Problems: r.problems,
	}
	if len(r.Images) > 0 {
		packed.Format = imagesFormat
	}
	for _, b := range r.bundles {
		entry := packedBundle{Trees: make([]digest.Digest, len(b.trees()))}
		if entry.Digest, err = pack(b); err != nil {
			return "", err
		}
		for i, files := range b.trees() {
			if len(*files) == 0 {
				continue
			}
			if entry.Trees[i], err = pack(files); err != nil {
				return "", err
			}
		}
		packed.Bundles = append(packed.Bundles, entry)
	}
	return pack(packed)
}

// Load reads a revision that Pack encoded, and verifies each blob.
func Load(ctx context.Context, root digest.Digest, get func(context.Context, digest.Digest) ([]byte, error)) (*Revision, error) {
	r := &Revision{}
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
		if files, ok := into.(*tree.Tree); ok {
			r.memory.shareFiles(*files)
		} else {
			r.memory.countJSON(data)
		}
		return nil
	}
	var packed packedRoot
	if err := read(root, &packed); err != nil {
		return nil, err
	}
	if !packed.understood() {
		return nil, notUnderstood(root)
	}
	r.Source, r.Commit, r.Images, r.problems = packed.Source, packed.Commit, packed.Images, packed.Problems
	r.Origins, r.Signatures = packed.Origins, packed.Signatures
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
	if !packed.understood() {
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

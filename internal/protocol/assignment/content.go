package assignment

import (
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
)

// Content is the part of an assignment that clusters can share.
type Content struct {
	// Chart holds a chart and its dependencies, with Chart.yaml at the top. It
	// is empty for a bundle that is only Manifests.
	Chart tree.Tree `json:"chart,omitempty"`
	// Manifests is a YAML stream that the hub rendered. It is deployed as it
	// is, beside the chart's output, and never templated.
	Manifests []byte `json:"manifests,omitempty"`
	// PostRender, if set, runs Kustomize over the chart's output.
	PostRender *PostRender `json:"postRender,omitempty"`
}

// PostRender is a kustomization with only the files that it reads.
type PostRender struct {
	// Dir holds kustomization.yaml, within Files.
	Dir   string    `json:"dir"`
	Files tree.Tree `json:"files"`
}

// Encode returns the content's bytes and their digest.
func (c Content) Encode() ([]byte, digest.Digest, error) { return encode("content", c) }

// DecodeContent verifies and decodes content. It fails with ErrCorrupt or ErrNotUnderstood.
func DecodeContent(data []byte, want digest.Digest) (Content, error) {
	var c Content
	err := decode("content", data, want, &c)
	return c, err
}

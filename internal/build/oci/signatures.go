package oci

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/signature"
)

const (
	simpleSigningLayer  = "application/vnd.dev.cosign.simplesigning.v1+json"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	// bundleLayer is followed by a version.
	bundleLayer = "application/vnd.dev.sigstore.bundle"

	// maxSignatures is how many are read in each format, and maxSignatureBytes the size of each part of one.
	maxSignatures     = 100
	maxSignatureBytes = 256 << 10
	maxReferrers      = 10_000
)

// Signatures returns what cosign has attached to a manifest, in both of its formats.
// It passes over what is missing, malformed or too large, so that such a thing hides no good signature.
func Signatures(ctx context.Context, repo *remote.Repository, digest string) (found signature.Cosigned, err error) {
	var subject ocispec.Descriptor
	ref := repo.Reference
	ref.Reference = digest
	if subject.Digest, err = ref.Digest(); err != nil {
		return found, problem.Problem{Severity: problem.Error, Message: "the manifest's digest is not valid"}
	}
	if found.Simple, err = simpleSignatures(ctx, repo, digest); err == nil {
		found.Bundles, err = bundles(ctx, repo, subject)
	}
	return found, Explain(err, problem.Problem{Severity: problem.Error, Message: "the registry has no such repository", Fix: "check its name and, if it is private, the credential"})
}

func simpleSignatures(ctx context.Context, repo *remote.Repository, digest string) ([]signature.SimpleSignature, error) {
	layers, err := layersOf(ctx, repo, strings.Replace(digest, ":", "-", 1)+".sig")
	if err != nil {
		return nil, err
	}
	var found []signature.SimpleSignature
	payloads := map[string][]byte{} // Most signatures of a manifest share one.
	for _, layer := range layers[max(0, len(layers)-maxSignatures):] {
		decoded, err := base64.StdEncoding.DecodeString(layer.Annotations[signatureAnnotation])
		if err != nil || layer.MediaType != simpleSigningLayer {
			continue
		}
		payload, known := payloads[layer.Digest.String()]
		if !known {
			if payload, err = smallBlob(ctx, repo, layer); err != nil {
				return nil, err
			}
			payloads[layer.Digest.String()] = payload
		}
		found = append(found, signature.SimpleSignature{Payload: payload, Signature: decoded})
	}
	return found, nil
}

func bundles(ctx context.Context, repo *remote.Repository, subject ocispec.Descriptor) ([][]byte, error) {
	all, err := referrers(ctx, repo, subject)
	if err != nil {
		return nil, err
	}
	// The listed type only orders them: without the referrers API, a bundle may be listed under its empty config's.
	isBundle := func(d ocispec.Descriptor) bool { return strings.HasPrefix(d.ArtifactType, bundleLayer) }
	likely := slices.DeleteFunc(slices.Clone(all), func(d ocispec.Descriptor) bool { return !isBundle(d) })
	all = slices.Concat(likely, slices.DeleteFunc(all, isBundle))

	var found [][]byte
	for _, referrer := range all[:min(len(all), maxSignatures)] {
		if referrer.Digest.Validate() != nil {
			continue
		}
		layers, err := layersOf(ctx, repo, referrer.Digest.String())
		if err != nil {
			return nil, err
		}
		if len(layers) != 1 || !strings.HasPrefix(layers[0].MediaType, bundleLayer) {
			continue
		}
		bundle, err := smallBlob(ctx, repo, layers[0])
		if err != nil {
			return nil, err
		}
		found = append(found, bundle)
	}
	return found, nil
}

// referrers asks the referrers API, or else the tag that stands in for it.
func referrers(ctx context.Context, repo *remote.Repository, subject ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	var all []ocispec.Descriptor
	collect := func(page []ocispec.Descriptor) error {
		if all = append(all, page...); len(all) > maxReferrers {
			return problem.Problem{Severity: problem.Error, Message: fmt.Sprintf("it has more than %d referrers", maxReferrers), Fix: "delete some"}
		}
		return nil
	}
	err := repo.Referrers(ctx, subject, "", collect)
	// The library turns to the tag only after some 404s, and not every registry that lacks the API answers so.
	lacksAPI := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented}
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok && slices.Contains(lacksAPI, response.StatusCode) && repo.SetReferrersCapability(false) == nil {
		err = repo.Referrers(ctx, subject, "", collect)
	}
	return all, err
}

// layersOf returns none for a manifest that is missing, malformed or too large.
func layersOf(ctx context.Context, repo *remote.Repository, reference string) ([]ocispec.Descriptor, error) {
	descriptor, body, err := repo.FetchReference(ctx, reference)
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	if descriptor.Size > MaxManifestBytes {
		return nil, nil
	}
	data, err := content.ReadAll(body, descriptor)
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	_ = json.Unmarshal(data, &manifest) // What is no manifest has no layers.
	return manifest.Layers, nil
}

// smallBlob returns nothing for a blob that is missing or too large.
func smallBlob(ctx context.Context, repo *remote.Repository, layer ocispec.Descriptor) ([]byte, error) {
	if layer.Size > maxSignatureBytes || layer.Digest.Validate() != nil {
		return nil, nil
	}
	data, err := content.FetchAll(ctx, repo.Blobs(), layer)
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	}
	return data, err
}

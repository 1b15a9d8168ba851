package charts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/oci"
	"github.com/slipway-cd/slipway/internal/build/signature"
)

// chartLayers are Helm's media type, and the one that it had before 3.7.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

func (r *Resolver) fromRegistry(ctx context.Context, address, wanted string) (Chart, error) {
	repo, version, err := r.findTag(ctx, address, wanted)
	if err != nil {
		return Chart{}, err
	}
	digest, layer, err := findLayer(ctx, repo, toTag(version))
	if err != nil {
		return Chart{}, registryError(err)
	}
	// By the digest of the manifest that was read, since the tag may have moved by now.
	name := repo.Reference
	name.Reference = toTag(version)
	err = r.Verifier.Artifact(signature.Chart, "oci://"+name.String(), digest, func() (signature.Cosigned, error) { return oci.Signatures(ctx, repo, digest) })
	if err != nil {
		return Chart{}, err
	}
	data, err := pullLayer(ctx, repo, layer)
	if err != nil {
		return Chart{}, registryError(err)
	}
	chart, err := Unpack(data)
	chart.Version = version
	return chart, err
}

// findTag returns a version, a tag that is not one, or a digest.
func (r *Resolver) findTag(ctx context.Context, address, wanted string) (*remote.Repository, string, error) {
	repo, err := r.openRegistry(ctx, address)
	if err != nil {
		return nil, "", err
	}
	if pinned := fromTag(repo.Reference.Reference); pinned != "" {
		if repo.Reference.ValidateReferenceAsDigest() != nil && !satisfies(pinned, wanted) {
			return nil, "", permanent(fmt.Sprintf("the URL's tag is not version %q", wanted), "give only one of them")
		}
		return repo, pinned, nil
	}
	version, err := r.versions.get(Ref{Repo: address, Version: wanted}.key(), func() (string, error) {
		version, err := resolveTag(ctx, repo, wanted)
		return version, registryError(err)
	})
	return repo, version, err
}

func resolveTag(ctx context.Context, repo *remote.Repository, wanted string) (string, error) {
	// Some registries let a client pull but not list, so a tag is tried first.
	if (registry.Reference{Reference: toTag(wanted)}).ValidateReferenceAsTag() == nil {
		if _, err := repo.Resolve(ctx, toTag(wanted)); !errors.Is(err, errdef.ErrNotFound) {
			return fromTag(wanted), err
		}
	}
	tags, err := oci.Tags(ctx, repo)
	if err != nil {
		return "", err
	}
	var versions []string
	for _, tag := range tags {
		// Strictly, or a tag such as 20260101 would be the highest version.
		if _, err := semver.StrictNewVersion(strings.TrimPrefix(fromTag(tag), "v")); err == nil {
			versions = append(versions, fromTag(tag))
		}
	}
	return pickVersion(versions, wanted)
}

// A tag cannot hold "+", so Helm writes "_".
func toTag(version string) string { return strings.ReplaceAll(version, "+", "_") }

func fromTag(tag string) string {
	version := strings.ReplaceAll(tag, "_", "+")
	if _, err := semver.NewVersion(version); err != nil {
		return tag
	}
	return version
}

func (r *Resolver) openRegistry(ctx context.Context, address string) (*remote.Repository, error) {
	repo, err := oci.Open(ctx, toTag(strings.TrimSuffix(strings.TrimPrefix(address, "oci://"), "/")), r.creds)
	if err != nil {
		return nil, permanent("this is not an OCI reference", "write oci://host/path/chart in lower case, and put any password in a credential")
	}
	return repo, nil
}

// findLayer returns the verified digest of a chart's manifest, and the layer that holds its archive.
func findLayer(ctx context.Context, repo *remote.Repository, reference string) (string, ocispec.Descriptor, error) {
	var none ocispec.Descriptor
	descriptor, body, err := repo.FetchReference(ctx, reference)
	if err != nil {
		return "", none, err
	}
	defer func() { _ = body.Close() }()
	notChart := permanent("this is not a Helm chart", "check that the URL does not name an image")
	if descriptor.Size > oci.MaxManifestBytes {
		return "", none, notChart
	}
	data, err := content.ReadAll(body, descriptor)
	if err != nil {
		return "", none, err
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil {
		return "", none, notChart
	}
	for _, layer := range manifest.Layers {
		if !slices.Contains(chartLayers, layer.MediaType) || layer.Digest.Validate() != nil {
			continue
		}
		if layer.Size > tree.MaxBytes {
			return "", none, permanent(fmt.Sprintf("it is larger than %d MiB", tree.MaxBytes>>20), "")
		}
		return descriptor.Digest.String(), layer, nil
	}
	return "", none, notChart
}

// pullLayer does without content.FetchAll, which stops at 32 MiB.
func pullLayer(ctx context.Context, repo *remote.Repository, layer ocispec.Descriptor) ([]byte, error) {
	body, err := repo.Blobs().Fetch(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	verified := content.NewVerifyReader(body, layer)
	data, err := io.ReadAll(verified)
	if err != nil {
		return nil, err
	}
	return data, verified.Verify()
}

func registryError(err error) error {
	return oci.Explain(err, permanent("the registry has no such chart or version", "check that the URL ends with the chart's name"))
}

package image

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/retry"
)

// Registry is where images are pushed to. Each goes to a repository of its program's name.
type Registry struct {
	prefix string
	// plainHTTP is never guessed, as it sends the login in the clear.
	plainHTTP bool
	client    *auth.Client
}

// NewRegistry takes HOST or HOST/PATH, after http:// for a registry with no TLS. It makes no request.
func NewRegistry(address string, login auth.CredentialFunc) (*Registry, error) {
	prefix, plainHTTP := strings.CutPrefix(strings.TrimSuffix(address, "/"), "http://")
	r := &Registry{
		prefix: strings.TrimPrefix(prefix, "https://"), plainHTTP: plainHTTP,
		client: &auth.Client{Client: retry.DefaultClient, Cache: auth.NewCache(), Credential: login},
	}
	// The error would quote the address, which may hold a password.
	if repo, err := r.Repository("slipway"); err != nil || repo.Reference.Reference != "" {
		return nil, errors.New("the registry is not HOST or HOST/PATH: write it like REGISTRY=registry.example.com/platform, and log in with `docker login`")
	}
	return r, nil
}

// Repository returns the repository of a program's image.
func (r *Registry) Repository(program string) (*remote.Repository, error) {
	repo, err := remote.NewRepository(r.prefix + "/" + program)
	if err != nil {
		return nil, err
	}
	repo.PlainHTTP, repo.Client = r.plainHTTP, r.client
	return repo, nil
}

// Push sends the image's archive of a version, and returns repository:tag@digest. The tag moves last.
func (r *Registry) Push(ctx context.Context, i Image, archive, version string) (string, error) {
	from, err := oci.NewFromTar(ctx, archive)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", archive, err)
	}
	to, err := r.Repository(i.Program)
	if err != nil {
		return "", err
	}
	tag := Tag(version)
	index, err := oras.Copy(ctx, from, tag, to, tag, oras.DefaultCopyOptions)
	if err != nil {
		return "", fmt.Errorf("push %s:%s: %w", to.Reference, tag, err)
	}
	return fmt.Sprintf("%s:%s@%s", to.Reference, tag, index.Digest), nil
}

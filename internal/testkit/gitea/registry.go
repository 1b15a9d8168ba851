package gitea

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// Repository returns where the images of a name are, as HOST:PORT/acme/NAME.
func (s *Server) Repository(name string) string { return s.Address + "/" + User + "/" + name }

// PushImage pushes an image with no layers, whose digest depends on its tag. It returns repository:tag@digest.
func (s *Server) PushImage(ctx context.Context, name, tag string) (string, error) {
	repo, err := remote.NewRepository(s.Repository(name))
	if err != nil {
		return "", err
	}
	repo.PlainHTTP = true
	repo.Client = &auth.Client{Cache: auth.NewCache(), Credential: auth.StaticCredential(s.Address, auth.Credential{Username: User, Password: Password})}

	settings := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "config": {"Labels": {"version": %q}}, "rootfs": {"type": "layers", "diff_ids": []}}`, tag)
	described := content.NewDescriptorFromBytes(ocispec.MediaTypeImageConfig, settings)
	if err := repo.Push(ctx, described, bytes.NewReader(settings)); err != nil {
		return "", err
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Config: described, Layers: []ocispec.Descriptor{},
	})
	if err != nil {
		return "", err
	}
	described = content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, manifest)
	return fmt.Sprintf("%s:%s@%s", s.Repository(name), tag, described.Digest), repo.PushReference(ctx, described, bytes.NewReader(manifest), tag)
}

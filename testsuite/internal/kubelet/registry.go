package kubelet

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/tools/image"
)

// Registry is a registry on loopback, and the layers that have been pulled from it.
type Registry struct {
	*remotes.Registry
	dir string
	// unpacking keeps two pods from unpacking one layer.
	unpacking sync.Mutex
}

// StartRegistry starts one with no images. It unpacks layers in dir.
func StartRegistry(dir string) *Registry {
	return &Registry{Registry: remotes.StartRegistry(remotes.Options{}), dir: dir}
}

// Publish pushes each image, made of the programs in a folder, as `make images` does. It gives them all the tags.
func (r *Registry) Publish(ctx context.Context, programs string, tags ...string) error {
	client, err := image.NewRegistry(r.URL, nil)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.dir, 0o750); err != nil {
		return err
	}
	release := image.Release{Version: tags[0], Programs: []image.Programs{{Dir: programs, Arch: runtime.GOARCH}}, Compression: gzip.BestSpeed}
	for _, i := range image.All() {
		if err := publish(ctx, client, i, release, filepath.Join(r.dir, "image.tar"), tags); err != nil {
			return err
		}
	}
	return nil
}

func publish(ctx context.Context, client *image.Registry, i image.Image, release image.Release, path string, tags []string) error {
	archive, err := os.Create(path)
	if err != nil {
		return err
	}
	defer os.Remove(path)
	defer archive.Close()
	if err := i.WriteArchive(archive, release); err != nil {
		return err
	}
	if _, err := client.Push(ctx, i, path, release.Version); err != nil {
		return err
	}
	repo, err := client.Repository(i.Program)
	if err != nil {
		return err
	}
	_, err = oras.TagN(ctx, repo, release.Version, tags, oras.DefaultTagNOptions)
	return err
}

// pulled is an image that is ready to run.
type pulled struct {
	ocispec.ImageConfig
	// root holds its files, and is shared by all that run it.
	root string
}

// pull knows of an image only what the registry says.
func (r *Registry) pull(ctx context.Context, reference string) (pulled, error) {
	if !strings.HasPrefix(reference, r.Repository("")) {
		return pulled{}, fmt.Errorf("%s is not in the scenarios' registry", reference)
	}
	repo, err := remote.NewRepository(reference)
	if err != nil {
		return pulled{}, err
	}
	repo.PlainHTTP, repo.Client = true, &auth.Client{}
	var options oras.FetchBytesOptions
	options.TargetPlatform = &ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
	_, data, err := oras.FetchBytes(ctx, repo, reference, options)
	if err != nil {
		return pulled{}, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return pulled{}, err
	}
	if data, err = content.FetchAll(ctx, repo, manifest.Config); err != nil {
		return pulled{}, err
	}
	var config ocispec.Image
	if err := json.Unmarshal(data, &config); err != nil {
		return pulled{}, err
	}
	if len(manifest.Layers) != 1 {
		return pulled{}, fmt.Errorf("%s has %d layers, and only one is simulated", reference, len(manifest.Layers))
	}
	root, err := r.unpack(ctx, repo, manifest.Layers[0])
	return pulled{config.Config, root}, err
}

func (r *Registry) unpack(ctx context.Context, repo *remote.Repository, layer ocispec.Descriptor) (string, error) {
	r.unpacking.Lock()
	defer r.unpacking.Unlock()
	root := filepath.Join(r.dir, layer.Digest.Encoded())
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}
	blob, err := repo.Fetch(ctx, layer)
	if err != nil {
		return "", err
	}
	defer blob.Close()
	draft, err := os.MkdirTemp(r.dir, "unpacking-")
	if err != nil {
		return "", err
	}
	tar := exec.CommandContext(ctx, "tar", "-xzpf", "-", "--no-same-owner", "-C", draft)
	tar.Stdin = blob
	if out, err := tar.CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpack %s: %w: %s", layer.Digest, err, out)
	}
	return root, os.Rename(draft, root)
}

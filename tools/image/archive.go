package image

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// Release is all that an archive depends on, beside the definitions and the Go toolchain.
type Release struct {
	Version string
	// Programs has one folder for each architecture.
	Programs []Programs
	License  []byte
	// Compression is a level of compress/gzip.
	Compression int
}

// Tag returns a version as a tag, which cannot hold a plus sign. Helm does the same.
func Tag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// WriteArchive writes an OCI archive with one tag, whose index lists an image for each architecture.
func (i Image) WriteArchive(w io.Writer, r Release) error {
	var l layout
	var manifests []ocispec.Descriptor
	for _, programs := range r.Programs {
		manifest, err := i.addTo(&l, r, programs)
		if err != nil {
			return fmt.Errorf("make the image %s for %s: %w", i.Program, programs.Arch, err)
		}
		manifests = append(manifests, manifest)
	}
	tagged := l.addJSON(ocispec.MediaTypeImageIndex, indexOf(manifests...))
	// containerd and Docker name an imported image by the second.
	tagged.Annotations = map[string]string{
		ocispec.AnnotationRefName:  Tag(r.Version),
		"io.containerd.image.name": "localhost/" + i.Program + ":" + Tag(r.Version),
	}
	l.addFile(ocispec.ImageIndexFile, l.encode(indexOf(tagged)))
	l.addFile(ocispec.ImageLayoutFile, l.encode(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion}))
	if l.err != nil {
		return l.err
	}
	return writeTar(w, l.files)
}

// addTo adds the image of one architecture, and returns its manifest.
func (i Image) addTo(l *layout, r Release, programs Programs) (ocispec.Descriptor, error) {
	var layer bytes.Buffer
	compressed, err := gzip.NewWriterLevel(&layer, r.Compression)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	plain := digest.SHA256.Digester()
	if err := errors.Join(i.WriteLayer(io.MultiWriter(compressed, plain.Hash()), programs, r.License), compressed.Close()); err != nil {
		return ocispec.Descriptor{}, err
	}
	platform := ocispec.Platform{OS: "linux", Architecture: programs.Arch}
	config := struct {
		ocispec.Image
		Config settings `json:"config"`
	}{
		Image:  ocispec.Image{Created: &Modified, Platform: platform, RootFS: ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{plain.Digest()}}},
		Config: i.settings(r.Version),
	}
	manifest := l.addJSON(ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    l.addJSON(ocispec.MediaTypeImageConfig, config),
		Layers:    []ocispec.Descriptor{l.addBlob(ocispec.MediaTypeImageLayerGzip, layer.Bytes())},
	})
	manifest.Platform = &platform
	return manifest, nil
}

func indexOf(manifests ...ocispec.Descriptor) ocispec.Index {
	return ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: manifests}
}

// layout collects an archive's files. oras-go's own writes its index in no fixed order.
type layout struct {
	files []entry
	err   error
}

func (l *layout) addFile(name string, data []byte) {
	l.files = append(l.files, entry{name: name, mode: 0o644, data: data})
}

func (l *layout) addBlob(mediaType string, data []byte) ocispec.Descriptor {
	blob := content.NewDescriptorFromBytes(mediaType, data)
	l.addFile(path.Join(ocispec.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded()), data)
	return blob
}

func (l *layout) addJSON(mediaType string, value any) ocispec.Descriptor {
	return l.addBlob(mediaType, l.encode(value))
}

func (l *layout) encode(value any) []byte {
	data, err := json.Marshal(value)
	l.err = errors.Join(l.err, err)
	return data
}

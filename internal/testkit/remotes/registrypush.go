package remotes

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// SetReferrersStatus makes the referrers API answer with a status. With 404 it is a registry that lacks the API.
func (r *Registry) SetReferrersStatus(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.referrersStatus = status
}

// CopySignatures lists all that is attached to one manifest of a repository under another too, unchanged.
func (r *Registry) CopySignatures(repository, fromDigest, toDigest string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.referrers[toDigest] = append(r.referrers[toDigest], r.referrers[fromDigest]...)
	for _, suffix := range []string{"", ".sig"} {
		if manifest, ok := r.tags[repository][strings.Replace(fromDigest, ":", "-", 1)+suffix]; ok {
			r.tags[repository][strings.Replace(toDigest, ":", "-", 1)+suffix] = manifest
		}
	}
}

// receiveBlob serves the POST, the PATCH and the PUT of an upload.
func (r *Registry) receiveBlob(w http.ResponseWriter, req *http.Request) {
	data, err := io.ReadAll(req.Body)
	if err != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	location := req.URL.Path
	if req.Method == http.MethodPost {
		location += rand.Text()
	}
	r.uploads[location] = append(r.uploads[location], data...)
	w.Header().Set("Location", location)
	if req.Method != http.MethodPut {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	r.store("", r.uploads[location])
	delete(r.uploads, location)
	w.WriteHeader(http.StatusCreated)
}

func (r *Registry) receiveManifest(w http.ResponseWriter, req *http.Request, repository, reference string) {
	var manifest ocispec.Manifest
	data, err := io.ReadAll(req.Body)
	if err != nil || json.Unmarshal(data, &manifest) != nil {
		http.Error(w, "this is no manifest", http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	descriptor := r.store(req.Header.Get("Content-Type"), data)
	r.manifests[descriptor.Digest.String()] = descriptor
	if r.tags[repository] == nil {
		r.tags[repository] = map[string]ocispec.Descriptor{}
	}
	if !strings.Contains(reference, ":") {
		r.tags[repository][reference] = descriptor
	}
	if manifest.Subject != nil && r.referrersStatus == http.StatusOK {
		subject := manifest.Subject.Digest.String()
		descriptor.ArtifactType, descriptor.Annotations = cmp.Or(manifest.ArtifactType, manifest.Config.MediaType), manifest.Annotations
		r.referrers[subject] = append(r.referrers[subject], descriptor)
		w.Header().Set("Oci-Subject", subject)
	}
	w.Header().Set("Docker-Content-Digest", descriptor.Digest.String())
	w.WriteHeader(http.StatusCreated)
}

func (r *Registry) listReferrers(w http.ResponseWriter, subject string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.referrersStatus != http.StatusOK {
		w.WriteHeader(r.referrersStatus)
		return
	}
	w.Header().Set("Content-Type", ocispec.MediaTypeImageIndex)
	_ = json.NewEncoder(w).Encode(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: append([]ocispec.Descriptor{}, r.referrers[subject]...),
	})
}

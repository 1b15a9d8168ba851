package remotes

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

var registryPath = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags|referrers)/([^/]+)$`)

// Registry is an OCI registry, with enough of pushing for cosign. Like the public ones, it
// takes only bearer tokens, which /token gives for the options' login,
// or for their password as an identity token.
type Registry struct {
	*Server
	token string

	mu    sync.Mutex
	blobs map[string][]byte
	// tags holds each repository's manifests by tag.
	tags map[string]map[string]ocispec.Descriptor
	// manifests holds every manifest by digest, and uploads the blobs that are on their way.
	manifests map[string]ocispec.Descriptor
	uploads   map[string][]byte
	// referrers is by the subject's digest. referrersStatus is what the referrers API answers.
	referrers       map[string][]ocispec.Descriptor
	referrersStatus int
	// limited means that it answers 429, with retryAfter unless that is empty.
	limited    bool
	retryAfter string
}

// StartRegistry starts a registry with no charts or images.
func StartRegistry(options Options) *Registry {
	r := &Registry{
		Server: &Server{options: options}, token: rand.Text(), blobs: map[string][]byte{}, tags: map[string]map[string]ocispec.Descriptor{},
		manifests: map[string]ocispec.Descriptor{}, uploads: map[string][]byte{}, referrers: map[string][]ocispec.Descriptor{}, referrersStatus: http.StatusOK,
	}
	mux := http.NewServeMux()
	mux.Handle("/token", r.requireLogin(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"token": r.token})
	})))
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, req *http.Request) {
		if req.PostFormValue("refresh_token") != r.Credential().Password {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": r.token})
	})
	mux.HandleFunc("/v2/", r.serve)
	r.start(mux)
	return r
}

// Credential returns all that a client needs for the whole registry, whose URL begins with oci://.
func (r *Registry) Credential() credential.Credential {
	c := r.Server.Credential()
	c.Name, c.URL, c.PlainHTTP = "registry", "oci://"+r.http.Listener.Addr().String(), r.CABundle == ""
	return c
}

// Push publishes a chart, made as by PackChart, in a repository such as
// "charts/web". It returns that repository's oci:// URL.
func (r *Registry) Push(repository, version string, files Files) string {
	url, name := r.Credential().URL+"/"+repository, path.Base(repository)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tags[repository] == nil {
		r.tags[repository] = map[string]ocispec.Descriptor{}
	}
	config := must(json.Marshal(map[string]string{"apiVersion": "v2", "name": name, "version": version}))
	r.tags[repository][strings.ReplaceAll(version, "+", "_")] = r.store(ocispec.MediaTypeImageManifest, must(json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		Config:    r.store("application/vnd.cncf.helm.config.v1+json", config),
		Layers:    []ocispec.Descriptor{r.store("application/vnd.cncf.helm.chart.content.v1.tar+gzip", PackChart(name, version, files))},
	})))
	return url
}

// Repository returns the full name of a repository such as "acme/web", as a container names it.
func (r *Registry) Repository(repository string) string {
	return r.http.Listener.Addr().String() + "/" + repository
}

// PushImage gives a tag a new image, and returns repository:tag@digest.
func (r *Registry) PushImage(repository, tag string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tags[repository] == nil {
		r.tags[repository] = map[string]ocispec.Descriptor{}
	}
	manifest := r.store(ocispec.MediaTypeImageManifest, must(json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		Config:    r.store(ocispec.MediaTypeImageConfig, must(json.Marshal(ocispec.Image{Author: rand.Text()}))),
	})))
	r.tags[repository][tag] = manifest
	return fmt.Sprintf("%s:%s@%s", r.Repository(repository), tag, manifest.Digest)
}

// SetLimited begins or ends a time in which the registry answers 429, with retryAfter as that header unless it is empty.
func (r *Registry) SetLimited(limited bool, retryAfter string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limited, r.retryAfter = limited, retryAfter
}

// Digest returns the digest of a tag's manifest.
func (r *Registry) Digest(repository, tag string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tags[repository][tag].Digest.String()
}

func (r *Registry) store(mediaType string, data []byte) ocispec.Descriptor {
	descriptor := content.NewDescriptorFromBytes(mediaType, data)
	r.blobs[descriptor.Digest.String()] = data
	return descriptor
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	if req.Header.Get("Authorization") != "Bearer "+r.token {
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="remotes"`, r.URL))
		http.Error(w, "a token is needed", http.StatusUnauthorized)
		return
	}
	m := registryPath.FindStringSubmatch(req.URL.Path)
	switch {
	case strings.Contains(req.URL.Path, "/blobs/uploads/"):
		r.receiveBlob(w, req)
		return
	case m == nil:
		return // The version check at /v2/.
	case req.Method == http.MethodPut:
		r.receiveManifest(w, req, m[1], m[3])
		return
	}
	r.mu.Lock()
	tags, key := maps.Clone(r.tags[m[1]]), m[3]
	if descriptor, ok := tags[key]; ok {
		key = descriptor.Digest.String()
	}
	data, found := r.blobs[key]
	mediaType := cmp.Or(r.manifests[key].MediaType, ocispec.MediaTypeImageManifest)
	limited, retryAfter := r.limited, r.retryAfter
	r.mu.Unlock()
	switch {
	case limited:
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		http.Error(w, "too many requests", http.StatusTooManyRequests)
	case m[2] == "referrers":
		r.listReferrers(w, key)
	case tags != nil && m[2] == "tags":
		listTags(w, req, m[1], slices.Sorted(maps.Keys(tags)))
	case tags != nil && found:
		if m[2] == "manifests" {
			w.Header().Set("Content-Type", mediaType)
		}
		w.Header().Set("Docker-Content-Digest", key)
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(data))
	default:
		http.NotFound(w, req)
	}
}

// listTags answers in pages, as the public registries do, but in short ones.
func listTags(w http.ResponseWriter, req *http.Request, repository string, tags []string) {
	const pageSize = 2
	tags = slices.DeleteFunc(tags, func(tag string) bool { return tag <= req.URL.Query().Get("last") })
	if len(tags) > pageSize {
		tags = tags[:pageSize]
		w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s>; rel="next"`, req.URL.Path, tags[pageSize-1]))
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"name": repository, "tags": tags})
}

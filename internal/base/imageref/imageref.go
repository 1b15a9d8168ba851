// Package imageref reads the names of container images, and finds images by as much of a name as a person gives.
package imageref

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// Ref is an image's name, or a part of one. What is empty matches anything.
type Ref struct{ repository, tag, digest string }

var valid = regexp.MustCompile(`^[\w][\w.:/-]*(@\w+:[0-9a-f]+)?$`)

// Parse reads REPOSITORY[:TAG][@DIGEST], or a digest alone.
func Parse(text string) (Ref, error) {
	if !valid.MatchString(text) || strings.Contains(text, "//") || strings.HasSuffix(text, ":") || strings.HasSuffix(text, "/") {
		return Ref{}, fmt.Errorf("%q is not an image: write it like nginx, ghcr.io/acme/web:1.4 or sha256:9f86d0", text)
	}
	if strings.HasPrefix(text, "sha256:") {
		return Ref{digest: text}, nil
	}
	return split(text), nil
}

func split(image string) (r Ref) {
	r.repository, r.tag, r.digest = Split(image)
	return r
}

// Split parts a name such as host:5000/web:1.2@sha256:…. It checks nothing.
func Split(image string) (repository, tag, digest string) {
	repository, digest, _ = strings.Cut(image, "@")
	// A colon before the last slash is a registry's port.
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return repository[:colon], repository[colon+1:], digest
	}
	return repository, "", digest
}

// Repository returns an image's repository as a container runtime spells it out: nginx:1 is in docker.io/library/nginx.
func Repository(image string) string {
	repository, _, _ := Split(image)
	return FullRepository(repository)
}

// FullRepository is Repository for a name that should have no tag or digest. It drops nothing.
func FullRepository(repository string) string {
	host, path := "docker.io", repository
	if hasRegistry(repository) {
		host, path, _ = strings.Cut(repository, "/")
	}
	if host = strings.ToLower(host); host == "index.docker.io" {
		host = "docker.io"
	}
	if host == "docker.io" && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return host + "/" + path
}

// Matches reports whether an image is one that r names. A repository with no registry matches in any,
// and a digest may be cut short. Where both have a digest it decides, since a runtime ignores the tag then.
func (r Ref) Matches(image string) bool {
	other := split(image)
	switch {
	case r.repository != "" && !sameRepository(r.repository, other.repository):
		return false
	case r.digest != "" && other.digest != "":
		return strings.HasPrefix(other.digest, r.digest)
	case r.tag == "":
		return r.digest == ""
	case other.digest != "":
		return r.tag == other.tag
	default:
		return r.tag == cmp.Or(other.tag, "latest")
	}
}

func sameRepository(wanted, repository string) bool {
	if hasRegistry(wanted) {
		return FullRepository(wanted) == FullRepository(repository)
	}
	return strings.HasSuffix(FullRepository(repository), "/"+wanted)
}

func hasRegistry(repository string) bool {
	first, _, more := strings.Cut(repository, "/")
	return more && (strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first))
}

// Package imageref finds container images by as much of their name as a person gives.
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

func split(image string) Ref {
	var r Ref
	r.repository, r.digest, _ = strings.Cut(image, "@")
	// A colon before the last slash is a registry's port.
	if i := strings.LastIndex(r.repository, ":"); i > strings.LastIndex(r.repository, "/") {
		r.repository, r.tag = r.repository[:i], r.repository[i+1:]
	}
	return r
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
		return whole(wanted) == whole(repository)
	}
	return strings.HasSuffix(whole(repository), "/"+wanted)
}

func hasRegistry(repository string) bool {
	first, _, more := strings.Cut(repository, "/")
	return more && (strings.ContainsAny(first, ".:") || first == "localhost")
}

// whole spells out what a runtime assumes: nginx is docker.io/library/nginx.
func whole(repository string) string {
	if hasRegistry(repository) {
		registry, path, _ := strings.Cut(repository, "/")
		if registry != "docker.io" && registry != "index.docker.io" {
			return repository
		}
		repository = path
	}
	if !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	return "docker.io/" + repository
}

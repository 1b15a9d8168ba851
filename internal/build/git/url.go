package git

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// ValidateURL accepts https, http, ssh and git URLs, and user@host:path. It
// refuses whatever names a local path, and URLs that hold a password.
func ValidateURL(url string) error {
	_, err := parseURL(url)
	return outbound.About("repository "+credential.Redact(url), err)
}

func parseURL(raw string) (*url.URL, error) {
	const fix = "write https://host/path, ssh://git@host/path or git@host:path"
	u, err := credential.ParseURL(raw)
	if err != nil || !slices.Contains([]string{"https", "http", "ssh", "git"}, u.Scheme) || u.Host == "file" {
		return nil, permanent("this is not the URL of a Git remote", fix)
	}
	if _, hasPassword := u.User.Password(); hasPassword {
		return nil, permanent("the URL holds a password", "leave it out, and put it in a credential")
	}
	if strings.ContainsAny(raw, "?#") || strings.ContainsFunc(raw+u.Path, unicode.IsControl) || strings.HasPrefix(u.Path, "-") {
		return nil, permanent("the URL holds a query, a fragment or a character that is not allowed", fix)
	}
	return u, nil
}

// submoduleURL resolves a URL from .gitmodules. A relative one takes the parent's URL as a folder.
func submoduleURL(parent, ref string) (string, error) {
	if !strings.HasPrefix(ref, "./") && !strings.HasPrefix(ref, "../") {
		return ref, nil
	}
	u, err := parseURL(parent)
	if err != nil {
		return "", err
	}
	joined := path.Join(strings.TrimPrefix(u.Path, "/"), ref)
	if joined == ".." || strings.HasPrefix(joined, "../") {
		return "", permanent("its relative URL leads above the host", "correct it in .gitmodules")
	}
	if strings.HasPrefix(u.Path, "/") {
		joined = "/" + joined
	}
	if !strings.Contains(parent, "://") {
		return strings.TrimSuffix(parent, u.Path) + joined, nil
	}
	u.Path, u.RawPath = joined, ""
	return u.String(), nil
}

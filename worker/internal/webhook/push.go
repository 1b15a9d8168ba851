package webhook

import (
	"net/url"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// Push says which refs of a repository were made, moved or deleted.
type Push struct {
	// URLs all name the one repository.
	URLs []string
	// Refs are full names, such as refs/heads/main.
	Refs []string

	// slug is "/project/repository", where a Bitbucket Server sends no URL.
	slug string
}

// Matches reports whether the push concerns a source. URLs are compared by
// host and path, whatever their case, scheme, user, port or ".git". ref is a
// branch, a tag or a full name; empty matches any branch, and a commit nothing.
func (p Push) Matches(repoURL, ref string) bool {
	repo := identify(repoURL)
	sameRepo := slices.ContainsFunc(p.URLs, func(u string) bool { return identify(u) == repo }) ||
		(p.slug != "" && strings.HasSuffix(repo, p.slug))
	return repo != "" && sameRepo && slices.ContainsFunc(p.Refs, func(pushed string) bool {
		if ref == "" || ref == "HEAD" {
			return strings.HasPrefix(pushed, branchPrefix)
		}
		return pushed == ref || pushed == branchPrefix+ref || pushed == tagPrefix+ref
	})
}

const azureHost = "dev.azure.com"

// identify returns one text for all the URLs of a repository, or "" for what is not a URL.
func identify(raw string) string {
	u, err := credential.ParseURL(strings.ToLower(raw))
	if err != nil {
		return ""
	}
	// user@host:path is not unescaped by parsing.
	if unescaped, err := url.PathUnescape(u.Path); err == nil {
		u.Path = unescaped
	}
	host := credential.WebHostname(u)
	parts := strings.Split(strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"), "/")
	if organization, ok := strings.CutSuffix(host, ".visualstudio.com"); ok {
		host, parts = azureHost, slices.Insert(parts, 0, organization)
	}
	if host == azureHost {
		parts = azurePath(parts)
	}
	return host + "/" + strings.Join(parts, "/")
}

// azurePath reduces Azure DevOps's many paths to organization, project and repository.
func azurePath(parts []string) []string {
	if parts[0] == "v3" {
		return parts[1:]
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "_git" || part == "defaultcollection" })
	if len(parts) == 2 {
		// The project is left out when the repository has its name.
		return append(parts, parts[1])
	}
	return parts
}

package credential

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	scpLike      = regexp.MustCompile(`^(?:([^@/:\s]+)@)?(\[[0-9a-fA-F:.]+\]|[\w][\w.-]+):([^@\\]*)$`)
	defaultPorts = map[string]string{"http": "80", "https": "443", "oci": "443", "ssh": "22", "git": "9418"}

	errNotURL = errors.New("it is not a URL with a scheme and a host")
)

// ParseURL parses an absolute URL, or Git's user@host:path, which it returns
// as an ssh URL whose path is as written. Its error never quotes raw.
func ParseURL(raw string) (*url.URL, error) {
	if m := scpLike.FindStringSubmatch(raw); m != nil && !strings.Contains(raw, "://") && !strings.HasPrefix(m[3], ":") {
		u := &url.URL{Scheme: "ssh", Host: m[2], Path: m[3]}
		if m[1] != "" {
			u.User = url.User(m[1])
		}
		return u, nil
	}
	u, err := url.Parse(raw)
	if err != nil || u.Scheme == "" || u.Hostname() == "" {
		return nil, errNotURL
	}
	return u, nil
}

// Redact returns a URL that is safe to show: with no query, and nothing
// before the host but an SSH user's name. raw need not be valid.
func Redact(raw string) string {
	if u, err := ParseURL(raw); err == nil && u.Scheme == "ssh" && !strings.ContainsAny(raw, "?#") && strings.Count(raw, "@") == 1 {
		if _, hasPassword := u.User.Password(); u.User != nil && !hasPassword {
			return raw
		}
	}
	scheme, rest := "", raw
	if i := strings.Index(raw, "://"); i >= 0 && !strings.ContainsAny(raw[:i], "@?") {
		scheme, rest = raw[:i+3], raw[i+3:]
	}
	// An unescaped password may hold any character, and a query may hold "@".
	at, query := strings.LastIndex(rest, "@"), strings.IndexAny(rest, "?#")
	switch {
	case query >= 0 && query < at:
		return scheme + "…"
	case query >= 0:
		rest = rest[:query]
	}
	if at >= 0 && strings.HasPrefix(rest[at:], "@sha256:") {
		at = strings.LastIndex(rest[:at], "@")
	}
	return scheme + rest[at+1:]
}

// Serves reports whether url is under the credential's prefix.
func (c Credential) Serves(url string) bool {
	_, ok := covers(c.URL, url)
	return ok
}

// covers reports whether target is under prefix, and how many segments prefix has.
func covers(prefix, target string) (int, bool) {
	want, wantOK := locate(prefix)
	got, gotOK := locate(target)
	if !wantOK || !gotOK || len(got) < len(want) {
		return 0, false
	}
	last := len(want) - 1
	// A repository is the same with and without ".git".
	return last, slices.Equal(want[:last], got[:last]) &&
		strings.TrimSuffix(want[last], ".git") == strings.TrimSuffix(got[last], ".git")
}

// locate returns a URL's origin, then its path's segments. It refuses a path
// that a server might resolve to somewhere above where it seems to be.
func locate(raw string) ([]string, bool) {
	u, err := ParseURL(raw)
	if err != nil {
		return nil, false
	}
	for _, piece := range strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		if piece == ".." {
			return nil, false
		}
	}
	parts := []string{u.Scheme + "://" + HostPort(u)}
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		if segment, err = url.PathUnescape(segment); err != nil {
			return nil, false
		}
		if segment != "" {
			parts = append(parts, segment)
		}
	}
	return parts, true
}

// HostPort returns a URL's host in lower case, with its port or the scheme's.
func HostPort(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":")
	if u.Port() == "" {
		return host + ":" + defaultPorts[u.Scheme]
	}
	return host
}

// sshHosts are the other names under which Git hosts offer SSH.
var sshHosts = map[string]string{
	"ssh.github.com":          "github.com",
	"altssh.gitlab.com":       "gitlab.com",
	"altssh.bitbucket.org":    "bitbucket.org",
	"ssh.dev.azure.com":       "dev.azure.com",
	"vs-ssh.visualstudio.com": "dev.azure.com",
}

// WebHostname returns, in lower case, the name under which a repository's host serves HTTPS.
func WebHostname(repo *url.URL) string {
	name := strings.ToLower(repo.Hostname())
	return cmp.Or(sshHosts[name], name)
}

package charts

import (
	"context"
	"encoding/base64"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// shorthand is host/owner/repo, and then a folder.
var shorthand = regexp.MustCompile(`^((?:github\.com|gitlab\.com|bitbucket\.org)/[^/]+/[^/]+)(.*)$`)

// gitChart is a parsed chart URL of the form [git::]URL[//folder][?ref=…&sshkey=…].
type gitChart struct {
	url, dir, ref string
	// These are the secrets that the URL held.
	username, password, sshKey string
}

func parseGitChart(address string) (gitChart, error) {
	address, rawQuery, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "git::"), "ssh::"), "?")
	// Base64 is often pasted in with its "+" unescaped.
	query, err := url.ParseQuery(strings.ReplaceAll(rawQuery, "+", "%2B"))
	if err != nil {
		return gitChart{}, permanent("the URL's query is not valid", "")
	}
	for key := range query {
		if !slices.Contains([]string{"ref", "depth", "sshkey"}, key) {
			return gitChart{}, permanent("the URL's query has an unknown parameter", "use only ref, depth and sshkey")
		}
	}
	sshKey, err := base64.StdEncoding.DecodeString(query.Get("sshkey"))
	if err != nil {
		return gitChart{}, permanent("the URL's sshkey is not base64", "put the key in a credential")
	}
	g := gitChart{ref: query.Get("ref"), sshKey: string(sshKey)}
	g.url, g.dir = cutFolder(address)
	if g.dir = path.Clean("./" + g.dir); !fs.ValidPath(g.dir) {
		return gitChart{}, permanent("the folder after // is outside the repository", "")
	}
	if u, err := url.Parse(g.url); err == nil && isHTTP(g.url) && u.User != nil {
		g.username = u.User.Username()
		g.password, _ = u.User.Password()
		u.User = nil
		g.url = u.String()
	}
	return g, git.ValidateURL(g.url)
}

func cutFolder(address string) (repo, dir string) {
	start := 0
	if i := strings.Index(address, "://"); i >= 0 {
		start = i + len("://")
	}
	repo, dir, explicit := strings.Cut(address[start:], "//")
	repo = address[:start] + repo
	m := shorthand.FindStringSubmatch(repo)
	if m == nil {
		return repo, dir
	}
	// Only GitLab has groups within groups, which "//" then sets apart from the folder.
	if !explicit || !strings.HasPrefix(repo, "gitlab.com/") {
		repo, dir = m[1], m[2]+"/"+dir
	}
	return "https://" + strings.TrimSuffix(repo, ".git") + ".git", dir
}

// credentials adds the URL's own secrets, for that repository alone.
func (g gitChart) credentials(others credential.Lookup) credential.Lookup {
	return func(ctx context.Context, url string) (credential.Credential, bool) {
		c := others.For(ctx, url)
		if !(credential.Credential{URL: g.url}).Serves(url) {
			return c, true
		}
		if g.sshKey != "" {
			c.SSHKey, c.SSHAgent = g.sshKey, ""
		}
		if g.password != "" || (g.username != "" && c.Password+c.Token == "") {
			c.Username, c.Password, c.Token = g.username, g.password, ""
		}
		return c, true
	}
}

func (r *Resolver) fromGit(ctx context.Context, address string) (Chart, error) {
	g, err := parseGitChart(address)
	if err != nil {
		return Chart{}, err
	}
	checkout, err := r.git.Fetch(ctx, git.Request{
		Workspace: r.workspace, URL: g.url, Ref: g.ref, Credentials: g.credentials(r.creds), Admit: r.Admit, Verify: r.Verifier.Commits(signature.GitChart),
	})
	if err != nil {
		return Chart{}, err
	}
	defer func() { _ = checkout.Close() }()
	g.dir, _ = findChart(checkout.FS, g.dir) // readChart says if there is none
	chart, err := readChart(checkout.FS, g.dir)
	if err != nil {
		return Chart{}, err
	}
	// A file:// dependency is in this checkout, which no caller can reach later.
	meta, err := readMetadata(chart.Files)
	if err == nil && slices.ContainsFunc(meta.Dependencies, dependency.isLocal) {
		chart.Files, err = r.Complete(ctx, chart.Files, func(relDir string) (tree.Tree, error) {
			return readFiles(checkout.FS, path.Join(g.dir, relDir))
		})
	}
	return chart, err
}

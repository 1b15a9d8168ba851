package notify

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// maxGitLabLink is the longest target_url with which GitLab takes a status.
const maxGitLabLink = 255

// CommitStatus marks the rollout's commit, on the server that hosts its repository.
type CommitStatus struct {
	// Credential holds a token, as such or as its password, or a GitHub App. Its
	// URL must cover the repository's HTTP(S) URL, even if the source uses SSH.
	Credential string `json:"credential"`
	// Name tells this status from the commit's others. Empty means slipway/WORKSPACE/SOURCE.
	Name string `json:"name,omitempty"`
}

// status is GitHub's and GitLab's alike.
type status struct {
	State       string `json:"state"`
	Context     string `json:"context"`
	Description string `json:"description"`
	TargetURL   string `json:"target_url,omitempty"`
}

func (s *CommitStatus) status(e Event, state string) status {
	// GitHub takes 140 characters, none of them beyond the Basic Multilingual Plane.
	description := strings.Map(func(r rune) rune {
		if r > 0xFFFF {
			return -1
		}
		return r
	}, e.sentence(fmt.Sprint("Rollout ", e.Rollout)))
	return status{state, cmp.Or(s.Name, "slipway/"+e.Workspace+"/"+e.Source), cut(description, 140), e.Link}
}

// locate returns the repository's page, whose path has no slash or ".git" at its ends.
func locate(e Event, c credential.Credential) (*url.URL, error) {
	elsewhere := invalid("", fmt.Sprintf("%s is not for the HTTP(S) URL of %s", c, e.Repo), "give it a URL such as https://github.com/team")
	repo, repoErr := credential.ParseURL(e.Repo)
	server, serverErr := credential.ParseURL(c.URL)
	if repoErr != nil || serverErr != nil || !strings.HasPrefix(server.Scheme, "http") {
		return nil, elsewhere
	}
	page := &url.URL{Scheme: repo.Scheme, Host: repo.Host, Path: strings.TrimSuffix(strings.Trim(repo.Path, "/"), ".git")}
	if !strings.HasPrefix(repo.Scheme, "http") && credential.WebHostname(repo) == credential.WebHostname(server) {
		page.Scheme, page.Host = server.Scheme, server.Host
	}
	if !c.Serves(page.String()) {
		return nil, elsewhere
	}
	return page, nil
}

func (s *CommitStatus) sendToGitHub(ctx context.Context, e Event, c credential.Credential) error {
	page, err := locate(e, c)
	if err != nil {
		return err
	}
	token := cmp.Or(c.Token, c.Password)
	if c.GitHubApp != (credential.GitHubApp{}) {
		if token, err = new(outbound.AppTokens).Get(ctx, page, c); err != nil {
			return err
		}
	}
	if token == "" {
		return lacks(c, "token")
	}
	owner, name, _ := strings.Cut(page.Path, "/")
	address := fmt.Sprintf("%s/repos/%s/%s/statuses/%s", outbound.GitHubAPI(page), url.PathEscape(owner), url.PathEscape(name), url.PathEscape(e.Commit))
	req, _, err := newPost(ctx, address, s.status(e, kinds[e.Kind].gitHub))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Accept", "application/vnd.github+json")
	return deliver(req, c, nil)
}

func (s *CommitStatus) sendToGitLab(ctx context.Context, e Event, c credential.Credential) error {
	page, err := locate(e, c)
	if err != nil {
		return err
	}
	token := cmp.Or(c.Token, c.Password)
	if token == "" {
		return lacks(c, "token")
	}
	if len(e.Link) > maxGitLabLink {
		e.Link = ""
	}
	address := fmt.Sprintf("%s://%s/api/v4/projects/%s/statuses/%s", page.Scheme, page.Host, url.PathEscape(page.Path), url.PathEscape(e.Commit))
	req, _, err := newPost(ctx, address, s.status(e, kinds[e.Kind].gitLab))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := outbound.Client(c, nil).Do(req)
	if err != nil {
		return outbound.Explain(err)
	}
	defer func() { _ = resp.Body.Close() }()
	// GitLab refuses to set the state that a commit has already.
	if body, _ := outbound.ReadBody(resp, maxAnswer); resp.StatusCode == http.StatusBadRequest && bytes.Contains(body, []byte("Cannot transition status")) {
		return nil
	}
	return outbound.Status(resp)
}

package gitea

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5"
	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// Repo is a private repository, and a checkout of it.
type Repo struct {
	// URL is the one to clone.
	URL string

	server    *Server
	name, dir string
	checkout  *git.Repository
}

// NewRepo makes an empty repository whose branch is main.
func (s *Server) NewRepo(ctx context.Context, name string) (r *Repo, err error) {
	if err := s.post(ctx, "/user/repos", map[string]any{"name": name, "private": true, "default_branch": "main"}); err != nil {
		return nil, err
	}
	r = &Repo{URL: fmt.Sprintf("%s/%s/%s.git", s.URL, User, name), server: s, name: name, dir: filepath.Join(s.dir, "checkouts", name)}
	if r.checkout, err = git.PlainInitWithOptions(r.dir, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}}); err != nil {
		return nil, err
	}
	_, err = r.checkout.CreateRemote(&gitconfig.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{r.URL}})
	return r, err
}

// AddWebhook has Gitea report each push to url, signed with the secret.
func (r *Repo) AddWebhook(ctx context.Context, url, secret string) error {
	return r.server.post(ctx, fmt.Sprintf("/repos/%s/%s/hooks", User, r.name), map[string]any{
		"type": "gitea", "active": true, "events": []string{"push"},
		"config": map[string]string{"url": url, "secret": secret, "content_type": "json"},
	})
}

// Push commits the files, which replace those of the same paths, and pushes over HTTP. It returns the commit's hash.
func (r *Repo) Push(ctx context.Context, message string, files map[string]string) (string, error) {
	for name, text := range files {
		file := filepath.Join(r.dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
			return "", err
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	tree, err := r.checkout.Worktree()
	if err != nil {
		return "", err
	}
	if err := tree.AddWithOptions(&git.AddOptions{All: true}); err != nil {
		return "", err
	}
	commit, err := tree.Commit(message, &git.CommitOptions{Author: &object.Signature{Name: User, Email: User + "@example.com", When: time.Now()}})
	if err != nil {
		return "", err
	}
	return commit.String(), r.checkout.PushContext(ctx, &git.PushOptions{Auth: &githttp.BasicAuth{Username: User, Password: Password}})
}

// Head asks Gitea for the commit of main.
func (r *Repo) Head(ctx context.Context) (string, error) {
	origin, err := r.checkout.Remote(git.DefaultRemoteName)
	if err != nil {
		return "", err
	}
	refs, err := origin.ListContext(ctx, &git.ListOptions{Auth: &githttp.BasicAuth{Username: User, Password: Password}})
	for _, ref := range refs {
		if ref.Name() == plumbing.Main {
			return ref.Hash().String(), nil
		}
	}
	return "", err
}

func (s *Server) post(ctx context.Context, path string, body any) error {
	return s.call(ctx, http.MethodPost, path, body, nil)
}

// call decodes the answer into out, unless that is nil.
func (s *Server) call(ctx context.Context, method, path string, body, out any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL+"/api/v1"+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.SetBasicAuth(User, Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		answer, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(out)
}

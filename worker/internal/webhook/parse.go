package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// ErrNotPush is for a ping, or any other event that moves no ref. It deserves a 2xx.
var ErrNotPush = errors.New("the event is not a push")

// Parse reads a delivery, which the caller must Verify.
func Parse(header http.Header, body []byte) (Push, error) {
	if !json.Valid(body) && strings.HasPrefix(header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		form, _ := url.ParseQuery(string(body))
		body = []byte(form.Get("payload"))
	}
	provider, event := detect(header)
	var p payload
	switch key := header.Get("X-Event-Key"); {
	case provider == "":
		return Push{}, errors.New("the headers are not those of GitHub, GitLab, Bitbucket, Gitea, Gogs or Azure DevOps")
	case (provider == GitHub || provider == Gitea) && event == "push":
		p = &gitHubPush{}
	case provider == GitLab && slices.Contains([]string{"Push Hook", "Tag Push Hook", "System Hook"}, event):
		p = &gitLabPush{}
	case provider == BitbucketCloud && key == "repo:push":
		p = &bitbucketCloudPush{}
	case provider == BitbucketServer && key == "repo:refs_changed":
		p = &bitbucketServerPush{}
	case provider == AzureDevOps:
		p = &azurePush{}
	default:
		return Push{}, ErrNotPush
	}
	if json.Unmarshal(body, p) != nil {
		return Push{}, fmt.Errorf("the body is not the JSON of a %s push", provider)
	}
	push := p.push()
	push.URLs, push.Refs = tidy(push.URLs), tidy(push.Refs)
	switch {
	case len(push.Refs) == 0:
		return Push{}, ErrNotPush
	case len(push.URLs) == 0 && push.slug == "":
		return Push{}, fmt.Errorf("the %s push names no repository", provider)
	}
	return push, nil
}

func tidy(texts []string) []string {
	slices.Sort(texts)
	return slices.DeleteFunc(slices.Compact(texts), func(text string) bool { return text == "" })
}

type payload interface{ push() Push }

// gitHubPush is Gitea's too.
type gitHubPush struct {
	Ref        string
	Repository struct {
		CloneURL string `json:"clone_url"`
		SSHURL   string `json:"ssh_url"`
	}
}

func (p *gitHubPush) push() Push {
	return Push{URLs: []string{p.Repository.CloneURL, p.Repository.SSHURL}, Refs: []string{p.Ref}}
}

type gitLabPush struct {
	Ref     string
	Project struct {
		HTTPURL string `json:"git_http_url"`
		SSHURL  string `json:"git_ssh_url"`
	}
}

func (p *gitLabPush) push() Push {
	return Push{URLs: []string{p.Project.HTTPURL, p.Project.SSHURL}, Refs: []string{p.Ref}}
}

type bitbucketCloudPush struct {
	Repository struct {
		FullName string `json:"full_name"`
		Links    struct{ HTML struct{ Href string } }
	}
	Push struct {
		Changes []struct{ Old, New struct{ Type, Name string } }
	}
}

func (p *bitbucketCloudPush) push() (push Push) {
	push.URLs = []string{p.Repository.Links.HTML.Href}
	if p.Repository.FullName != "" {
		push.URLs = append(push.URLs, "https://bitbucket.org/"+p.Repository.FullName)
	}
	for _, change := range p.Push.Changes {
		// A deleted ref has only Old.
		for _, ref := range []struct{ Type, Name string }{change.Old, change.New} {
			switch ref.Type {
			case "branch":
				push.Refs = append(push.Refs, branchPrefix+ref.Name)
			case "tag", "annotated_tag":
				push.Refs = append(push.Refs, tagPrefix+ref.Name)
			}
		}
	}
	return push
}

type bitbucketServerPush struct {
	Repository struct {
		Slug    string
		Project struct{ Key string }
		Links   struct{ Clone []struct{ Href string } }
	}
	Changes []struct{ Ref struct{ ID string } }
}

func (p *bitbucketServerPush) push() (push Push) {
	for _, link := range p.Repository.Links.Clone {
		push.URLs = append(push.URLs, link.Href)
	}
	if len(push.URLs) == 0 && p.Repository.Slug != "" {
		push.slug = strings.ToLower("/" + p.Repository.Project.Key + "/" + p.Repository.Slug)
	}
	for _, change := range p.Changes {
		push.Refs = append(push.Refs, change.Ref.ID)
	}
	return push
}

type azurePush struct {
	EventType string
	Resource  struct {
		RefUpdates []struct{ Name string }
		Repository struct{ RemoteURL string }
	}
}

func (p *azurePush) push() (push Push) {
	if p.EventType != "git.push" {
		return push
	}
	push.URLs = []string{p.Resource.Repository.RemoteURL}
	for _, update := range p.Resource.RefUpdates {
		push.Refs = append(push.Refs, update.Name)
	}
	return push
}

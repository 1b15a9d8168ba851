package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const gitHubBody = `{"ref": "refs/heads/main", "repository": {"clone_url": "https://example.com/Team/shop.git", "ssh_url": "git@ssh.example.com:Team/shop.git"}}`

func headers(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Set(pairs[i], pairs[i+1])
	}
	return h
}

func sign(body, secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

var deliveries = []struct {
	name     string
	provider Provider
	body     string
	header   func(body, secret string) http.Header
	own      credential.Webhook
	// coversBody is false where the secret is sent as it is.
	coversBody bool
	urls       []string
}{
	{
		name: "GitHub", provider: GitHub, body: gitHubBody, own: credential.Webhook{GitHub: "s"}, coversBody: true,
		header: func(b, s string) http.Header {
			return headers("X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256="+sign(b, s))
		},
		urls: []string{"https://example.com/team/shop", "http://me@EXAMPLE.com:8080/team/shop.git/", "ssh://git@ssh.example.com:22/team/shop", "git@example.com:team/shop.git"},
	},
	{
		name: "GitHub form", provider: GitHub, body: "payload=" + url.QueryEscape(gitHubBody), own: credential.Webhook{GitHub: "s"}, coversBody: true,
		header: func(b, s string) http.Header {
			return headers("X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256="+sign(b, s), "Content-Type", "application/x-www-form-urlencoded")
		},
		urls: []string{"https://example.com/team/shop"},
	},
	{
		name: "Gitea", provider: Gitea, body: gitHubBody, own: credential.Webhook{Gogs: "s"}, coversBody: true,
		header: func(b, s string) http.Header {
			return headers("X-GitHub-Event", "push", "X-Gitea-Event", "push", "X-Gitea-Signature", sign(b, s))
		},
		urls: []string{"https://example.com/team/shop"},
	},
	{
		name: "Gogs", provider: Gitea, body: gitHubBody, own: credential.Webhook{Gogs: "s"}, coversBody: true,
		header: func(b, s string) http.Header { return headers("X-Gogs-Event", "push", "X-Gogs-Signature", sign(b, s)) },
		urls:   []string{"https://example.com/team/shop"},
	},
	{
		name: "GitLab", provider: GitLab, own: credential.Webhook{GitLab: "s"},
		body:   `{"ref": "refs/heads/main", "project": {"git_http_url": "https://gitlab.com/a/b/shop.git", "git_ssh_url": "git@gitlab.com:a/b/shop.git"}}`,
		header: func(_, s string) http.Header { return headers("X-Gitlab-Event", "Push Hook", "X-Gitlab-Token", s) },
		urls:   []string{"https://gitlab.com/a/b/shop", "ssh://git@altssh.gitlab.com:443/a/b/shop.git"},
	},
	{
		name: "Bitbucket Cloud", provider: BitbucketCloud, own: credential.Webhook{Bitbucket: "s"}, coversBody: true,
		body: `{"repository": {"full_name": "team/shop"}, "push": {"changes": [{"old": null, "new": {"type": "tag", "name": "v1"}}, {"old": {"type": "branch", "name": "main"}, "new": null}]}}`,
		header: func(b, s string) http.Header {
			return headers("X-Hook-UUID", "{}", "X-Event-Key", "repo:push", "X-Hub-Signature", "sha256="+sign(b, s))
		},
		urls: []string{"https://me@bitbucket.org/team/shop.git", "git@bitbucket.org:team/shop.git"},
	},
	{
		name: "Bitbucket Server", provider: BitbucketServer, own: credential.Webhook{BitbucketServer: "s"}, coversBody: true,
		body: `{"repository": {"links": {"clone": [{"href": "ssh://git@bb.example.com:7999/team/shop.git"}, {"href": "https://bb.example.com/scm/team/shop.git"}]}},
			"changes": [{"ref": {"id": "refs/heads/main"}}]}`,
		header: bitbucketServerHeader,
		urls:   []string{"https://bb.example.com/scm/TEAM/shop.git", "ssh://git@bb.example.com:7999/team/shop.git"},
	},
	{
		name: "Bitbucket Server without links", provider: BitbucketServer, own: credential.Webhook{BitbucketServer: "s"}, coversBody: true,
		body:   `{"repository": {"slug": "shop", "project": {"key": "TEAM"}}, "changes": [{"ref": {"id": "refs/heads/main"}}]}`,
		header: bitbucketServerHeader,
		urls:   []string{"https://bb.example.com/scm/team/shop.git"},
	},
	{
		name: "Azure DevOps", provider: AzureDevOps, own: credential.Webhook{AzureUsername: "u", AzurePassword: "s"},
		body: `{"eventType": "git.push", "resource": {"refUpdates": [{"name": "refs/heads/main"}], "repository": {"remoteUrl": "https://dev.azure.com/org/My%20Shop/_git/My%20Shop"}}}`,
		header: func(_, s string) http.Header {
			return headers("X-VSS-ActivityId", "1", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("u:"+s)))
		},
		urls: []string{
			"https://org@dev.azure.com/org/_git/My%20Shop", "git@ssh.dev.azure.com:v3/org/My%20Shop/My%20Shop",
			"https://org.visualstudio.com/DefaultCollection/My%20Shop/_git/My%20Shop", "org@vs-ssh.visualstudio.com:v3/org/My%20Shop/My%20Shop",
		},
	},
}

func bitbucketServerHeader(body, secret string) http.Header {
	return headers("X-Event-Key", "repo:refs_changed", "X-Hub-Signature", "sha256="+sign(body, secret))
}

func TestDeliveries(t *testing.T) {
	for _, d := range deliveries {
		t.Run(d.name, func(t *testing.T) {
			header, body := d.header(d.body, "s"), []byte(d.body)
			provider, _ := detect(header)
			assert.Equal(t, d.provider, provider)

			assert.True(t, Verify(header, body, d.own))
			assert.True(t, Verify(header, body, credential.Webhook{Any: "s"}))
			assert.Equal(t, !d.coversBody, Verify(header, []byte(d.body+" "), d.own))
			assert.False(t, Verify(d.header(d.body, ""), body, credential.Webhook{}), "an empty secret")
			d.own.Any = "any"
			assert.False(t, Verify(d.header(d.body, "any"), body, d.own), "a provider's own secret replaces the common one")
			for _, other := range deliveries {
				assert.Equal(t, other.provider == d.provider, Verify(header, body, other.own), other.name)
			}

			push, err := Parse(header, body)
			require.NoError(t, err)
			for _, url := range d.urls {
				for ref, want := range map[string]bool{"": true, "main": true, "refs/heads/main": true, "Main": false, "ain": false, "0123abc": false} {
					assert.Equal(t, want, push.Matches(url, ref), "%s at %q", url, ref)
				}
				assert.False(t, push.Matches(url+"-2", ""))
			}
			assert.False(t, push.Matches("https://elsewhere.test/other/shop", ""))
			assert.False(t, push.Matches("", ""))
		})
	}
}

func TestGitHubsPublishedExample(t *testing.T) {
	header := headers("X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
	assert.True(t, Verify(header, []byte("Hello, World!"), credential.Webhook{GitHub: "It's a Secret to Everybody"}))
}

func TestBitbucketCloudUUID(t *testing.T) {
	assert.True(t, Verify(headers("X-Hook-UUID", "abc"), nil, credential.Webhook{Bitbucket: "{abc}"}))
	assert.False(t, Verify(headers("X-Hook-UUID", "abd"), nil, credential.Webhook{Bitbucket: "{abc}"}))
}

func TestTagMatchesOnlyItsName(t *testing.T) {
	push := Push{URLs: []string{"https://example.com/a"}, Refs: []string{"refs/tags/v1"}}
	assert.True(t, push.Matches("https://example.com/a", "v1"))
	assert.False(t, push.Matches("https://example.com/a", ""))
}

func TestOtherDeliveries(t *testing.T) {
	for _, header := range []http.Header{
		headers("X-GitHub-Event", "ping"), headers("X-Gitlab-Event", "Pipeline Hook"), headers("X-Event-Key", "diagnostics:ping"),
		headers("X-Hook-UUID", "1", "X-Event-Key", "repo:fork"), headers("X-Vss-Subscriptionid", "1"),
	} {
		_, err := Parse(header, []byte(gitHubBody))
		assert.ErrorIs(t, err, ErrNotPush)
	}
	for body, want := range map[string]string{"{": "not the JSON", `{"ref": "refs/heads/main"}`: "names no repository"} {
		_, err := Parse(headers("X-GitHub-Event", "push"), []byte(body))
		assert.ErrorContains(t, err, want)
	}
	_, err := Parse(nil, []byte(gitHubBody))
	assert.ErrorContains(t, err, "the headers are not")
	assert.False(t, Verify(nil, nil, credential.Webhook{Any: "s"}))
}

func FuzzParse(f *testing.F) {
	for i, d := range deliveries {
		f.Add(uint(i), d.body, d.urls[0])
	}
	f.Fuzz(func(t *testing.T, i uint, body, url string) {
		push, err := Parse(deliveries[i%uint(len(deliveries))].header(body, "s"), []byte(body))
		if push.Matches(url, "") {
			require.NoError(t, err)
		}
	})
}

// Package webhook authenticates and reads the pushes that Git providers
// report. A push only says which sources to fetch: nothing in it is deployed.
package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// MaxBody is the largest delivery that any provider sends.
const MaxBody = 25 << 20

// Provider is a kind of Git server.
type Provider string

// The providers. Gitea stands for Gogs and Forgejo too.
const (
	Gitea           Provider = "Gitea"
	GitHub          Provider = "GitHub"
	GitLab          Provider = "GitLab"
	BitbucketCloud  Provider = "Bitbucket Cloud"
	BitbucketServer Provider = "Bitbucket Server"
	AzureDevOps     Provider = "Azure DevOps"
)

// marks are in order: Gitea also sends GitHub's header, and Bitbucket Cloud also Server's.
var marks = []struct {
	header   string
	provider Provider
}{
	{"X-Gitea-Event", Gitea},
	{"X-Gogs-Event", Gitea},
	{"X-GitHub-Event", GitHub},
	{"X-Gitlab-Event", GitLab},
	{"X-Hook-UUID", BitbucketCloud},
	{"X-Event-Key", BitbucketServer},
	{"X-Vss-Activityid", AzureDevOps},
	{"X-Vss-Subscriptionid", AzureDevOps},
}

// detect returns the provider that a delivery claims to be from, or "", and the value of the header that says so.
func detect(header http.Header) (provider Provider, mark string) {
	for _, m := range marks {
		if mark := header.Get(m.header); mark != "" {
			return m.provider, mark
		}
	}
	return "", ""
}

// Verify reports whether a delivery proves that its sender knows the secret
// for its provider. An empty secret never verifies.
func Verify(header http.Header, body []byte, secret credential.Webhook) bool {
	prefixed := func(name string) string { return strings.TrimPrefix(header.Get(name), "sha256=") }
	switch provider, _ := detect(header); provider {
	case Gitea:
		return signed(body, cmp.Or(header.Get("X-Gitea-Signature"), header.Get("X-Gogs-Signature")), cmp.Or(secret.Gogs, secret.Any))
	case GitHub:
		return signed(body, prefixed("X-Hub-Signature-256"), cmp.Or(secret.GitHub, secret.Any))
	case GitLab:
		return same(header.Get("X-Gitlab-Token"), cmp.Or(secret.GitLab, secret.Any))
	case BitbucketCloud:
		// Bitbucket shows a webhook's UUID in braces, and sends it without.
		return signed(body, prefixed("X-Hub-Signature"), cmp.Or(secret.Bitbucket, secret.Any)) ||
			same(strings.Trim(header.Get("X-Hook-UUID"), "{}"), strings.Trim(secret.Bitbucket, "{}"))
	case BitbucketServer:
		return signed(body, prefixed("X-Hub-Signature"), cmp.Or(secret.BitbucketServer, secret.Any))
	case AzureDevOps:
		username, password, _ := (&http.Request{Header: header}).BasicAuth()
		if secret.AzurePassword == "" {
			return same(password, secret.Any)
		}
		return same(username+":"+password, secret.AzureUsername+":"+secret.AzurePassword)
	default:
		return false
	}
}

func signed(body []byte, signature, secret string) bool {
	if secret == "" {
		return false
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return same(signature, hex.EncodeToString(mac.Sum(nil)))
}

// same compares digests, so that its time tells nothing of the secret or its length.
func same(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return secret != "" && hmac.Equal(a[:], b[:])
}

// Package credential holds the secrets with which Slipway reaches other
// systems, and decides which URL each may be sent to.
package credential

import (
	"context"
	"slices"
	"strings"
)

// Credential is a named set of secrets. Printing one shows only its name.
type Credential struct {
	Name string `json:"name"`
	// URL is a prefix: the credential serves URLs with this scheme, host and
	// port whose path begins with these whole segments. Empty serves none.
	URL string `json:"url,omitempty"`

	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// Token is sent as a bearer token. Git takes it as the password, and so does a registry if there is a Username.
	Token     string    `json:"token,omitempty"`
	GitHubApp GitHubApp `json:"githubApp,omitzero"`
	// IdentityToken is what a registry's token service trades for a bearer token. Only Local sets it.
	IdentityToken string `json:"-"`

	// SSHKey holds private keys in PEM, with no passphrase.
	SSHKey string `json:"sshKey,omitempty"`
	// KnownHosts is in the format of OpenSSH's known_hosts.
	KnownHosts string `json:"knownHosts,omitempty"`
	// SSHAgent is the socket of the user's agent. Only Local sets it.
	SSHAgent string `json:"-"`

	// CABundle holds certificates in PEM, trusted beside the system's.
	CABundle           string `json:"caBundle,omitempty"`
	InsecureSkipVerify bool   `json:"insecureSkipVerify,omitempty"`
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`

	// AgeKeys is the text of an age key file.
	AgeKeys string `json:"ageKeys,omitempty"`

	// Webhook authenticates the pushes that a Git provider reports.
	Webhook Webhook `json:"webhook,omitzero"`
	// SigningKey signs the notifications sent to a JSON webhook.
	SigningKey string `json:"signingKey,omitempty"`
	// SlackURL is an incoming webhook's address, which is itself a secret.
	SlackURL string `json:"slackURL,omitempty"`
}

// Webhook holds a secret for each provider, under the keys of Fleet's Secret.
type Webhook struct {
	// Any serves each provider that has no secret of its own.
	Any             string `json:"any,omitempty"`
	GitHub          string `json:"github,omitempty"`
	GitLab          string `json:"gitlab,omitempty"`
	Gogs            string `json:"gogs,omitempty"`
	BitbucketServer string `json:"bitbucket-server,omitempty"`
	// Bitbucket is the secret of a Bitbucket Cloud webhook, or its UUID.
	Bitbucket     string `json:"bitbucket,omitempty"`
	AzureUsername string `json:"azure-username,omitempty"`
	AzurePassword string `json:"azure-password,omitempty"`
}

// String keeps the secrets out of whatever formats a Credential.
func (c Credential) String() string { return "credential " + c.Name }

// GoString does the same for %#v.
func (c Credential) GoString() string { return c.String() }

// connects reports whether c holds anything that a connection uses.
func (c Credential) connects() bool {
	return c != Credential{
		Name: c.Name, URL: c.URL,
		AgeKeys: c.AgeKeys, Webhook: c.Webhook, SigningKey: c.SigningKey, SlackURL: c.SlackURL,
	}
}

// Lookup finds the credential for a URL. Call it through For, which allows nil.
type Lookup func(ctx context.Context, url string) (Credential, bool)

// For returns the credential for a URL, or the zero one.
func (l Lookup) For(ctx context.Context, url string) Credential {
	if l != nil {
		if c, ok := l(ctx, url); ok {
			return c
		}
	}
	return Credential{}
}

// Set is a workspace's credentials.
type Set []Credential

// For returns the credential to connect to url with: that with the longest
// prefix and, among equals, the first name.
func (s Set) For(url string) (Credential, bool) {
	var best Credential
	longest := -1
	for _, c := range s {
		n, ok := covers(c.URL, url)
		if ok && c.connects() && (n > longest || n == longest && c.Name < best.Name) {
			best, longest = c, n
		}
	}
	return best, longest >= 0
}

// Lookup is For as a Lookup.
func (s Set) Lookup(_ context.Context, url string) (Credential, bool) { return s.For(url) }

// Named returns the credential of that name.
func (s Set) Named(name string) (Credential, bool) {
	if i := slices.IndexFunc(s, func(c Credential) bool { return c.Name == name }); i >= 0 {
		return s[i], true
	}
	return Credential{}, false
}

// AgeKeys returns the age keys of all the credentials, one to an element.
func (s Set) AgeKeys() []string {
	var keys []string
	for _, c := range s {
		keys = append(keys, splitAgeKeys(c.AgeKeys)...)
	}
	return keys
}

func splitAgeKeys(file string) []string {
	var keys []string
	for line := range strings.Lines(strings.TrimPrefix(file, "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			keys = append(keys, line)
		}
	}
	return keys
}

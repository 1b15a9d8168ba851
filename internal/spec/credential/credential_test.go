package credential_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

const secret = "s3cr3t"

func TestFor(t *testing.T) {
	set := credential.Set{
		{Name: "host", URL: "https://git.example.com", Password: secret},
		{Name: "team-b", URL: "https://git.example.com/team", Password: secret},
		{Name: "team", URL: "https://git.example.com/team/", Password: secret},
		{Name: "repo", URL: "https://git.example.com/team/shop.git", Password: secret},
		{Name: "hook", URL: "https://git.example.com/team/web", Webhook: credential.Webhook{Any: secret}},
		{Name: "narrow", URL: "https://other.example.com/a", Password: secret},
		{Name: "ssh", URL: "git@git.example.com:team", SSHKey: secret},
		{Name: "oci", URL: "oci://git.example.com", Password: secret},
		{Name: "nowhere", Password: secret},
	}
	for url, want := range map[string]string{
		"https://git.example.com/x":                           "host",
		"https://me@GIT.example.com:443/x":                    "host",
		"https://git.example.com/teammates":                   "host",
		"https://git.example.com/team%2Fshop":                 "host",
		"https://git.example.com/team/shopping":               "team",
		"https://git.example.com/team/web":                    "team",
		"https://git.example.com/team/shop":                   "repo",
		"https://git.example.com/team/shop.git/info/refs?x=y": "repo",
		"ssh://git@git.example.com:22/team/shop.git":          "ssh",
		"git.example.com:team/shop":                           "ssh",
		"oci://git.example.com/team/shop":                     "oci",
		"ssh://git@git.example.com:2222/team/shop.git":        "",
		"http://git.example.com/x":                            "",
		"https://git.example.com:8443/x":                      "",
		"https://git.example.com.evil.test/x":                 "",
		"https://sub.git.example.com/x":                       "",
		"https://git.example.com@evil.test/x":                 "",
		"https://evil.test/https://git.example.com":           "",
		"https://other.example.com/a/../b":                    "",
		"https://other.example.com/a/%2e%2e/b":                "",
		"https://other.example.com/a/x%2F..%2F..%2Fb":         "",
		"https://other.example.com/a/..;/b":                   "",
		"":                                                    "",
	} {
		got, ok := set.For(url)
		assert.Equal(t, want, got.Name, url)
		assert.Equal(t, want != "", ok, url)
	}
}

func TestRedact(t *testing.T) {
	for raw, want := range map[string]string{
		"https://example.com/a.git":                  "https://example.com/a.git",
		"git@example.com:a/b.git":                    "git@example.com:a/b.git",
		"oci://example.com/a@sha256:00":              "oci://example.com/a@sha256:00",
		"https://me:s3cr3t@example.com/a":            "https://example.com/a",
		"https://s3cr3t@example.com/a":               "https://example.com/a",
		"https://me:s3/cr@3t@example.com/a":          "https://example.com/a",
		"https://me:s3cr3t?@example.com/a":           "https://…",
		"ssh://me:s3cr3t@example.com/a":              "ssh://example.com/a",
		"ssh://me:1/s3cr3t@example.com/a":            "ssh://example.com/a",
		"me:s3cr3t@example.com:a":                    "example.com:a",
		"git::ssh://git@example.com/a?sshkey=s3cr3t": "git::ssh://example.com/a",
	} {
		assert.Equal(t, want, credential.Redact(raw))
	}
}

func FuzzURLs(f *testing.F) {
	f.Add("https://", "example.com/a", "x")
	f.Add("git::ssh://", "[::1]:22/a//b", "?/@")
	f.Fuzz(func(t *testing.T, scheme, rest, password string) {
		if u, err := credential.ParseURL(scheme + rest); (credential.Credential{URL: "https://example.com/a"}).Serves(scheme + rest) {
			require.NoError(t, err)
			require.Equal(t, "example.com", strings.ToLower(u.Hostname()))
		}
		if !strings.Contains(rest+password, secret) {
			require.NotContains(t, credential.Redact("https://me:"+password+secret+"@h"+rest), secret)
			require.NotContains(t, credential.Redact("ssh://"+rest+"?sshkey="+password+secret), secret)
		}
	})
}

func TestPrintingHidesSecrets(t *testing.T) {
	set := credential.Set{{Name: "git", Password: secret}}
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s", set, set, set, &set[0]), secret)
}

func TestValidate(t *testing.T) {
	git := remotes.StartGit(remotes.Options{TLS: true, Password: secret})
	defer git.Close()
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	keys := credential.Credential{Name: "age", AgeKeys: "\ufeff# created: today\r\n" + identity.String() + "\r\n"}
	ssh := git.SSHCredential()
	for _, c := range []credential.Credential{git.Credential(), ssh, keys} {
		require.NoError(t, c.Validate())
	}
	assert.Equal(t, []string{identity.String()}, credential.Set{ssh, keys}.AgeKeys())

	const web = "https://example.com"
	for want, c := range map[string]credential.Credential{
		"holds nothing":            {URL: web},
		"url: is empty":            {Password: secret},
		"url: is not a URL prefix": {URL: "example.com", Password: secret},
		"url: holds a password":    {URL: "https://me:" + secret + "@example.com", Password: secret},
		"more than one of":         {URL: web, Password: secret, Token: secret},
		"token: holds a line":      {URL: web, Token: secret + "\n"},
		"caBundle":                 {URL: web, CABundle: secret},
		"plainHTTP":                {URL: web, PlainHTTP: true},
		"sshKey: is of no use":     {URL: web, SSHKey: ssh.SSHKey, KnownHosts: ssh.KnownHosts},
		"sshKey: holds no private": {URL: ssh.URL, SSHKey: secret, KnownHosts: ssh.KnownHosts},
		"knownHosts: is empty":     {URL: ssh.URL, SSHKey: ssh.SSHKey},
		"knownHosts: is not":       {URL: ssh.URL, SSHKey: ssh.SSHKey, KnownHosts: secret + " a b"},
		"ageKeys":                  {AgeKeys: secret},
		"slackURL":                 {SlackURL: secret},
		"azure-username":           {Webhook: credential.Webhook{AzurePassword: secret}},
		"githubApp.privateKey":     {URL: web, GitHubApp: credential.GitHubApp{ID: "1", InstallationID: "2", PrivateKey: secret}},
	} {
		c.Name = "name"
		err := c.Validate()
		require.ErrorAs(t, err, new(problem.Problem), want)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestLocal(t *testing.T) {
	git := remotes.StartGit(remotes.Options{})
	defer git.Close()
	ssh, home := git.SSHCredential(), t.TempDir()
	for _, name := range []string{"XDG_CONFIG_HOME", "HELM_REPOSITORY_CONFIG", "HELM_REGISTRY_CONFIG", "DOCKER_CONFIG", "NETRC", "SSH_AUTH_SOCK", "GIT_SSL_CAINFO"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("HELM_CONFIG_HOME", filepath.Join(home, "helm"))
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("SOPS_AGE_KEY", "KEY-1")
	t.Setenv("SOPS_AGE_KEY_FILE", filepath.Join(home, "age.txt"))
	login := func(host, text string) string {
		return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(text)))
	}
	for name, content := range map[string]string{
		".netrc":                    "machine netrc.test login n password machine\ndefault login d password default",
		".gitconfig":                "[credential]\nhelper = store",
		".git-credentials":          "https://g:git@git.test\n",
		"helm/repositories.yaml":    "repositories: [{url: 'https://helm.test/stable', username: h, password: helm}]",
		"helm/registry/config.json": login("helm.test", "r:registry"),
		".docker/config.json":       login("docker.test", "d:docker"),
		".ssh/id_ed25519":           ssh.SSHKey,
		".ssh/known_hosts":          "nonsense\n" + ssh.KnownHosts,
		"age.txt":                   "# Mine.\nKEY-2\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
	}

	local := credential.Local()
	for url, want := range map[string]string{
		"https://netrc.test/a":                   "n:machine",
		"https://git.test/a.git/info/refs?x":     "g:git",
		"https://helm.test/stable/index.yaml":    "h:helm",
		"oci://helm.test/charts/a":               "r:registry",
		"oci://docker.test/a":                    "d:docker",
		"https://helm.test/incubator/index.yaml": ":",
		"http://git.test/a.git":                  ":",
	} {
		c := local.For(t.Context(), url)
		assert.Equal(t, want, c.Username+":"+c.Password, url)
	}
	c := local.For(t.Context(), ssh.URL+"/a.git")
	require.NoError(t, c.Validate())
	assert.Contains(t, c.SSHKey, ssh.SSHKey)
	assert.Contains(t, c.KnownHosts, ssh.KnownHosts)
	assert.Equal(t, []string{"KEY-1", "KEY-2"}, credential.LocalAgeKeys())
}

package signing

import (
	"context"
	"io"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// GitKey is a PGP or an SSH key.
type GitKey struct {
	// Public is the key as it was last exported. Fingerprint is what its program printed.
	Public      policy.SigningKey
	Fingerprint string

	shell
	// config holds the arguments that make git sign with it.
	config []string
}

// NewSSHKey makes a key of a type that ssh-keygen knows, such as ed25519.
func NewSSHKey(t testing.TB, name, keyType string) *GitKey {
	k := &GitKey{shell: newShell(t)}
	keygen, file := filepath.Join(filepath.Dir(k.find("ssh")), "ssh-keygen"), filepath.Join(k.dir, "key")
	k.run("", keygen, "-q", "-t", keyType, "-N", "", "-C", "signer@example.com", "-f", file)
	k.Public = policy.SigningKey{Name: name, PublicKey: k.read(file + ".pub")}
	k.Fingerprint = strings.Fields(k.run("", keygen, "-l", "-f", file))[1]
	k.config = []string{"-c", "gpg.format=ssh", "-c", "gpg.ssh.program=" + keygen, "-c", "user.signingKey=" + file}
	return k
}

var pgpFingerprint = regexp.MustCompile(`(?m)^fpr:+(\w+):`)

// NewPGPKey makes a key that never expires, of an algorithm that gpg knows, such as ed25519.
// Each option is a line of its gpg.conf, such as "digest-algo SHA1".
func NewPGPKey(t testing.TB, name, algorithm string, options ...string) *GitKey {
	k := &GitKey{shell: newShell(t), Public: policy.SigningKey{Name: name}}
	k.env = append(k.env, "GNUPGHOME="+k.dir)
	gpg := k.find("gpg")
	t.Cleanup(func() {
		// This ends only the agent of this key's own folder.
		stop := exec.CommandContext(context.WithoutCancel(t.Context()), filepath.Join(filepath.Dir(gpg), "gpgconf"), "--kill", "gpg-agent")
		stop.Env = k.env
		_ = stop.Run()
	})
	k.Configure(options...)
	k.gpg("", "--quick-generate-key", "signer@example.com", algorithm, "sign", "never")
	k.Fingerprint = pgpFingerprint.FindStringSubmatch(k.gpg("", "--with-colons", "--list-keys"))[1]
	k.config = []string{"-c", "gpg.program=" + gpg, "-c", "user.signingKey=" + k.Fingerprint}
	k.export()
	return k
}

// Configure replaces the options of a PGP key's gpg.conf.
func (k *GitKey) Configure(options ...string) {
	lines := append([]string{"disable-dirmngr"}, options...)
	require.NoError(k.t, os.WriteFile(filepath.Join(k.dir, "gpg.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

// AddSubkey gives a PGP key a subkey, which signs from now on. Its lifetime is such as 1d or never.
func (k *GitKey) AddSubkey(lifetime string) {
	k.gpg("", "--quick-add-key", k.Fingerprint, "ed25519", "sign", lifetime)
	k.export()
}

// SetLifetime makes a PGP key expire after a time such as 1d.
func (k *GitKey) SetLifetime(lifetime string) {
	k.gpg("", "--quick-set-expire", k.Fingerprint, lifetime)
	k.export()
}

// Revoke revokes a PGP key, with the certificate that gpg made along with it.
func (k *GitKey) Revoke() {
	certificate := k.read(filepath.Join(k.dir, "openpgp-revocs.d", k.Fingerprint+".rev"))
	k.gpg(strings.Replace(certificate, ":-----BEGIN", "-----BEGIN", 1), "--import")
	k.export()
}

// RevokeSubkey revokes a PGP key's first subkey.
func (k *GitKey) RevokeSubkey() {
	k.gpg("key 1\nrevkey\ny\n0\n\ny\nsave\n", "--command-fd=0", "--edit-key", k.Fingerprint)
	k.export()
}

// Private returns the private half of a PGP key.
func (k *GitKey) Private() string { return k.gpg("", "--armor", "--export-secret-keys") }

func (k *GitKey) export() { k.Public.PublicKey = k.gpg("", "--armor", "--export") + "\n" }

func (k *GitKey) gpg(input string, args ...string) string {
	k.t.Helper()
	return k.run(input, k.find("gpg"), append([]string{"--batch", "--no-tty", "--pinentry-mode=loopback", "--passphrase="}, args...)...)
}

// Repo is a repository of the git program's, which git-http-backend serves at URL. Its branch is main.
type Repo struct {
	URL string
	shell
}

// NewRepo makes a repository with no commits.
func NewRepo(t testing.TB) *Repo {
	r := &Repo{shell: newShell(t)}
	r.env = append(r.env, "GIT_CONFIG_NOSYSTEM=1")
	r.Git("init", "--initial-branch=main")
	server := remotes.Serve(remotes.Options{}, &cgi.Handler{
		Path: filepath.Join(r.Git("--exec-path"), "git-http-backend"), Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	t.Cleanup(server.Close)
	r.URL = server.URL + "/.git"
	return r
}

// Git runs any command.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return r.as(nil, args...)
}

// Commit adds or replaces files, and returns the commit. With a nil key it is unsigned.
func (r *Repo) Commit(key *GitKey, message string, files remotes.Files) string {
	r.t.Helper()
	for name, content := range files {
		path := filepath.Join(r.dir, name)
		require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(r.t, os.WriteFile(path, []byte(content), 0o600))
		r.Git("add", name)
	}
	r.as(key, "commit", "--allow-empty", "--message", message)
	return r.Git("rev-parse", "HEAD")
}

// Submodule commits another repository's commit as the only submodule.
func (r *Repo) Submodule(key *GitKey, dir string, other *Repo, commit string) string {
	r.t.Helper()
	r.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+dir)
	return r.Commit(key, "Set "+dir, remotes.Files{".gitmodules": "[submodule \"sub\"]\n\tpath = " + dir + "\n\turl = " + other.URL + "\n"})
}

// Tag makes an annotated tag of the last commit. With a nil key it is unsigned.
func (r *Repo) Tag(key *GitKey, name string) {
	r.t.Helper()
	r.as(key, "tag", "--force", "--message", "Release "+name, name)
}

// Rewrite stores a changed copy of a ref's commit or tag, with the signature that it had, and points the ref at it.
func (r *Repo) Rewrite(ref string, change func(object string) string) {
	r.t.Helper()
	kind := r.Git("cat-file", "-t", ref)
	changed := change(r.Git("cat-file", kind, ref) + "\n")
	r.Git("update-ref", ref, r.run(changed, "git", "hash-object", "--literally", "-w", "--stdin", "-t", kind))
}

func (r *Repo) as(key *GitKey, args ...string) string {
	r.t.Helper()
	s, config := r.shell, []string{"-c", "user.name=Signer", "-c", "user.email=signer@example.com"}
	if key != nil {
		s.env = append(slices.Clone(s.env), "GNUPGHOME="+key.dir)
		config = slices.Concat(config, key.config, []string{"-c", "commit.gpgSign=true", "-c", "tag.gpgSign=true"})
	}
	return s.run("", "git", append(config, args...)...)
}

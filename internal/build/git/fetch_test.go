package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

const password = "open-sesame"

type fixture struct {
	*testing.T
	git   *remotes.Git
	repo  *remotes.Repo
	cache *Cache
	creds credential.Set
}

func newFixture(t *testing.T) *fixture {
	git := remotes.StartGit(remotes.Options{TLS: true, Username: "deploy", Password: password})
	t.Cleanup(git.Close)
	f := &fixture{T: t, git: git, repo: git.Repo("team/shop"), cache: NewCache(t.TempDir())}
	t.Cleanup(f.cache.Close)
	f.creds = credential.Set{git.Credential(), git.SSHCredential()}
	return f
}

func (f *fixture) request(url, ref string) Request {
	return Request{Workspace: "default", URL: url, Ref: ref, Credentials: f.creds.Lookup}
}

// fetch returns the commit and its files.
func (f *fixture) fetch(url, ref string) (string, remotes.Files) {
	f.Helper()
	checkout, err := f.cache.Fetch(f.Context(), f.request(url, ref))
	require.NoError(f, err)
	defer func() { require.NoError(f, checkout.Close()) }()
	all, err := tree.Read(checkout.FS, ".")
	require.NoError(f, err)
	files := remotes.Files{}
	for name, data := range all {
		files[name] = string(data)
	}
	return checkout.Commit, files
}

func (f *fixture) fail(url, ref string) error {
	f.Helper()
	_, err := f.cache.Fetch(f.Context(), f.request(url, ref))
	require.Error(f, err)
	require.NotContains(f, err.Error(), password)
	return err
}

// failToRead requires a fetch to succeed, and returns the error of reading one of its folders.
func (f *fixture) failToRead(url, dir string) error {
	f.Helper()
	checkout, err := f.cache.Fetch(f.Context(), f.request(url, ""))
	require.NoError(f, err)
	defer func() { require.NoError(f, checkout.Close()) }()
	_, err = tree.Read(checkout.FS, dir)
	require.Error(f, err)
	require.NotContains(f, err.Error(), password)
	return err
}

func requireProblem(t testing.TB, err error, text string) {
	t.Helper()
	require.ErrorAs(t, err, new(problem.Problem))
	require.ErrorContains(t, err, text)
}

func requirePassing(t testing.TB, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorAs(t, err, new(problem.Problem))
}

func TestRefs(t *testing.T) {
	f := newFixture(t)
	commits := map[string]string{}
	commit := func(v string) { commits[v] = f.repo.Commit("Set "+v, remotes.Files{"v": v}) }
	commit("light")
	f.repo.Tag("v1")
	commit("annotated")
	f.repo.AnnotatedTag("v2", "Second")
	commit("between")
	commit("main")
	f.repo.Switch("feature/x")
	commit("feature")
	f.repo.Switch("cafe")
	commit("cafe")

	for _, url := range []string{f.repo.URL, f.repo.SSHURL} {
		for ref, want := range map[string]string{
			"": "main", "HEAD": "main", "main": "main", "refs/heads/main": "main", "feature/x": "feature", "cafe": "cafe",
			"v1": "light", "v2": "annotated", "refs/tags/v2": "annotated", commits["annotated"]: "annotated",
			commits["between"]: "between", commits["between"][:7]: "between", strings.ToUpper(commits["light"][:10]): "light",
		} {
			commit, files := f.fetch(url, ref)
			assert.Equal(t, commits[want], commit, "%s at %q", url, ref)
			assert.Equal(t, remotes.Files{"v": want}, files, "%s at %q", url, ref)
			head, err := f.cache.Head(t.Context(), f.request(url, ref))
			require.NoError(t, err)
			assert.Equal(t, commits[want], head, "%s at %q", url, ref)
		}
	}
}

func TestCheckout(t *testing.T) {
	f := newFixture(t)
	f.repo.Symlink("apps/shared", "../shared")
	f.repo.Commit("Add \x1b[31mfiles\n\nBecause.", remotes.Files{"shared/café values.yaml": "a: 1", "apps/empty": ""})
	checkout, err := f.cache.Fetch(t.Context(), f.request(f.repo.URL, ""))
	require.NoError(t, err)
	f.cache.Close()

	assert.Equal(t, "Add  [31mfiles", checkout.Subject)
	require.NoError(t, fstest.TestFS(checkout.FS, "shared/café values.yaml", "apps/empty"))
	data, err := fs.ReadFile(checkout.FS, "apps/shared/café values.yaml")
	require.NoError(t, err)
	assert.Equal(t, "a: 1", string(data))
	require.NoError(t, checkout.Close())
}

func TestPermanentFaults(t *testing.T) {
	f := newFixture(t)
	f.repo.Commit("One", remotes.Files{"a": "1"})
	f.repo.Tag("main")
	f.repo.Commit("Two", remotes.Files{"a": "2"})
	other := remotes.StartGit(remotes.Options{})
	t.Cleanup(other.Close)
	page := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "<html>") }))
	t.Cleanup(page.Close)
	_, otherHostKey, _ := strings.Cut(other.SSHCredential().KnownHosts, " ")
	host, _, _ := strings.Cut(f.git.SSHCredential().KnownHosts, " ")

	for _, tc := range []struct {
		name, url, ref, want string
		edit                 func(https, ssh *credential.Credential)
	}{
		{name: "no branch", url: f.repo.URL, ref: "master", want: `no branch or tag "master"; its branches are "main"`},
		{name: "no commit", url: f.repo.URL, ref: strings.Repeat("a", 40), want: "no branch, tag or commit"},
		{name: "no commit over SSH", url: f.repo.SSHURL, ref: strings.Repeat("a", 40), want: "no branch, tag or commit"},
		{name: "no short commit", url: f.repo.URL, ref: "abcdef0", want: "no branch, tag or commit"},
		{name: "branch and tag", url: f.repo.URL, ref: "main", want: "both a branch and a tag"},
		{name: "empty", url: f.git.Repo("empty").URL, want: "no commits"},
		{name: "no repository", url: f.git.URL + "/nope", want: "not found"},
		{name: "no repository over SSH", url: f.git.SSHCredential().URL + "/nope", want: "Repository not found"},
		{name: "a web page", url: page.URL + "/x", want: "did not answer as a Git server"},
		{name: "wrong password", url: f.repo.URL, want: "access was refused", edit: func(c, _ *credential.Credential) { c.Password += "!" }},
		{name: "unknown CA", url: f.repo.URL, want: "not trusted", edit: func(c, _ *credential.Credential) { c.CABundle = "" }},
		{name: "no key", url: f.repo.SSHURL, want: "no SSH key", edit: func(_, c *credential.Credential) { c.URL += "/elsewhere" }},
		{name: "wrong key", url: f.repo.SSHURL, want: "refused the SSH key", edit: func(_, c *credential.Credential) { c.SSHKey = other.SSHCredential().SSHKey }},
		{name: "unknown host", url: f.repo.SSHURL, want: "not a known host", edit: func(_, c *credential.Credential) { c.KnownHosts, c.InsecureSkipVerify = "", true }},
		{name: "changed host key", url: f.repo.SSHURL, want: "not the known one", edit: func(_, c *credential.Credential) { c.KnownHosts = host + " " + otherHostKey }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			// The cache is warm, and must still serve nobody whom the remote refuses.
			f.creds = credential.Set{f.git.Credential(), f.git.SSHCredential()}
			head, _ := f.fetch(f.repo.URL, "")
			f.fetch(f.repo.SSHURL, "")
			if tc.edit != nil {
				tc.edit(&f.creds[0], &f.creds[1])
				tc.ref = head
			}
			requireProblem(t, f.fail(tc.url, tc.ref), tc.want)
		})
	}
}

func TestEveryRequestHasTheRepositorysCredential(t *testing.T) {
	f := newFixture(t)
	f.repo.Commit("One", remotes.Files{"a": "1"})
	for _, url := range []string{f.repo.URL, strings.Replace(f.repo.URL, "//", "//deploy@", 1)} {
		// As for a source that names its credential, where a prefix or a pattern of charts covers the host too.
		lookup := func(_ context.Context, asked string) (credential.Credential, bool) {
			c := f.git.Credential()
			if asked != url {
				c.Password = "another"
			}
			return c, true
		}
		checkout, err := f.cache.Fetch(t.Context(), Request{URL: url, Credentials: lookup})
		require.NoError(t, err)
		require.NoError(t, checkout.Close())
	}
}

func TestFetchesAreIncremental(t *testing.T) {
	f := newFixture(t)
	files := remotes.Files{}
	for i := range 20 {
		files[fmt.Sprint("file", i)] = fmt.Sprint(i)
		f.repo.Commit("Grow", files)
	}
	sent := func(do func()) int {
		before := f.repo.ObjectsSent()
		do()
		return f.repo.ObjectsSent() - before
	}
	fetch := func() { f.fetch(f.repo.URL, "main") }

	assert.Equal(t, 22, sent(fetch), "a commit, its tree and its files, but no history")
	assert.Zero(t, sent(fetch))
	f.repo.Commit("Change", remotes.Files{"file0": "new"})
	assert.Zero(t, sent(func() {
		_, err := f.cache.Head(t.Context(), f.request(f.repo.URL, "main"))
		require.NoError(t, err)
	}))
	assert.Equal(t, 3, sent(fetch))
	assert.Equal(t, 22, sent(func() {
		req := f.request(f.repo.URL, "main")
		req.Workspace = "another"
		checkout, err := f.cache.Fetch(t.Context(), req)
		require.NoError(t, err)
		require.NoError(t, checkout.Close())
	}), "workspaces share nothing")
}

func TestRemoteMisbehaves(t *testing.T) {
	for name, url := range map[string]func(*remotes.Repo) string{
		"https": func(r *remotes.Repo) string { return r.URL },
		"ssh":   func(r *remotes.Repo) string { return r.SSHURL },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			url := url(f.repo)
			first := f.repo.Commit("One", remotes.Files{"a": "1"})
			f.repo.Commit("Two", remotes.Files{"b": "2"})
			f.fetch(url, "main")

			f.git.SetDown(true)
			requirePassing(t, f.fail(url, "main"))
			f.git.SetDown(false)

			f.repo.ForcePush(first)
			rewritten := f.repo.Commit("Two again", remotes.Files{"c": "3"})
			commit, files := f.fetch(url, "main")
			assert.Equal(t, rewritten, commit)
			assert.Equal(t, remotes.Files{"a": "1", "c": "3"}, files)

			f.repo.Tag("kept")
			f.repo.DeleteBranch("main")
			requireProblem(t, f.fail(url, "main"), "no branch or tag")
			requireProblem(t, f.fail(url, ""), "no default branch")
			f.repo.ForcePush(first)
			_, files = f.fetch(url, "main")
			assert.Equal(t, remotes.Files{"a": "1"}, files)
		})
	}
}

func TestContains(t *testing.T) {
	f := newFixture(t)
	one := f.repo.Commit("One", remotes.Files{"a": "1"})
	two := f.repo.Commit("Two", remotes.Files{"a": "2"})
	contains := func(ancestor, commit string) bool {
		ok, err := f.cache.Contains(t.Context(), f.request(f.repo.URL, "main"), ancestor, commit)
		require.NoError(t, err)
		return ok
	}
	assert.True(t, contains(one, one))
	assert.True(t, contains(one[:7], two))
	assert.False(t, contains(two, one))
	assert.False(t, contains(strings.Repeat("a", 40), two))

	f.repo.ForcePush(one)
	rewritten := f.repo.Commit("Two again", remotes.Files{"a": "3"})
	assert.True(t, contains(one, rewritten))
	assert.False(t, contains(two, rewritten))

	_, err := f.cache.Contains(t.Context(), f.request(f.repo.URL, "main"), "main", two)
	requireProblem(t, err, "not a commit")
}

func TestSubmodules(t *testing.T) {
	f := newFixture(t)
	public := remotes.StartGit(remotes.Options{})
	t.Cleanup(public.Close)
	leaf := public.Repo("leaf")
	pinned := leaf.Commit("Pinned", remotes.Files{"leaf": "pinned"})
	leaf.Commit("Later", remotes.Files{"leaf": "later"})
	lib := f.git.Repo("team/lib")
	lib.Commit("Lib", remotes.Files{"lib": "lib"})
	f.repo.Submodule("vendor/lib", "../lib.git", lib.Submodule("deep", leaf.URL, pinned))

	for _, url := range []string{f.repo.URL, f.repo.SSHURL} {
		_, files := f.fetch(url, "")
		assert.Equal(t, "lib", files["vendor/lib/lib"])
		assert.Equal(t, "pinned", files["vendor/lib/deep/leaf"])
	}
	require.NotEmpty(t, public.Requests())
	for _, r := range public.Requests() {
		assert.Empty(t, r.Authorization)
	}

	f.creds[0].URL = f.repo.URL
	f.creds = append(f.creds, credential.Credential{Name: "ca", URL: f.git.URL, CABundle: f.git.CABundle})
	requireProblem(t, f.failToRead(f.repo.URL, "vendor/lib"), `submodule "vendor/lib": repository `+lib.URL+": access was refused")

	for i, url := range []string{"file://" + t.TempDir(), t.TempDir(), "ext::sh", "../../../x", strings.Replace(leaf.URL, "//", "//u:"+password+"@", 1)} {
		bad := public.Repo(fmt.Sprint("bad", i))
		bad.Submodule("sub", url, pinned)
		requireProblem(t, f.failToRead(bad.URL, "sub"), `submodule "sub"`)
	}
}

func TestCacheIsEncryptedAndHealsItself(t *testing.T) {
	f := newFixture(t)
	want := remotes.Files{"values.yaml": "MARKER-7f3a"}
	f.repo.Commit("One", want)
	checkout, err := f.cache.Fetch(t.Context(), f.request(f.repo.URL, ""))
	require.NoError(t, err)
	store := checkout.work.stores[0]

	onDisk := make([]byte, store.size.Load())
	_, err = store.file.ReadAt(onDisk, 0)
	require.NoError(t, err)
	assert.NotContains(t, string(onDisk), "MARKER")
	names, err := os.ReadDir(f.cache.dir)
	require.NoError(t, err)
	assert.Empty(t, names)

	require.NoError(t, store.file.Truncate(0))
	_, files := f.fetch(f.repo.URL, "")
	assert.Equal(t, want, files)
	_, err = fs.ReadFile(checkout.FS, "values.yaml")
	requirePassing(t, err)

	require.NoError(t, checkout.Close())
	_, err = store.file.Stat()
	require.ErrorIs(t, err, os.ErrClosed)
}

func TestConcurrentFetches(t *testing.T) {
	f := newFixture(t)
	var wg sync.WaitGroup
	for i := range 16 {
		want := fmt.Sprint(i)
		commit := f.repo.Commit("Set", remotes.Files{"v": want})
		for _, ref := range []string{commit, commit[:12]} {
			wg.Go(func() {
				checkout, err := f.cache.Fetch(t.Context(), f.request(f.repo.URL, ref))
				if !assert.NoError(t, err) {
					return
				}
				data, err := fs.ReadFile(checkout.FS, "v")
				assert.NoError(t, errors.Join(err, checkout.Close()))
				assert.Equal(t, want, string(data))
			})
		}
	}
	wg.Wait()
}

func TestSilentServerEndsWithTheContext(t *testing.T) {
	f := newFixture(t)
	silent, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, silent.Close()) }()
	f.creds[1].URL = "ssh://" + silent.Addr().String()

	for _, scheme := range []string{"http", "https", "ssh", "git"} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err := f.cache.Head(ctx, f.request(scheme+"://"+silent.Addr().String()+"/repo", ""))
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded, scheme)
	}
}

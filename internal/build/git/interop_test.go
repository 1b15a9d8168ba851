package git

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// workTree is a repository of the git program's.
type workTree struct {
	testing.TB
	dir string
}

func newWorkTree(t testing.TB, initFlags ...string) workTree {
	w := workTree{t, filepath.Join(t.TempDir(), "repo")}
	require.NoError(t, os.Mkdir(w.dir, 0o700))
	w.git(append([]string{"init", "--initial-branch=main"}, initFlags...)...)
	return w
}

func (w workTree) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), "git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	return cmd
}

func (w workTree) git(args ...string) string {
	w.Helper()
	out, err := w.command(args...).CombinedOutput()
	require.NoError(w, err, string(out))
	return strings.TrimSpace(string(out))
}

// commit writes a long file that differs little between versions, so that Git sends deltas.
func (w workTree) commit(version string) (string, remotes.Files) {
	var text strings.Builder
	for i := range 500 {
		fmt.Fprintln(&text, "line", i*i)
	}
	files := remotes.Files{"a": text.String() + version, "b": version + text.String()}
	for name, content := range files {
		require.NoError(w, os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o600))
	}
	w.git("add", ".")
	w.git("commit", "-m", version)
	return w.git("rev-parse", "HEAD"), files
}

func (w workTree) backend() http.Handler {
	return &cgi.Handler{
		Path: filepath.Join(w.git("--exec-path"), "git-http-backend"), Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Dir(w.dir), "GIT_HTTP_EXPORT_ALL=1"},
	}
}

func (w workTree) serve(handler http.Handler) string {
	server := remotes.Serve(remotes.Options{}, handler)
	w.Cleanup(server.Close)
	return server.URL
}

func (w workTree) serveDaemon() string {
	listener, err := (&net.ListenConfig{}).Listen(w.Context(), "tcp", "127.0.0.1:0")
	require.NoError(w, err)
	var running sync.WaitGroup
	w.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			cmd := w.command("daemon", "--inetd", "--export-all", "--log-destination=none", "--base-path="+filepath.Dir(w.dir))
			cmd.Stdin, cmd.Stdout = conn, conn
			running.Go(func() {
				_ = cmd.Run()
				_ = conn.Close()
			})
		}
	})
	return "git://" + listener.Addr().String()
}

func TestAgainstTheGitProgram(t *testing.T) {
	for _, tc := range []struct {
		name           string
		daemon, byHash bool
	}{{"http", false, false}, {"http serving any commit", false, true}, {"daemon", true, false}, {"daemon serving any commit", true, true}} {
		t.Run(tc.name, func(t *testing.T) {
			f, w := newFixture(t), newWorkTree(t)
			w.git("config", "uploadpack.allowReachableSHA1InWant", fmt.Sprint(tc.byHash))
			url := w.serve(w.backend()) + "/repo"
			if tc.daemon {
				url = w.serveDaemon() + "/repo"
			}
			requireProblem(t, f.fail(url, ""), "no commits")
			expect := func(ref, commit string, files remotes.Files) {
				t.Helper()
				before := f.cache.mirrors[mirrorKey{"default", url, false}]
				gotCommit, gotFiles := f.fetch(url, ref)
				assert.Equal(t, commit, gotCommit)
				assert.Equal(t, files, gotFiles)
				assert.Same(t, before, f.cache.mirrors[mirrorKey{"default", url, false}], "the mirror was started afresh")
			}

			one, oneFiles := w.commit("one")
			two, twoFiles := w.commit("two")
			w.git("tag", "-a", "v2", "-m", "Two")
			three, threeFiles := w.commit("three")
			expect("", three, threeFiles)
			four, fourFiles := w.commit("four")
			expect("main", four, fourFiles)
			expect("v2", two, twoFiles)
			expect(one, one, oneFiles)
			assert.Equal(t, !tc.byHash, f.cache.mirrors[mirrorKey{"default", url, true}] != nil, "history is fetched only when it must be")
			expect(three[:8], three, threeFiles)

			w.git("reset", "--hard", two)
			w.git("reflog", "expire", "--expire=now", "--all")
			w.git("gc", "--prune=now")
			five, fiveFiles := w.commit("five")
			expect("main", five, fiveFiles)
			contains, err := f.cache.Contains(t.Context(), f.request(url, "main"), one, five)
			require.NoError(t, err)
			assert.True(t, contains)

			requireProblem(t, f.fail(url, strings.Repeat("1", 40)), "no branch, tag or commit")
			requireProblem(t, f.fail(url+"-not", ""), "repo-not")
		})
	}
}

func TestTheGitProgramUsesOurTestServer(t *testing.T) {
	git := remotes.StartGit(remotes.Options{})
	defer git.Close()
	f, w, repo := newFixture(t), newWorkTree(t), git.Repo("shop")
	repo.Commit("One", remotes.Files{"a": "1", "dir/gone": "1"})
	w.git("pull", repo.URL)
	repo.Delete("Two", "dir")
	w.git("pull", repo.URL)
	for _, version := range []string{"three", "four"} {
		commit, files := w.commit(version)
		w.git("push", repo.URL, "main")
		gotCommit, gotFiles := f.fetch(repo.URL, "")
		assert.Equal(t, commit, gotCommit)
		assert.Equal(t, files, gotFiles)
	}
	w.git("fsck", "--strict")
}

func TestRenamedRepository(t *testing.T) {
	f := newFixture(t)
	commit := f.repo.Commit("One", remotes.Files{"a": "1"})
	old := remotes.Serve(remotes.Options{}, http.RedirectHandler(f.repo.URL+"/info/refs?service=git-upload-pack", http.StatusMovedPermanently))
	defer old.Close()
	got, _ := f.fetch(old.URL+"/old.git", "")
	assert.Equal(t, commit, got)
	assert.Equal(t, []remotes.Request{{Method: http.MethodGet, Path: "/old.git/info/refs"}}, old.Requests())
}

func TestGitHubApp(t *testing.T) {
	f, w := newFixture(t), newWorkTree(t)
	commit, _ := w.commit("one")
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	issued, backend := make(chan struct{}, 8), w.backend()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v3/app/installations/22/access_tokens", func(w http.ResponseWriter, r *http.Request) {
		_, err := jwt.Parse(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), func(*jwt.Token) (any, error) { return &key.PublicKey, nil },
			jwt.WithIssuer("11"), jwt.WithExpirationRequired(), jwt.WithValidMethods([]string{"RS256"}))
		if err != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		issued <- struct{}{}
		w.WriteHeader(http.StatusCreated)
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"token": "ghs_token", "expires_at": time.Now().Add(time.Hour)}))
	})
	mux.HandleFunc("/repo/", func(w http.ResponseWriter, r *http.Request) {
		if user, token, _ := r.BasicAuth(); user != "x-access-token" || token != "ghs_token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	url := w.serve(mux) + "/repo"
	f.creds = credential.Set{{Name: "app", URL: url, GitHubApp: credential.GitHubApp{
		ID: "11", InstallationID: "22",
		PrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}}}
	require.NoError(t, f.creds[0].Validate())

	for range 2 {
		got, _ := f.fetch(url, "")
		assert.Equal(t, commit, got)
	}
	assert.Len(t, issued, 1)
	f.creds[0].GitHubApp.ID = "12"
	requireProblem(t, f.fail(url, ""), "GitHub App of credential app: access was refused")
}

func TestSHA256IsRefusedForGood(t *testing.T) {
	f, w := newFixture(t), newWorkTree(t, "--object-format=sha256")
	w.commit("one")
	requireProblem(t, f.fail(w.serve(w.backend())+"/repo", ""), "SHA-256")
}

func TestATokenGoesWithTheNameThatItsHostWants(t *testing.T) {
	for url, want := range map[string]string{"https://bitbucket.org/a/b": "x-token-auth", "https://github.com/a/b": "x-access-token"} {
		u, err := parseURL(url)
		require.NoError(t, err)
		assert.Equal(t, want, tokenUser(u))
	}
}

func TestRequestSuitsAzureDevOps(t *testing.T) {
	offered := capability.NewList()
	require.NoError(t, offered.Decode([]byte("multi_ack thin-pack side-band side-band-64k no-progress multi_ack_detailed no-done shallow allow-tip-sha1-in-want filter")))
	request, err := packRequest{wants: []plumbing.Hash{{1}}}.encode(offered)
	require.NoError(t, err)
	assert.Contains(t, string(request), " multi_ack_detailed side-band-64k thin-pack no-progress shallow\n")
}

func TestURLs(t *testing.T) {
	for _, url := range []string{"https://h/a.git", "http://h:8080/a", "https://org@dev.azure.com/org/My%20Project/_git/a", "ssh://git@h:7999/a", "git@h.example:a/b.git", "git://host/a"} {
		assert.NoError(t, ValidateURL(url), url)
	}
	for _, url := range []string{
		"", "/srv/a.git", "./a", "a", "file:///srv/a", "file://host/a", "file:/srv/a", `C:\a`, "C:/a", "ext::sh -c x", "oci://h/a",
		"https://me:" + password + "@h/a", "me:" + password + "@host:a", "https://h/a?token=" + password, "git@host:-x", "git://host/a%00b",
	} {
		err := ValidateURL(url)
		requireProblem(t, err, "repository")
		assert.NotContains(t, err.Error(), password)
	}
	for parent, want := range map[string]string{
		"https://h/team/a.git":  "https://h/team/b.git",
		"ssh://git@h:22/a.git/": "ssh://git@h:22/b.git",
		"git@host:team/a.git":   "git@host:team/b.git",
		"git@host:/srv/a":       "git@host:/srv/b.git",
	} {
		got, err := submoduleURL(parent, "../b.git")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestHugeObjectsAreRefusedUnread(t *testing.T) {
	store, err := newObjects(t.TempDir())
	require.NoError(t, err)
	defer store.release()
	const blobOf4GiB = "PACK\x00\x00\x00\x02\x00\x00\x00\x01\xb0\x80\x80\x80\x80\x01"
	requireProblem(t, unpack(t.Context(), strings.NewReader(blobOf4GiB), store), "more than 256 MiB")
	_, err = (&unpacker{store: store}).apply(plumbing.ZeroHash, []byte("\x01\x80\x80\x80\x80\x10"))
	requireProblem(t, err, "more than 256 MiB")
}

func FuzzDownload(f *testing.F) {
	w := newWorkTree(f)
	w.commit("one")
	w.commit("two")
	for _, flag := range []string{"--delta-base-offset", "--quiet"} {
		pack, err := w.command("pack-objects", "--all", "--stdout", flag).Output()
		require.NoError(f, err)
		f.Add(append([]byte("0008NAK\n"), pack...))
		f.Add(fmt.Appendf(nil, "0008NAK\n0006\x02.%04x\x01%s0000", len(pack)+5, pack))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, answer []byte) {
		store, err := newObjects(dir)
		require.NoError(t, err)
		defer store.release()
		if pack, err := (&session{}).findPack(bytes.NewReader(answer)); err == nil {
			_ = unpack(t.Context(), pack, store)
		}
		for hash := range store.index {
			kind, data, err := store.get(hash)
			require.NoError(t, err)
			require.Equal(t, hash, plumbing.ComputeHash(kind, data))
		}
	})
}

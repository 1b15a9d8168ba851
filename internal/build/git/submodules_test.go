package git

import (
	"context"
	"io/fs"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

func (f *fixture) checkout(ctx context.Context) fs.FS {
	f.Helper()
	checkout, err := f.cache.Fetch(ctx, f.request(f.repo.URL, ""))
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, checkout.Close()) })
	return checkout.FS
}

func TestASubmoduleThatHangsStopsOnlyWhoReadsIt(t *testing.T) {
	f := newFixture(t)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	silent := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		giveUp()
		<-r.Context().Done()
	}))
	t.Cleanup(silent.Close)
	f.repo.Submodule("docs/theme", silent.URL+"/theme", f.repo.Commit("App", remotes.Files{"app/a": "a"}))

	files := f.checkout(ctx)
	app, err := tree.Read(files, "app")
	require.NoError(t, err)
	assert.Equal(t, tree.Tree{"a": []byte("a")}, app)
	matches, err := fs.Glob(files, "docs/*")
	require.NoError(t, err)
	assert.Equal(t, []string{"docs/theme"}, matches)
	_, err = fs.Lstat(files, "docs/theme")
	require.NoError(t, err)
	assert.Empty(t, silent.Requests())

	// It never passes for an empty folder.
	for range 2 {
		_, err = fs.ReadDir(files, "docs/theme")
		require.ErrorContains(t, err, `submodule "docs/theme"`)
		requirePassing(t, err)
	}
}

func TestLinksLeadIntoSubmodulesThatAreYetToBeFetched(t *testing.T) {
	f := newFixture(t)
	first, second, unread := f.git.Repo("team/first"), f.git.Repo("team/second"), f.git.Repo("team/unread")
	f.repo.Submodule("vendor/first", "../first", first.Symlink("next", "../second/deep"))
	f.repo.Submodule("vendor/second", "../second", second.Commit("Chart", remotes.Files{"deep/chart": "web"}))
	f.repo.Submodule("vendor/unread", "../unread", unread.Commit("Data", remotes.Files{"data": "large"}))
	f.repo.Symlink("app/lib", "../vendor/first/next")

	files := f.checkout(t.Context())
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			app, err := tree.Read(files, "app")
			assert.NoError(t, err)
			assert.Equal(t, tree.Tree{"lib/chart": []byte("web")}, app)
		})
	}
	readers.Wait()
	assert.Zero(t, unread.ObjectsSent())
}

func TestABrokenGitmodulesFailsOnlyWhoReadsASubmodule(t *testing.T) {
	f := newFixture(t)
	f.repo.Submodule("theme", "../theme", f.repo.Commit("App", remotes.Files{"app/a": "a"}))
	f.repo.Commit("Merge", remotes.Files{".gitmodules": "<<<<<<< HEAD\n"})

	_, err := tree.Read(f.checkout(t.Context()), "app")
	require.NoError(t, err)
	requireProblem(t, f.failToRead(f.repo.URL, "theme"), ".gitmodules cannot be read")
}

package programs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeTool(dir, version string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "tool"), []byte("#!/bin/sh\necho "+version+"\n"), 0o700)
}

func TestFind(t *testing.T) {
	tests := []struct {
		name, assets, path string
		wantDir            string
		wantInstalls       int32
	}{
		{name: "assets come first", assets: "v3", path: "v3", wantDir: "assets"},
		{name: "then PATH", assets: "v4", path: "v3", wantDir: "path"},
		{name: "else it is installed, once", assets: "v4", path: "v4", wantDir: "bin", wantInstalls: 1},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			home := t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("XDG_CACHE_HOME", home)
			t.Setenv("KUBEBUILDER_ASSETS", filepath.Join(home, "assets"))
			t.Setenv("PATH", filepath.Join(home, "path"))
			require.NoError(t, writeTool(filepath.Join(home, "assets"), test.assets))
			require.NoError(t, writeTool(filepath.Join(home, "path"), test.path))
			var installs atomic.Int32
			tool := program{usable: regexp.MustCompile(`^v3`), fallback: func(_ context.Context, _, prefix string) error {
				installs.Add(1)
				return os.Symlink(filepath.Join(home, "release"), prefix)
			}}
			require.NoError(t, writeTool(filepath.Join(home, "release", "bin"), "v3"))

			var finders sync.WaitGroup
			for range 3 {
				finders.Go(func() {
					path, err := tool.find(t.Context(), "tool")
					assert.NoError(t, err)
					assert.Equal(t, test.wantDir, filepath.Base(filepath.Dir(path)))
				})
			}
			finders.Wait()
			assert.Equal(t, test.wantInstalls, installs.Load())
		})
	}
}

func TestTwoVersionsOfOneCommandAreKeptApart(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	t.Setenv("PATH", filepath.Join(home, "path"))
	require.NoError(t, writeTool(filepath.Join(home, "path"), "v3"))
	require.NoError(t, writeTool(filepath.Join(home, "release", "bin"), "v4"))
	newer := program{command: "tool", usable: regexp.MustCompile(`^v4`), fallback: func(_ context.Context, _, prefix string) error {
		return os.Symlink(filepath.Join(home, "release"), prefix)
	}}

	path, err := newer.find(t.Context(), "tool4")
	require.NoError(t, err)
	assert.Regexp(t, `/tool4/bin/tool$`, path)
}

func TestDownloadVerifiesTheChecksum(t *testing.T) {
	sum := fmt.Sprintf("%x\n", sha256.Sum256([]byte("program")))
	files := map[string]string{"/good": "program", "/good.sha256": sum, "/bad": "progr", "/bad.sha256": sum}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, files[r.URL.Path]) }))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "bin", "tool")

	require.ErrorContains(t, download(t.Context(), server.URL+"/bad", path), "checksum")
	assert.NoFileExists(t, path)
	require.NoError(t, download(t.Context(), server.URL+"/good", path))
	assert.FileExists(t, path)
}

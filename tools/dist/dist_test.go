package main

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pack(t *testing.T, write func(io.Writer, string, []entry) error, content string, mode fs.FileMode, age time.Duration) []byte {
	t.Helper()
	file := filepath.Join(t.TempDir(), "slipway.exe")
	require.NoError(t, os.WriteFile(file, []byte(content), mode))
	require.NoError(t, os.Chtimes(file, time.Time{}, time.Now().Add(-age)))
	var archive bytes.Buffer
	entries, err := readEntries(0o755, file)
	require.NoError(t, err)
	require.NoError(t, write(&archive, "release", entries))
	return archive.Bytes()
}

func TestAnArchiveDependsOnContentAlone(t *testing.T) {
	for format, write := range map[string]func(io.Writer, string, []entry) error{"tar": writeTarGz, "zip": writeZip} {
		first := pack(t, write, "one", 0o700, 0)
		assert.Equal(t, first, pack(t, write, "one", 0o644, time.Hour), format)
		assert.NotEqual(t, first, pack(t, write, "two", 0o700, 0), format)
	}
}

func TestAZipHoldsItsFilesInOneFolder(t *testing.T) {
	data := pack(t, writeZip, "program", 0o600, 0)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	content, err := fs.ReadFile(archive, "release/slipway.exe")
	require.NoError(t, err)
	assert.Equal(t, "program", string(content))
}

func TestNothingIsLeftOfARunThatFails(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	for _, tt := range []struct{ line, want string }{
		{"archives linux/amd64", `"" is not a version`},
		{"archives -version ../v1 linux/amd64", `"../v1" is not a version`},
		{"archives -version v1", "there is no platform"},
		{"archives -version v1 linux/amd64 macos/arm64", `"macos/arm64" is not a platform`},
		{"archives -version v1 linux/amd64", "build for linux/amd64"}, // This folder has no cmd.
		{"images -version v1 linux/amd64 windows/amd64", "there is no image for windows/amd64"},
		{"images -version v1 -registry me:hunter2@127.0.0.1/Team linux/amd64", "the registry is not HOST or HOST/PATH"},
		{"layer -version v1 -image hub linux/amd64", `"hub" is not an image`},
		{"layer -version v1 -image cli linux/amd64 linux/arm64", "one platform"},
		{"debs", `"debs" cannot be built`},
	} {
		out := t.TempDir()
		err := run(t.Context(), slices.Insert(strings.Fields(tt.line), 1, "-out", out))
		require.ErrorContains(t, err, tt.want)
		assert.NotContains(t, err.Error(), "hunter2")
		left, err := os.ReadDir(out)
		require.NoError(t, err)
		assert.Empty(t, left, tt.line)
	}
}

func TestAChartsVersionIsOneThatHelmTakes(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3": "1.2.3", "v1.2.3-4-gabc1234-dirty": "1.2.3-4-gabc1234-dirty", "1.2.3+build": "1.2.3+build",
		"0123456": "0.0.0-g0123456", "v1.02": "0.0.0-gv1-02",
	} {
		assert.Equal(t, want, chartVersion(version))
		_, err := semver.StrictNewVersion(want)
		assert.NoError(t, err)
	}
}

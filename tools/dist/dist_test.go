package main

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pack(t *testing.T, write func(io.Writer, string, []entry) error, content string, mode fs.FileMode, age time.Duration) []byte {
	t.Helper()
	file := filepath.Join(t.TempDir(), "slipway.exe")
	require.NoError(t, os.WriteFile(file, []byte(content), mode))
	require.NoError(t, os.Chtimes(file, time.Time{}, time.Now().Add(-age)))
	var archive bytes.Buffer
	require.NoError(t, write(&archive, "release", []entry{{file, 0o755}}))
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
	for want, args := range map[string][]string{
		`"" is not a version`:             {"", "linux/amd64"},
		`"../v1" is not a version`:        {"../v1", "linux/amd64"},
		"there is no platform":            {"v1"},
		`"macos/arm64" is not a platform`: {"v1", "linux/amd64", "macos/arm64"},
		"build for linux/amd64":           {"v1", "linux/amd64"}, // This folder has no cmd.
	} {
		out := t.TempDir()
		require.ErrorContains(t, run(t.Context(), args[0], out, args[1:]), want)
		left, err := os.ReadDir(out)
		require.NoError(t, err)
		assert.Empty(t, left, want)
	}
}

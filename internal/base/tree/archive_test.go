package tree

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func file(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size}
}

// makeTar ends the archive at the header of a file that is too large to write.
func makeTar(t testing.TB, headers ...tar.Header) []byte {
	var buf bytes.Buffer
	tw := tar.NewWriter(&buf)
	for _, header := range headers {
		require.NoError(t, tw.WriteHeader(&header))
		if header.Size > 1<<20 {
			return buf.Bytes()
		}
		_, err := tw.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		require.NoError(t, err)
	}
	require.NoError(t, tw.Close())
	return buf.Bytes()
}

func readTar(data []byte) (Tree, error) {
	fsys, err := OpenTar(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return Read(fsys, ".")
}

func requireProblem(t *testing.T, err error, text string) {
	t.Helper()
	require.ErrorAs(t, err, new(problem.Problem))
	require.ErrorContains(t, err, text)
}

func TestArchiveRoundTrip(t *testing.T) {
	long := strings.Repeat("é", 100) + "/a b.yaml"
	folder := fstest.MapFS{
		"app/values.yaml": {Data: []byte("a: 1")},
		"app/shared":      {Mode: fs.ModeSymlink, Data: []byte("../shared")},
		"shared/x":        {Data: []byte("x")},
		long:              {},
		"empty":           {Mode: fs.ModeDir},
		"socket":          {Mode: fs.ModeSocket},
		".git/config":     {},
		"app/.git":        {},
	}
	data, err := Archive(folder)
	require.NoError(t, err)
	fsys, err := OpenArchive(data)
	require.NoError(t, err)

	require.NoError(t, fstest.TestFS(fsys, "app/values.yaml", "empty", long))
	target, err := fs.ReadLink(fsys, "app/shared")
	require.NoError(t, err)
	assert.Equal(t, "../shared", target)
	files, err := Read(fsys, ".")
	require.NoError(t, err)
	assert.Equal(t, []string{"app/shared/x", "app/values.yaml", "shared/x", long}, files.Paths())
	assert.Equal(t, Tree{"shared/x": []byte("x"), "values.yaml": []byte("a: 1")}, files.Sub("app"))

	folder["shared/x"].ModTime, folder["shared/x"].Mode = time.Now(), 0o700
	again, err := Archive(folder)
	require.NoError(t, err)
	assert.Equal(t, data, again)

	_, err = OpenArchive(append(again, make([]byte, 10240)...))
	require.NoError(t, err, "padded, as by bsdtar")

	data[len(data)-6]++
	_, err = OpenArchive(data)
	requireProblem(t, err, "checksum")
}

func TestArchiveRefusesTooMuch(t *testing.T) {
	folder := NewFS()
	require.NoError(t, folder.AddFile("video.mp4", MaxBytes+1, func() ([]byte, error) { return nil, io.ErrNoProgress }))
	_, err := Archive(folder)
	requireProblem(t, err, `100 MiB unpacked, counting up to "video.mp4"`)
}

func TestBadTars(t *testing.T) {
	copies := func(kind byte) []tar.Header {
		headers := []tar.Header{file("a", 1<<20)}
		for i := range 100 {
			headers = append(headers, tar.Header{Typeflag: kind, Name: fmt.Sprint(i), Linkname: "a"})
		}
		return headers
	}
	for name, tc := range map[string]struct {
		headers []tar.Header
		want    string
	}{
		"entry above":           {[]tar.Header{file("a/../../x", 1)}, "points outside"},
		"entry above, Windows":  {[]tar.Header{file(`..\x`, 1)}, "points outside"},
		"absolute entry":        {[]tar.Header{file("/etc/x", 1)}, "points outside"},
		"link above":            {[]tar.Header{link("a/b", "../../x")}, "points outside"},
		"absolute link":         {[]tar.Header{link("a", "/etc/passwd")}, "points outside"},
		"link above, by a link": {[]tar.Header{link("a", "z/up/.."), link("z/up", "..")}, "points outside"},
		"entry through a link":  {[]tar.Header{link("a", "b"), file("a/x", 1)}, "more than one of"},
		"hard link above":       {[]tar.Header{{Typeflag: tar.TypeLink, Name: "a", Linkname: "../x"}}, "no file of the archive"},
		"dangling link":         {[]tar.Header{link("a", "b")}, "does not exist"},
		"loop":                  {[]tar.Header{link("a", "b"), link("b", "a")}, "loop"},
		"link to its folder":    {[]tar.Header{link("a", "."), link("b", ".")}, "loop"},
		"device":                {[]tar.Header{{Typeflag: tar.TypeChar, Name: "a"}}, "not a file"},
		"huge file":             {[]tar.Header{file("a", 1<<40)}, "100 MiB"},
		"cut short":             {[]tar.Header{file("a", 2<<20)}, "unexpected EOF"},
		"hard links multiply":   {copies(tar.TypeLink), "100 MiB"},
		"links multiply":        {copies(tar.TypeSymlink), "100 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readTar(makeTar(t, tc.headers...))
			requireProblem(t, err, tc.want)
		})
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEndlessTar(t *testing.T) {
	_, err := OpenTar(zeros{})
	requireProblem(t, err, "100 MiB")
}

func makeZip(t testing.TB, header zip.FileHeader, content string) []byte {
	var buf bytes.Buffer
	zw := zip.NewWriter(&buf)
	header.CompressedSize64 = uint64(len(content))
	w, err := zw.CreateRaw(&header)
	require.NoError(t, err)
	_, err = io.WriteString(w, content)
	require.NoError(t, err)
	require.NoError(t, zw.Close())
	return buf.Bytes()
}

func TestBadZips(t *testing.T) {
	for want, header := range map[string]zip.FileHeader{
		"points outside":  {Name: "../x", UncompressedSize64: 4},
		"100 MiB":         {Name: "x", UncompressedSize64: 1 << 63},
		"not a valid zip": {Name: "x", UncompressedSize64: 1},
	} {
		_, err := OpenZip(makeZip(t, header, "four"))
		requireProblem(t, err, want)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(makeTar(f, file("a/b", 3), link("c", "a/../a"), tar.Header{Typeflag: tar.TypeLink, Name: "d", Linkname: "a/b"}))
	f.Add(makeZip(f, zip.FileHeader{Name: "a/b", UncompressedSize64: 4}, "four"))
	f.Fuzz(func(t *testing.T, data []byte) {
		files, err := readTar(data)
		if fsys, zipErr := OpenZip(data); zipErr == nil {
			files, err = Read(fsys, ".")
		}
		if err != nil {
			require.ErrorAs(t, err, new(problem.Problem))
		}
		for name := range files {
			require.True(t, fs.ValidPath(name), name)
		}
	})
}

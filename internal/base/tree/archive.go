package tree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// Archive packs a folder as a tar.gz that depends only on its names, contents
// and links. It leaves out .git, and whatever is not a file, folder or link.
func Archive(fsys fs.FS) ([]byte, error) {
	var buf bytes.Buffer
	zw := gzip.NewWriter(&buf)
	tw := tar.NewWriter(zw)
	var used budget
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == ".git":
			return nil
		}
		return writeEntry(tw, fsys, name, entry, &used)
	})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(tw.Close(), zw.Close()); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

func writeEntry(tw *tar.Writer, fsys fs.FS, name string, entry fs.DirEntry, used *budget) error {
	header := &tar.Header{Name: name, Mode: 0o644}
	var data []byte
	switch mode := entry.Type(); {
	case mode.IsDir():
		header.Typeflag, header.Name, header.Mode = tar.TypeDir, name+"/", 0o755
	case mode&fs.ModeSymlink != 0:
		target, err := fs.ReadLink(fsys, name)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
	case mode.IsRegular():
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := used.spend(name, info.Size()); err != nil {
			return err
		}
		if data, err = fs.ReadFile(fsys, name); err != nil {
			return err
		}
		header.Typeflag, header.Size = tar.TypeReg, int64(len(data))
	default:
		return nil
	}
	if err := tw.WriteHeader(header); err != nil {
		return fmt.Errorf("archive %s: %w", name, err)
	}
	_, err := io.Copy(tw, bytes.NewReader(data))
	return err
}

// OpenArchive reads a tar.gz, as OpenTar does a tar.
func OpenArchive(data []byte) (fs.FS, error) {
	zr, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, badArchive(err)
	}
	return OpenTar(zr)
}

// budget counts unpacked bytes against MaxBytes.
type budget int64

func (b *budget) spend(name string, size int64) error {
	if size < 0 || size > MaxBytes-int64(*b) {
		return problem.Problem{
			Severity: problem.Error,
			Message:  fmt.Sprintf("the files hold more than %d MiB unpacked, counting up to %.200q", MaxBytes>>20, name),
			Fix:      "leave out what is not deployed",
		}
	}
	*b += budget(size)
	return nil
}

func badArchive(err error) error {
	if p, ok := errors.AsType[problem.Problem](err); ok {
		return p
	}
	return problem.Problem{Severity: problem.Error, Message: "bad archive: " + err.Error()}
}

package tree

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// maxStream bounds a tar with its headers, which hold no content but can be a bomb too.
const maxStream = 2 * MaxBytes

// OpenTar reads a tar into memory. It refuses more than MaxBytes and entries
// that point outside; a link that does so fails when followed. The result
// implements fs.ReadLinkFS, and every error is a problem.Problem.
func OpenTar(r io.Reader) (fs.FS, error) {
	u := unpacker{fs: NewFS()}
	stream := &io.LimitedReader{R: r, N: maxStream}
	err := u.readTar(tar.NewReader(stream))
	if err == nil {
		// A compressor checks its checksum only at the end. What follows that
		// is no fault: bsdtar pads with zeros what it writes to a pipe.
		if _, err = io.Copy(io.Discard, stream); errors.Is(err, gzip.ErrHeader) {
			err = nil
		}
	}
	if stream.N == 0 {
		err = fmt.Errorf("it unpacks to more than %d MiB", MaxBytes>>20)
	}
	if err != nil {
		return nil, badArchive(err)
	}
	return u.fs, nil
}

// OpenZip reads a zip, as OpenTar does a tar.
func OpenZip(data []byte) (fs.FS, error) {
	zr, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, badArchive(err)
	}
	u := unpacker{fs: NewFS()}
	for _, file := range zr.File {
		if err := u.readZipEntry(file); err != nil {
			return nil, badArchive(err)
		}
	}
	return u.fs, nil
}

type unpacker struct {
	fs   *FS
	used budget
}

func (u *unpacker) readTar(tr *tar.Reader) error {
	for {
		header, err := tr.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch name := entryName(header.Name); header.Typeflag {
		case tar.TypeXGlobalHeader:
		case tar.TypeDir:
			err = u.fs.AddDir(name)
		case tar.TypeSymlink:
			err = u.fs.AddLink(name, header.Linkname)
		case tar.TypeLink:
			err = u.addHardLink(name, entryName(header.Linkname))
		case tar.TypeReg:
			err = u.addFile(name, header.Size, tr)
		default:
			err = fmt.Errorf("entry %.200q is not a file, folder or link", name)
		}
		if err != nil {
			return err
		}
	}
}

func (u *unpacker) readZipEntry(file *zip.File) error {
	name := entryName(file.Name)
	if file.Mode().IsDir() {
		return u.fs.AddDir(name)
	}
	r, err := file.Open()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	if file.Mode()&fs.ModeSymlink == 0 {
		return u.addFile(name, file.FileInfo().Size(), r)
	}
	target, err := io.ReadAll(io.LimitReader(r, maxPath+1))
	if err == nil {
		err = u.used.spend(name, int64(len(target)))
	}
	if err != nil {
		return err
	}
	return u.fs.AddLink(name, string(target))
}

// addFile relies on r to fail if it holds more or less than size, as tar's and zip's readers do.
func (u *unpacker) addFile(name string, size int64, r io.Reader) error {
	if err := u.used.spend(name, size); err != nil {
		return err
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return u.fs.AddFile(name, size, func() ([]byte, error) { return data, nil })
}

func (u *unpacker) addHardLink(name, target string) error {
	n, err := u.fs.find("link", target, false)
	if err != nil || !n.mode.IsRegular() {
		return fmt.Errorf("link %.200q points to no file of the archive", name)
	}
	if err := u.used.spend(name, n.size); err != nil {
		return err
	}
	return u.fs.AddFile(name, n.size, n.read)
}

// entryName reads backslashes as separators, as Helm does for archives made on Windows.
func entryName(name string) string {
	return path.Clean(strings.ReplaceAll(name, `\`, "/"))
}

package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// modified is every entry's time. An archive takes only names and content from the disk.
var modified = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// entry is a file to pack, under its base name.
type entry struct {
	file string
	mode fs.FileMode
}

func (e entry) nameIn(folder string) string { return path.Join(folder, filepath.Base(e.file)) }

func (e entry) copyTo(w io.Writer) error {
	file, err := os.Open(e.file)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

func writeTarGz(w io.Writer, folder string, entries []entry) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, e := range entries {
		info, err := os.Stat(e.file)
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: e.nameIn(folder), Mode: int64(e.mode), Size: info.Size(), ModTime: modified}); err != nil {
			return err
		}
		if err := e.copyTo(archive); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, folder string, entries []entry) error {
	archive := zip.NewWriter(w)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.nameIn(folder), Method: zip.Deflate, Modified: modified}
		header.SetMode(e.mode)
		content, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if err := e.copyTo(content); err != nil {
			return err
		}
	}
	return archive.Close()
}

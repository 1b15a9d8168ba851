package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/slipway-cd/slipway/tools/image"
)

// buildArchives writes the programs of each platform, the charts, and their checksums.
func buildArchives(ctx context.Context, r request) error {
	return staged(r.out, func(s *stage) error {
		for _, t := range r.targets {
			if err := packPrograms(ctx, s, t); err != nil {
				return err
			}
		}
		for _, chart := range []string{"deploy/slipway-agent", "deploy/slipway-worker"} {
			if err := packChart(s, chart, r.version); err != nil {
				return err
			}
		}
		return s.writeSums("slipway_" + r.version + "_checksums.txt")
	})
}

func packPrograms(ctx context.Context, s *stage, t target) error {
	extension, write, packages := ".tar.gz", writeTarGz, "./cmd/..."
	if t.os == "windows" {
		extension, write, packages = ".zip", writeZip, "./cmd/slipway"
	}
	dir, err := t.compile(ctx, packages, s.dir)
	if err != nil {
		return err
	}
	built, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var programs []string
	for _, program := range built {
		programs = append(programs, filepath.Join(dir, program.Name()))
	}
	texts, err := readEntries(0o644, "LICENSE", "README.md")
	if err != nil {
		return err
	}
	binaries, err := readEntries(0o755, programs...)
	if err != nil {
		return err
	}
	return s.write(t.name()+extension, func(w io.Writer) error { return write(w, t.name(), append(texts, binaries...)) })
}

// entry is a file to pack.
type entry struct {
	name string
	mode fs.FileMode
	data []byte
}

// readEntries takes only base names and content from the disk.
func readEntries(mode fs.FileMode, files ...string) ([]entry, error) {
	var entries []entry
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{filepath.Base(file), mode, data})
	}
	return entries, nil
}

func writeTarGz(w io.Writer, folder string, entries []entry) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, e := range entries {
		header := &tar.Header{Name: path.Join(folder, e.name), Mode: int64(e.mode), Size: int64(len(e.data)), ModTime: image.Modified}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, folder string, entries []entry) error {
	archive := zip.NewWriter(w)
	for _, e := range entries {
		header := &zip.FileHeader{Name: path.Join(folder, e.name), Method: zip.Deflate, Modified: image.Modified}
		header.SetMode(e.mode)
		content, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := content.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

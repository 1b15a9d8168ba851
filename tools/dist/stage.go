package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// stage is a folder for files that are being built, and for what they are built from.
type stage struct {
	dir   string
	names []string
	// sums lists the files as sha256sum does.
	sums []byte
}

// staged puts nothing in out until build has written every file. It prints their paths.
func staged(out string, build func(*stage) error) error {
	if err := os.MkdirAll(out, 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(out, ".building-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &stage{dir: dir}
	if err := build(s); err != nil {
		return err
	}
	for _, name := range s.names {
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(out, name)); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
	}
	return nil
}

func (s *stage) write(name string, content func(io.Writer) error) error {
	file, err := os.Create(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(content(io.MultiWriter(file, hash)), file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	s.names, s.sums = append(s.names, name), fmt.Appendf(s.sums, "%x  %s\n", hash.Sum(nil), name)
	return nil
}

// writeSums adds a file with the checksums of those before it.
func (s *stage) writeSums(name string) error {
	return s.write(name, func(w io.Writer) error {
		_, err := w.Write(s.sums)
		return err
	})
}

package worker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/term"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/embedded"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

// readBackup copies a backup's files into draft: from a folder, or for "-" from a tar on stdin.
func readBackup(ctx context.Context, from string, stdin io.Reader, draft string) error {
	if from != "-" {
		return readFolder(from, draft)
	}
	if file, ok := stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return errors.New("stdin is a terminal: redirect it from the tar, and give kubectl or docker no -t")
	}
	// A writer that stalls must not keep a signal from ending this process.
	read := make(chan error, 1)
	go func() { read <- readTar(stdin, draft) }()
	select {
	case err := <-read:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func readFolder(dir, draft string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w: name a backup's folder, or give its tar on stdin with -", err)
	}
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(takeFile(entry.Name(), file, draft), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func readTar(in io.Reader, draft string) error {
	archive := tar.NewReader(in)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if errors.Is(err, tar.ErrHeader) {
			return errors.New("stdin is not a plain tar: if the backup was compressed or encrypted, undo that first")
		}
		if err != nil {
			return fmt.Errorf("read the tar: %w", err)
		}
		if header.Typeflag == tar.TypeDir {
			continue
		}
		if err := takeFile(path.Clean(header.Name), archive, draft); err != nil {
			return err
		}
	}
}

// takeFile writes one file of a backup to draft. It refuses any that a backup does not hold.
func takeFile(name string, content io.Reader, draft string) error {
	switch name {
	case storeFile, identity.KeyFile, api.ConfigFile:
		file, err := os.OpenFile(filepath.Join(draft, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return fmt.Errorf("copy %s: %w", name, err)
		}
		return nil
	case storeFile + "-wal", embedded.DatabaseFile:
		// A backup has these empty. In a copy of a data folder, the log holds part of the store.
		if _, err := io.ReadFull(content, make([]byte, 1)); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return fmt.Errorf("%q is not a file of a backup: give what `slipway-worker backup` wrote", name)
}

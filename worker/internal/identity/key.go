package identity

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// KeyFile is the name of the hub's key in a data folder.
const KeyFile = "hub.key"

// ReadKeys reads a file of the hub's keys.
func ReadKeys(path string) (*seal.Keys, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the hub's key: %w", err)
	}
	keys, err := seal.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

// MakeKey writes a new key to path, and returns it.
func MakeKey(path string) (*seal.Keys, error) {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = writeFile(path, []byte(seal.NewKey()))
	}
	if err != nil {
		return nil, fmt.Errorf("make the hub's key: %w", err)
	}
	return ReadKeys(path)
}

// AppendKey adds a new key to a file of keys, and returns its ID. It writes in
// place, so the file keeps its owner, its mode, and any link or mount that leads to it.
func AppendKey(path string) (id string, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return "", err
	}
	if _, err := seal.Parse(string(text)); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	line := seal.NewKey()
	added, err := seal.Parse(line)
	if err != nil {
		return "", err
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		line = "\n" + line
	}
	if _, err = file.WriteString(line); err == nil {
		err = file.Sync()
	}
	if err != nil {
		// Half a line would make the whole file unreadable.
		return "", errors.Join(err, file.Truncate(int64(len(text))))
	}
	return added.IDs()[0], nil
}

// DropKeys takes the keys with the given IDs out of a file of keys, all at once.
func DropKeys(path string, ids []string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var kept []byte
	for _, line := range strings.Fields(string(text)) {
		key, err := seal.Parse(line)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if !slices.Contains(ids, key.IDs()[0]) {
			kept = append(kept, line+"\n"...)
		}
	}
	return writeFile(path, kept)
}

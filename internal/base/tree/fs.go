package tree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// MaxEntries is the most files, folders and links that an FS may hold.
	MaxEntries = 500_000
	// maxPath is in bytes, and maxHops counts the links that one path may pass: both as on Linux.
	maxPath = 4096
	maxHops = 40
)

var (
	// ErrOutside is the cause when a path passes a link that leaves its FS.
	ErrOutside = errors.New("a link points outside the repository or archive")
	// ErrLinkLoop is the cause when links lead back to themselves.
	ErrLinkLoop = errors.New("links form a loop")

	errIsDir = errors.New("is a folder")
)

// FS is a read-only file system whose names are in memory and whose contents
// are read on demand. Links are followed, but never out of it. Once built, it
// is safe for concurrent use.
type FS struct {
	root    *node
	entries int
}

var (
	_ fs.ReadLinkFS = (*FS)(nil)
	_ fs.ReadDirFS  = (*FS)(nil)
	_ fs.StatFS     = (*FS)(nil)
)

type node struct {
	mode     fs.FileMode
	size     int64
	read     func() ([]byte, error)
	target   string
	children map[string]*node
	// unavailable, if set, is the error of each look into the folder.
	unavailable error
}

// UnavailableError is the cause when a path leads into a folder whose contents could not be had.
type UnavailableError struct{ Err error }

func (e UnavailableError) Error() string { return e.Err.Error() }
func (e UnavailableError) Unwrap() error { return e.Err }

// NewFS returns an empty FS.
func NewFS() *FS { return &FS{root: newDir()} }

func newDir() *node { return &node{mode: fs.ModeDir | 0o755, children: map[string]*node{}} }

// AddFile adds a file, and the folders above it. Each Open calls read.
func (f *FS) AddFile(name string, size int64, read func() ([]byte, error)) error {
	return f.add(name, &node{mode: 0o644, size: size, read: read})
}

// AddLink adds a symbolic link, and the folders above it.
func (f *FS) AddLink(name, target string) error {
	if len(target) > maxPath {
		return fmt.Errorf("link %.100q has a target of more than %d bytes", name, maxPath)
	}
	return f.add(name, &node{mode: fs.ModeSymlink | 0o777, size: int64(len(target)), target: target})
}

// AddDir adds a folder, and those above it.
func (f *FS) AddDir(name string) error { return f.add(name, newDir()) }

// MarkUnavailable makes each look into a folder fail with cause. The folder itself is still listed.
func (f *FS) MarkUnavailable(dir string, cause error) error {
	n, err := f.find("mark", dir, false)
	if err == nil {
		n.unavailable = UnavailableError{cause}
	}
	return err
}

// add lets a file replace an earlier one of its name, as tar does.
func (f *FS) add(name string, n *node) error {
	switch {
	case name == "." && n.mode.IsDir():
		return nil
	case len(name) > maxPath:
		return fmt.Errorf("path %.100q… is longer than %d bytes", name, maxPath)
	case name == "." || !fs.ValidPath(name):
		return fmt.Errorf("path %q points outside, or is not a clean UTF-8 path", name)
	}
	dir, parts := f.root, strings.Split(name, "/")
	for i, part := range parts {
		next := n
		if i < len(parts)-1 {
			next = newDir()
		}
		switch old := dir.children[part]; {
		case old == nil:
			if f.entries++; f.entries > MaxEntries {
				return fmt.Errorf("there are more than %d files and folders", MaxEntries)
			}
		case old.mode.Type() != next.mode.Type():
			return fmt.Errorf("path %q is more than one of file, folder and link", path.Join(parts[:i+1]...))
		case old.mode.IsDir():
			next = old
		}
		dir.children[part], dir = next, next
	}
	return nil
}

// find walks name as a kernel would: ".." in a link's target leads to the real parent.
func (f *FS) find(op, name string, followLast bool) (*node, error) {
	fail := func(err error) (*node, error) { return nil, &fs.PathError{Op: op, Path: name, Err: err} }
	if !fs.ValidPath(name) {
		return fail(fs.ErrInvalid)
	}
	trail, rest := []*node{f.root}, strings.Split(name, "/")
	for hops := 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		switch n := trail[len(trail)-1].children[part]; {
		case part == "" || part == ".":
		case part == ".." && len(trail) == 1:
			return fail(ErrOutside)
		case part == "..":
			trail = trail[:len(trail)-1]
		case trail[len(trail)-1].unavailable != nil:
			return fail(trail[len(trail)-1].unavailable)
		case n == nil:
			return fail(fs.ErrNotExist)
		case n.mode&fs.ModeSymlink == 0 || (len(rest) == 0 && !followLast):
			trail = append(trail, n)
		case path.IsAbs(n.target):
			return fail(ErrOutside)
		case hops == maxHops:
			return fail(ErrLinkLoop)
		default:
			hops++
			rest = append(strings.Split(n.target, "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

// Open implements fs.FS.
func (f *FS) Open(name string) (fs.File, error) {
	n, err := f.find("open", name, true)
	if err != nil {
		return nil, err
	}
	if n.unavailable != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: n.unavailable}
	}
	if n.mode.IsDir() {
		return &openDir{info: info{path.Base(name), n}, rest: n.list()}, nil
	}
	data, err := n.read()
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return &openFile{Reader: bytes.NewReader(data), info: info{path.Base(name), n}}, nil
}

// ReadDir implements fs.ReadDirFS.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	n, err := f.find("readdir", name, true)
	if err != nil {
		return nil, err
	}
	if !n.mode.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: errors.New("not a folder")}
	}
	if n.unavailable != nil {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: n.unavailable}
	}
	return n.list(), nil
}

// Stat implements fs.StatFS. It reads no content.
func (f *FS) Stat(name string) (fs.FileInfo, error) { return f.stat("stat", name, true) }

// Lstat implements fs.ReadLinkFS.
func (f *FS) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, false) }

func (f *FS) stat(op, name string, follow bool) (fs.FileInfo, error) {
	n, err := f.find(op, name, follow)
	if err != nil {
		return nil, err
	}
	return info{path.Base(name), n}, nil
}

// ReadLink implements fs.ReadLinkFS.
func (f *FS) ReadLink(name string) (string, error) {
	n, err := f.find("readlink", name, false)
	if err != nil {
		return "", err
	}
	if n.mode&fs.ModeSymlink == 0 {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return n.target, nil
}

func (n *node) list() []fs.DirEntry {
	entries := make([]fs.DirEntry, 0, len(n.children))
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		entries = append(entries, fs.FileInfoToDirEntry(info{name, n.children[name]}))
	}
	return entries
}

type info struct {
	name string
	node *node
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.node.size }
func (i info) Mode() fs.FileMode  { return i.node.mode }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.node.mode.IsDir() }
func (i info) Sys() any           { return nil }

type openFile struct {
	*bytes.Reader
	info info
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *openFile) Close() error               { return nil }

type openDir struct {
	info info
	rest []fs.DirEntry
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.info.name, Err: errIsDir}
}

func (d *openDir) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(d.rest) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.rest) {
		n = len(d.rest)
	}
	entries := d.rest[:n:n]
	d.rest = d.rest[n:]
	return entries, nil
}

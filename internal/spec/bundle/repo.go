package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
)

// maxHops is how many links one path may pass, as on Linux.
const maxHops = 40

// Repo reads a repository. It follows links itself, and never out of the
// repository or into .git, so it is safe over a folder on disk.
//
// Its errors are a problem.Problem where the repository is at fault,
// fs.ErrNotExist, or else a failure to read that may pass.
type Repo struct{ fsys fs.FS }

// NewRepo returns a Repo. Links are seen if fsys is an fs.ReadLinkFS.
func NewRepo(fsys fs.FS) Repo { return Repo{fsys} }

// resolve returns the path with no link in it that name leads to.
func (r Repo) resolve(name string) (string, fs.FileInfo, error) {
	resolved, rest, hops := ".", strings.Split(name, "/"), 0
	for len(rest) > 0 {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) || path.Base(next) == ".git" {
			if hops > 0 {
				return "", nil, fault(name, "the link leaves the repository", "commit the file itself")
			}
			return "", nil, fault(name, "the path is outside the repository, or not UTF-8", "start from the repository's root, and choose folders with --path")
		}
		info, err := fs.Lstat(r.fsys, next)
		switch {
		case err != nil:
			return "", nil, err
		case info.Mode()&fs.ModeSymlink == 0 && !info.IsDir() && len(rest) > 0:
			return "", nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		case info.Mode()&fs.ModeSymlink == 0:
			resolved = next
			continue
		}
		target, err := fs.ReadLink(r.fsys, next)
		if err != nil {
			return "", nil, err
		}
		if path.IsAbs(target) {
			return "", nil, fault(name, "the link leaves the repository", "commit the file itself, or make the link relative")
		}
		if hops++; hops > maxHops {
			return "", nil, fault(name, "links form a loop", "remove one of them")
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	info, err := fs.Lstat(r.fsys, resolved)
	return resolved, info, err
}

// Stat describes what name leads to.
func (r Repo) Stat(name string) (fs.FileInfo, error) {
	_, info, err := r.resolve(name)
	return info, err
}

// Open implements fs.FS.
func (r Repo) Open(name string) (fs.File, error) {
	resolved, _, err := r.resolve(name)
	if err != nil {
		return nil, err
	}
	return r.fsys.Open(resolved)
}

// ReadFile returns a regular file of at most tree.MaxBytes.
func (r Repo) ReadFile(name string) ([]byte, error) {
	resolved, info, err := r.resolve(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fault(name, "this is not a file", "")
	case info.Size() > tree.MaxBytes:
		return nil, fault(name, fmt.Sprintf("the file is over %d MiB", tree.MaxBytes>>20), "")
	}
	return fs.ReadFile(r.fsys, resolved)
}

// Missing returns the fix for a path that is not there: a neighbour with a name like it.
func (r Repo) Missing(name string) string {
	entries, _ := fs.ReadDir(r, path.Dir(name)) // without neighbours there is no guess
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return problem.Suggest(path.Base(name), names)
}

// isProblem tells a fault of the repository from a failure that may pass.
func isProblem(err error) bool {
	_, ok := errors.AsType[problem.Problem](err)
	return ok
}

func fault(file, message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Error, File: file, Message: message, Fix: fix}
}

func warning(file, message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Warning, File: file, Message: message, Fix: fix}
}

// Within reports whether name is dir or lies under it. Both are clean.
func Within(name, dir string) bool {
	if dir == "." {
		return name != ".." && !strings.HasPrefix(name, "../")
	}
	return name == dir || strings.HasPrefix(name, dir+"/")
}

// Clean returns a path as a config gives it, relative and tidy: "/a/./b/" is "a/b", and "" is ".".
func Clean(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

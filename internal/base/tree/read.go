package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// Read returns the files under dir, with each link replaced by what it points
// to. It is for an FS of this package, which keeps links inside. More than
// MaxBytes, a missing dir and a bad link are each a problem.Problem.
func Read(fsys fs.FS, dir string) (Tree, error) {
	r := reader{fsys: fsys, top: dir, files: Tree{}}
	err := r.read(".")
	for _, cause := range []error{ErrOutside, ErrLinkLoop, fs.ErrNotExist, fs.ErrInvalid} {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, cause) {
			return nil, problem.Problem{Severity: problem.Error, Message: fmt.Sprintf("%.200q: %v", pathErr.Path, cause)}
		}
	}
	if err != nil {
		return nil, err
	}
	return r.files, nil
}

type reader struct {
	fsys    fs.FS
	top     string
	files   Tree
	used    budget
	visited int
}

func (r *reader) read(name string) error {
	// Links to folders can multiply a few entries without end.
	if r.visited++; r.visited > MaxEntries {
		return problem.Problem{Severity: problem.Error, Message: fmt.Sprintf("links make more than %d files and folders", MaxEntries)}
	}
	full := path.Join(r.top, name)
	info, err := fs.Stat(r.fsys, full)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		if name == "." {
			return problem.Problem{Severity: problem.Error, Message: fmt.Sprintf("%.200q is not a folder", full)}
		}
		if err := r.used.spend(full, info.Size()); err != nil {
			return err
		}
		r.files[name], err = fs.ReadFile(r.fsys, full)
		return err
	}
	entries, err := fs.ReadDir(r.fsys, full)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := r.read(path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

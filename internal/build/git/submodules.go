package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/slipway-cd/slipway/internal/base/outbound"
)

// A submodule is fetched when something first looks into it. So one that no bundle
// reads costs nothing, though its host hangs or it is too large.

const (
	maxSubmodules = 200
	// maxHops is how many links one path may pass, as in tree.FS.
	maxHops = 40
)

// submodule is one that has yet to be fetched.
type submodule struct {
	commit plumbing.Hash
	// parent is the repository that names it, and parentDir is where that one lies.
	parent    Request
	parentDir string
}

// Open implements fs.FS.
func (w *worktree) Open(name string) (fs.File, error) { return read(w, name, true, w.files.Open) }

// ReadDir implements fs.ReadDirFS.
func (w *worktree) ReadDir(name string) ([]fs.DirEntry, error) {
	return read(w, name, true, w.files.ReadDir)
}

// Stat implements fs.StatFS.
func (w *worktree) Stat(name string) (fs.FileInfo, error) { return read(w, name, true, w.files.Stat) }

// Lstat implements fs.ReadLinkFS.
func (w *worktree) Lstat(name string) (fs.FileInfo, error) {
	return read(w, name, false, w.files.Lstat)
}

// ReadLink implements fs.ReadLinkFS.
func (w *worktree) ReadLink(name string) (string, error) {
	return read(w, name, false, w.files.ReadLink)
}

// read calls op once every submodule that name leads into has been fetched, or has failed.
// Unless enter is set, op only describes the last element of name, as it is.
func read[T any](w *worktree, name string, enter bool, op func(string) (T, error)) (T, error) {
	for {
		w.mu.RLock()
		dir, found := w.pendingOn(name, enter)
		if !found {
			defer w.mu.RUnlock()
			return op(name)
		}
		w.mu.RUnlock()
		if err := w.fill(dir); err != nil {
			var none T
			return none, err
		}
	}
}

// pendingOn follows a path and its links to the first submodule that has yet to be fetched.
// It gives up on a path that is at fault, which tree.FS then reports.
func (w *worktree) pendingOn(name string, enter bool) (dir string, found bool) {
	if len(w.pending) == 0 {
		return "", false
	}
	at, rest := ".", strings.Split(name, "/")
	for hops := 0; len(rest) > 0 && hops <= maxHops; {
		next := path.Join(at, rest[0])
		if rest = rest[1:]; len(rest) == 0 && !enter {
			break
		}
		if _, ok := w.pending[next]; ok {
			return next, true
		}
		if target, err := w.files.ReadLink(next); err == nil {
			hops++
			rest = append(strings.Split(target, "/"), rest...)
		} else {
			at = next
		}
	}
	return "", false
}

// fill fetches a submodule. If that fails, so does each look into its folder.
func (w *worktree) fill(dir string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	sub, ok := w.pending[dir]
	if !ok {
		return nil // Another reader came first.
	}
	delete(w.pending, dir)
	if err := w.addSubmodule(w.ctx, dir, sub); err != nil {
		return w.files.MarkUnavailable(dir, outbound.About(fmt.Sprintf("submodule %q", dir), err))
	}
	return nil
}

// addSubmodule leaves empty, as Git does, one that .gitmodules lacks or marks `update = none`.
func (w *worktree) addSubmodule(ctx context.Context, dir string, sub submodule) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	urls, err := w.submoduleURLs(sub.parentDir)
	url, listed := urls[dir]
	if err != nil || !listed {
		return err
	}
	if w.submodules++; w.submodules > maxSubmodules {
		return permanent(fmt.Sprintf("the source reads more than %d submodules", maxSubmodules), "narrow its paths")
	}
	req := sub.parent
	req.Ref = sub.commit.String()
	if req.URL, err = submoduleURL(sub.parent.URL, url); err == nil {
		_, err = w.addRepository(ctx, req, dir)
	}
	return err
}

// submoduleURLs reads dir's .gitmodules, and gives each URL by its folder.
func (w *worktree) submoduleURLs(dir string) (map[string]string, error) {
	urls := map[string]string{}
	file, err := w.files.Open(path.Join(dir, ".gitmodules"))
	if errors.Is(err, fs.ErrNotExist) {
		return urls, nil
	}
	if errors.Is(err, errDamaged) {
		return nil, err
	}
	modules := config.New()
	// The parser's error may quote a URL's password.
	if err != nil || config.NewDecoder(file).Decode(modules) != nil {
		return nil, permanent(".gitmodules cannot be read", "check it with `git config --file .gitmodules --list`")
	}
	for _, module := range modules.Section("submodule").Subsections {
		if module.Option("update") != "none" {
			urls[path.Join(dir, module.Option("path"))] = module.Option("url")
		}
	}
	return urls, nil
}

package git

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/slipway-cd/slipway/internal/base/tree"
)

const maxSubject = 200

// Checkout is the files of one commit.
type Checkout struct {
	Commit string
	// Subject is the first line of the commit's message, less control characters.
	Subject string
	// FS has submodules in place, reads contents on demand, implements
	// fs.ReadLinkFS, and follows no link out of the repository.
	// The first look into a submodule fetches it, and each gives the error if that failed.
	FS fs.FS

	work *worktree
}

// Close lets the cache drop the objects behind FS.
func (c *Checkout) Close() error {
	w := c.work
	if w == nil {
		return nil // It was not fetched through a cache.
	}
	w.cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, store := range w.stores {
		store.release()
	}
	w.stores = nil
	return nil
}

// Fetch returns the commit that the request names now. Its submodules are fetched within ctx too.
func (c *Cache) Fetch(ctx context.Context, req Request) (*Checkout, error) {
	w := &worktree{cache: c, files: tree.NewFS(), pending: map[string]submodule{}}
	w.ctx, w.cancel = context.WithCancel(ctx)
	commit, err := w.addRepository(ctx, req, ".")
	checkout := &Checkout{FS: w, work: w}
	if err != nil {
		_ = checkout.Close()
		return nil, err
	}
	checkout.Commit, checkout.Subject = commit.Hash.String(), subject(commit.Message)
	return checkout, nil
}

func subject(message string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	line = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
	return strings.TrimSpace(fmt.Sprintf("%.*s", maxSubject, line))
}

// worktree lays a repository and its submodules out in one file system.
type worktree struct {
	cache *Cache
	// ctx is that of Fetch, until the checkout is closed: a read of an fs.FS has none of its own.
	ctx    context.Context
	cancel context.CancelFunc

	mu    sync.RWMutex
	files *tree.FS
	// pending is by folder.
	pending    map[string]submodule
	stores     []*objects
	entries    int
	submodules int
}

// gitlink is a submodule's place and commit.
type gitlink struct {
	dir    string
	commit plumbing.Hash
}

func (w *worktree) addRepository(ctx context.Context, req Request, dir string) (*object.Commit, error) {
	var commit object.Commit
	var links []gitlink
	err := w.cache.withCommit(ctx, req, func(m *mirror, s *session, hash plumbing.Hash) (err error) {
		m.objects.retain()
		w.stores = append(w.stores, m.objects)
		if err := m.objects.decode(hash, &commit); err != nil {
			return err
		}
		if err := m.objects.verify(s.refs, req, &commit, dir != "."); err != nil {
			return err
		}
		links, err = w.addTree(ctx, m.objects, commit.TreeHash, dir)
		return err
	})
	for _, link := range links {
		w.pending[link.dir] = submodule{commit: link.commit, parent: req, parentDir: dir}
	}
	return &commit, about(req, err)
}

// addTree also proves that the store has every object of the tree.
func (w *worktree) addTree(ctx context.Context, store *objects, hash plumbing.Hash, dir string) ([]gitlink, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var t object.Tree
	if err := store.decode(hash, &t); err != nil {
		return nil, err
	}
	// Counted here too, because the FS does not count a name that is given twice.
	if w.entries += len(t.Entries); w.entries > tree.MaxEntries {
		return nil, permanent(fmt.Sprintf("it holds more than %d files and folders", tree.MaxEntries), "deploy from a smaller repository")
	}
	var links []gitlink
	for _, entry := range t.Entries {
		if entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return nil, permanent(fmt.Sprintf("folder %q has an entry named %.200q", dir, entry.Name), "check it with `git fsck`")
		}
		// io/fs has no way to name a file that is not UTF-8.
		name := path.Join(dir, strings.ToValidUTF8(entry.Name, "\ufffd"))
		if err := w.addEntry(store, name, entry); err != nil {
			return nil, err
		}
		if entry.Mode == filemode.Submodule {
			links = append(links, gitlink{name, entry.Hash})
		}
		if entry.Mode == filemode.Dir {
			below, err := w.addTree(ctx, store, entry.Hash, name)
			if err != nil {
				return nil, err
			}
			links = append(links, below...)
		}
	}
	return links, nil
}

func (w *worktree) addEntry(store *objects, name string, entry object.TreeEntry) (err error) {
	read := func() ([]byte, error) {
		_, data, err := store.get(entry.Hash)
		return data, err
	}
	switch blob, held := store.lookup(entry.Hash); {
	case entry.Mode == filemode.Dir || entry.Mode == filemode.Submodule:
		err = w.files.AddDir(name)
	case !held:
		return store.damage(entry.Hash, plumbing.ErrObjectNotFound)
	case entry.Mode == filemode.Symlink:
		target, readErr := read()
		if readErr != nil {
			return readErr
		}
		err = w.files.AddLink(name, string(target))
	default:
		err = w.files.AddFile(name, blob.size, read)
	}
	if err != nil {
		return permanent(err.Error(), "")
	}
	return nil
}

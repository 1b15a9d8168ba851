package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/tree"
)

const (
	maxSubmodules = 200
	maxSubject    = 200
)

// Checkout is the files of one commit.
type Checkout struct {
	Commit string
	// Subject is the first line of the commit's message, less control characters.
	Subject string
	// FS has submodules in place, reads contents on demand, implements
	// fs.ReadLinkFS, and follows no link out of the repository.
	// Reading a submodule that could not be fetched gives the error of that fetch.
	FS fs.FS

	stores []*objects
}

// Close lets the cache drop the objects behind FS.
func (c *Checkout) Close() error {
	for _, store := range c.stores {
		store.release()
	}
	c.stores = nil
	return nil
}

// Fetch returns the commit that the request names now, with its submodules.
func (c *Cache) Fetch(ctx context.Context, req Request) (*Checkout, error) {
	b := builder{cache: c, files: tree.NewFS()}
	commit, err := b.addRepository(ctx, req, ".")
	checkout := &Checkout{FS: b.files, stores: b.stores}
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

// builder lays a repository and its submodules out in one file system.
type builder struct {
	cache      *Cache
	files      *tree.FS
	stores     []*objects
	entries    int
	submodules int
}

// gitlink is a submodule's place and commit.
type gitlink struct {
	dir    string
	commit plumbing.Hash
}

func (b *builder) addRepository(ctx context.Context, req Request, dir string) (*object.Commit, error) {
	var commit object.Commit
	var links []gitlink
	err := b.cache.withCommit(ctx, req, func(m *mirror, hash plumbing.Hash) (err error) {
		m.objects.retain()
		b.stores = append(b.stores, m.objects)
		if err := m.objects.decode(hash, &commit); err != nil {
			return err
		}
		links, err = b.addTree(ctx, m.objects, commit.TreeHash, dir)
		return err
	})
	if err == nil && len(links) > 0 {
		err = b.addSubmodules(ctx, req, dir, links)
	}
	return &commit, about(req, err)
}

// addTree also proves that the store has every object of the tree.
func (b *builder) addTree(ctx context.Context, store *objects, hash plumbing.Hash, dir string) ([]gitlink, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var t object.Tree
	if err := store.decode(hash, &t); err != nil {
		return nil, err
	}
	// Counted here too, because the FS does not count a name that is given twice.
	if b.entries += len(t.Entries); b.entries > tree.MaxEntries {
		return nil, permanent(fmt.Sprintf("it holds more than %d files and folders", tree.MaxEntries), "deploy from a smaller repository")
	}
	var links []gitlink
	for _, entry := range t.Entries {
		if entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return nil, permanent(fmt.Sprintf("folder %q has an entry named %.200q", dir, entry.Name), "check it with `git fsck`")
		}
		// io/fs has no way to name a file that is not UTF-8.
		name := path.Join(dir, strings.ToValidUTF8(entry.Name, "\ufffd"))
		if err := b.addEntry(store, name, entry); err != nil {
			return nil, err
		}
		if entry.Mode == filemode.Submodule {
			links = append(links, gitlink{name, entry.Hash})
		}
		if entry.Mode == filemode.Dir {
			below, err := b.addTree(ctx, store, entry.Hash, name)
			if err != nil {
				return nil, err
			}
			links = append(links, below...)
		}
	}
	return links, nil
}

func (b *builder) addEntry(store *objects, name string, entry object.TreeEntry) (err error) {
	read := func() ([]byte, error) {
		_, data, err := store.get(entry.Hash)
		return data, err
	}
	switch blob, held := store.lookup(entry.Hash); {
	case entry.Mode == filemode.Dir || entry.Mode == filemode.Submodule:
		err = b.files.AddDir(name)
	case !held:
		return store.damage(entry.Hash, plumbing.ErrObjectNotFound)
	case entry.Mode == filemode.Symlink:
		target, readErr := read()
		if readErr != nil {
			return readErr
		}
		err = b.files.AddLink(name, string(target))
	default:
		err = b.files.AddFile(name, blob.size, read)
	}
	if err != nil {
		return permanent(err.Error(), "")
	}
	return nil
}

// addSubmodules leaves empty, as Git does, one that .gitmodules lacks or marks `update = none`.
// One that cannot be fetched fails only those who read it.
func (b *builder) addSubmodules(ctx context.Context, parent Request, dir string, links []gitlink) error {
	urls, err := b.submoduleURLs(dir)
	if err != nil {
		return err
	}
	for _, link := range links {
		url, ok := urls[link.dir]
		if !ok {
			continue
		}
		if b.submodules++; b.submodules > maxSubmodules {
			return permanent(fmt.Sprintf("there are more than %d submodules", maxSubmodules), "")
		}
		req := parent
		req.Ref = link.commit.String()
		if req.URL, err = submoduleURL(parent.URL, url); err == nil {
			_, err = b.addRepository(ctx, req, link.dir)
		}
		if err == nil {
			continue
		}
		err = outbound.About(fmt.Sprintf("submodule %q", link.dir), err)
		if ctx.Err() != nil {
			return err
		}
		if err := b.files.MarkUnavailable(link.dir, err); err != nil {
			return err
		}
	}
	return nil
}

// submoduleURLs reads dir's .gitmodules, and gives each URL by its folder.
func (b *builder) submoduleURLs(dir string) (map[string]string, error) {
	urls := map[string]string{}
	file, err := b.files.Open(path.Join(dir, ".gitmodules"))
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

// Package git reads commits from Git remotes, over HTTP(S), SSH and Git's
// own protocol, with go-git's codecs and without the git program.
//
// A fetch asks for one commit, less what earlier fetches brought. Only
// Contains, a short commit, or a server that will not serve a commit by its
// hash brings a repository's history. Every call lists the remote's refs first,
// so the cache serves nobody whom the remote would refuse.
//
// An error that retrying cannot mend is a problem.Problem.
package git

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	// Each mirror holds a file open.
	maxMirrors = 256
	// maxIndexBytes bounds the memory of the mirrors, but for the one that was used last.
	maxIndexBytes = 64 << 20
	maxIdle       = 7 * 24 * time.Hour
)

// Cache keeps what it fetched for as long as the process runs. It is safe for concurrent use.
type Cache struct {
	dir    string
	tokens outbound.AppTokens

	mu      sync.Mutex
	mirrors map[mirrorKey]*mirror
}

type mirrorKey struct {
	workspace, url string
	history        bool
}

// Request names a commit of a remote.
type Request struct {
	// Workspace keeps what is cached apart from that of the others.
	Workspace string
	URL       string
	// Ref is a branch, a tag, a name that begins with "refs/", or a full or
	// short commit. Empty means the remote's default branch.
	Ref string
	// Credentials is asked for each URL, a submodule's too. It may be nil.
	Credentials credential.Lookup
	// Admit, if set, is asked before each URL is reached, a submodule's too.
	Admit func(url string) error
	// Verify, if set, is given the commit that Fetch finds, and each submodule's, before any of its files is read.
	Verify func(signature.GitCommit) error
}

// NewCache returns a cache that takes its disk space from dir, or from the
// system's temporary folder if dir is empty. Its files have no names and are
// encrypted with keys that are only in memory, so nothing outlives the process.
func NewCache(dir string) *Cache {
	return &Cache{dir: dir, mirrors: map[mirrorKey]*mirror{}}
}

// Head returns the commit that the request names now. Unless that is given as
// a short commit, it only lists the remote's refs.
func (c *Cache) Head(ctx context.Context, req Request) (string, error) {
	commit, err := c.head(ctx, req)
	if err != nil {
		return "", about(req, err)
	}
	return commit.String(), nil
}

func (c *Cache) head(ctx context.Context, req Request) (plumbing.Hash, error) {
	s, err := c.open(ctx, req)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	s.close()
	found, err := resolve(s.refs, req.Ref)
	if errors.Is(err, errNeedsHistory) {
		err = c.withHistory(ctx, req, func(m *mirror) (err error) {
			found.commit, err = m.objects.findCommit(req.Ref)
			return err
		})
	}
	return found.commit, err
}

// Contains reports whether commit is ancestor itself or descends from it. Both
// may be short. A commit that is on none of the remote's branches and tags,
// such as one not pushed yet, gives false.
func (c *Cache) Contains(ctx context.Context, req Request, ancestor, commit string) (bool, error) {
	var contains bool
	err := c.withHistory(ctx, req, func(m *mirror) (err error) {
		contains, err = m.objects.descends(ancestor, commit)
		return err
	})
	return contains, about(req, err)
}

// withCommit calls use with a mirror that holds the request's commit, and the tags that vouch for it.
func (c *Cache) withCommit(ctx context.Context, req Request, use func(*mirror, *session, plumbing.Hash) error) error {
	err := c.withMirror(ctx, req, false, func(m *mirror, s *session) error {
		commit, err := m.fetchCommit(ctx, s, req)
		if err != nil {
			return err
		}
		return use(m, s, commit)
	})
	if !errors.Is(err, errNeedsHistory) {
		return err
	}
	return c.withMirror(ctx, req, true, func(m *mirror, s *session) error {
		if err := m.fetchHistory(ctx, s); err != nil {
			return err
		}
		commit, err := m.objects.findCommit(req.Ref)
		if err != nil {
			return err
		}
		return use(m, s, commit)
	})
}

// withHistory calls use with a mirror that holds all branches and tags.
func (c *Cache) withHistory(ctx context.Context, req Request, use func(*mirror) error) error {
	return c.withMirror(ctx, req, true, func(m *mirror, s *session) error {
		if err := m.fetchHistory(ctx, s); err != nil {
			return err
		}
		return use(m)
	})
}

// withMirror runs use once more, on an empty mirror, if the first is damaged.
// That also serves a remote whose incremental packs lack something.
func (c *Cache) withMirror(ctx context.Context, req Request, history bool, use func(*mirror, *session) error) error {
	attempt := func() error {
		s, err := c.open(ctx, req)
		if err != nil {
			return err
		}
		defer s.close()
		m, err := c.acquire(mirrorKey{req.Workspace, req.URL, history})
		if err != nil {
			return err
		}
		defer m.objects.release()
		return use(m, s)
	}
	if err := attempt(); !errors.Is(err, errDamaged) {
		return err
	}
	return attempt()
}

// acquire returns a mirror whose objects the caller must release.
func (c *Cache) acquire(key mirrorKey) (*mirror, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for k, m := range c.mirrors {
		if m.spent() || time.Since(m.used) > maxIdle {
			c.drop(k)
		}
	}
	m := c.mirrors[key]
	if m == nil {
		objects, err := newObjects(c.dir)
		if err != nil {
			return nil, err
		}
		m = newMirror(objects)
		c.mirrors[key] = m
	}
	m.used = time.Now()
	m.objects.retain()
	c.trim(key)
	return m, nil
}

// trim drops the mirrors that were used longest ago, until those beside keep are within the limits.
func (c *Cache) trim(keep mirrorKey) {
	others := slices.DeleteFunc(slices.Collect(maps.Keys(c.mirrors)), func(k mirrorKey) bool { return k == keep })
	slices.SortFunc(others, func(a, b mirrorKey) int { return c.mirrors[b].used.Compare(c.mirrors[a].used) })
	count, bytes := 1, 0
	for _, key := range others {
		size := c.mirrors[key].objects.indexBytes()
		if count == maxMirrors || bytes+size > maxIndexBytes {
			c.drop(key)
			continue
		}
		count, bytes = count+1, bytes+size
	}
}

func (c *Cache) drop(key mirrorKey) {
	c.mirrors[key].objects.release()
	delete(c.mirrors, key)
}

// Close gives the disk space back, once the open checkouts are closed too.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.mirrors {
		c.drop(key)
	}
}

func about(req Request, err error) error {
	return outbound.About("repository "+credential.Redact(req.URL), err)
}

func permanent(message, fix string) error {
	return problem.Problem{Severity: problem.Error, Message: message, Fix: fix}
}

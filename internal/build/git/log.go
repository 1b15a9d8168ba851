package git

import (
	"context"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// maxWalked bounds how far back Log looks from each end.
const maxWalked = 20_000

// Commit is one entry of a log. Its text is without control characters.
type Commit struct {
	Hash, Author, Subject string
	Time                  time.Time
}

// Log returns the commits that lead to one, and not to another, newest first. It gives none if either is unknown.
func (c *Cache) Log(ctx context.Context, req Request, from, to string) ([]Commit, error) {
	var log []Commit
	err := c.withHistory(ctx, req, func(m *mirror) (err error) {
		log, err = m.objects.log(plumbing.NewHash(from), plumbing.NewHash(to))
		return err
	})
	return log, about(req, err)
}

func (o *objects) log(from, to plumbing.Hash) ([]Commit, error) {
	if o.kind(from) != plumbing.CommitObject {
		return nil, nil // It was pushed over, and all of the history would pass for new.
	}
	seen := map[plumbing.Hash]bool{}
	if err := o.walk(from, seen, func(plumbing.Hash, *object.Commit) {}); err != nil {
		return nil, err
	}
	var log []Commit
	err := o.walk(to, seen, func(hash plumbing.Hash, c *object.Commit) {
		log = append(log, Commit{Hash: hash.String(), Author: subject(c.Author.Name), Subject: subject(c.Message), Time: c.Committer.When})
	})
	slices.SortStableFunc(log, func(a, b Commit) int { return b.Time.Compare(a.Time) })
	return log, err
}

// walk visits a commit and its ancestors, but for those that have been seen.
func (o *objects) walk(start plumbing.Hash, seen map[plumbing.Hash]bool, visit func(plumbing.Hash, *object.Commit)) error {
	walked := 0
	for queue := []plumbing.Hash{start}; len(queue) > 0 && walked < maxWalked; queue = queue[1:] {
		hash := queue[0]
		if seen[hash] || o.kind(hash) != plumbing.CommitObject {
			continue
		}
		seen[hash] = true
		walked++
		var c object.Commit
		if err := o.decode(hash, &c); err != nil {
			return err
		}
		visit(hash, &c)
		queue = append(queue, c.ParentHashes...)
	}
	return nil
}

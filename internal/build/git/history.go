package git

import (
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// findCommit returns the one commit whose hash begins with prefix.
func (o *objects) findCommit(prefix string) (plumbing.Hash, error) {
	hash, err := o.matchCommit(prefix)
	if err == nil && hash.IsZero() {
		err = permanent(fmt.Sprintf("there is no branch, tag or commit %q", prefix), "check that it was pushed")
	}
	return hash, err
}

// matchCommit is findCommit, but gives the zero hash where there is none.
func (o *objects) matchCommit(prefix string) (plumbing.Hash, error) {
	if !commitPattern.MatchString(prefix) {
		return plumbing.ZeroHash, permanent(fmt.Sprintf("%q is not a commit", prefix), "give 4 to 40 hexadecimal digits")
	}
	prefix = strings.ToLower(prefix)
	o.mu.RLock()
	defer o.mu.RUnlock()
	var found plumbing.Hash
	for hash, s := range o.index {
		if s.kind != plumbing.CommitObject || !strings.HasPrefix(hash.String(), prefix) {
			continue
		}
		if !found.IsZero() {
			return plumbing.ZeroHash, permanent("several commits begin with "+prefix, "give more digits")
		}
		found = hash
	}
	return found, nil
}

// descends reports whether ancestor is reached from commit.
func (o *objects) descends(ancestor, commit string) (bool, error) {
	goal, err := o.matchCommit(ancestor)
	if err != nil || goal.IsZero() {
		return false, err
	}
	start, err := o.matchCommit(commit)
	if err != nil || start.IsZero() {
		return false, err
	}
	seen := map[plumbing.Hash]bool{}
	for queue := []plumbing.Hash{start}; len(queue) > 0; queue = queue[1:] {
		hash := queue[0]
		if hash == goal {
			return true, nil
		}
		// A remote that is itself a shallow clone lacks the oldest parents.
		if seen[hash] || o.kind(hash) != plumbing.CommitObject {
			continue
		}
		seen[hash] = true
		var c object.Commit
		if err := o.decode(hash, &c); err != nil {
			return false, err
		}
		queue = append(queue, c.ParentHashes...)
	}
	return false, nil
}

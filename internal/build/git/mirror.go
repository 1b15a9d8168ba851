package git

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

const (
	// maxHaves keeps the remote's acknowledgements, unread while we write, within a pipe's buffer.
	maxHaves = 256
	// slack is how far a mirror may grow, beyond doubling, before it is started afresh.
	slack = 64 << 20
)

// mirror holds either single commits of one remote, or its whole history.
type mirror struct {
	objects *objects
	// used is guarded by the cache's lock.
	used time.Time
	// firstSize is the size after the first download.
	firstSize atomic.Int64

	// turn admits one download at a time, and guards tips.
	turn chan struct{}
	// tips are the commits whose downloads were completed, oldest first.
	tips []plumbing.Hash
}

func newMirror(objects *objects) *mirror {
	return &mirror{objects: objects, turn: make(chan struct{}, 1)}
}

// spent reports whether the mirror is damaged, or mostly holds what old commits left.
func (m *mirror) spent() bool {
	first := m.firstSize.Load()
	return m.objects.damaged.Load() || first > 0 && m.objects.size.Load() > 2*first+slack
}

// fetchCommit brings one commit without its ancestors, and the tags that vouch for it.
func (m *mirror) fetchCommit(ctx context.Context, s *session, req Request) (plumbing.Hash, error) {
	t, err := resolve(s.refs, req.Ref)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	tips := []tip{t}
	for _, name := range vouchingTags(s.refs, req, t.commit) {
		tips = append(tips, named(s.refs, name))
	}
	err = m.download(ctx, s, tips, s.refs.Capabilities.Supports(capability.Shallow))
	if err != nil && !t.listed && ctx.Err() == nil && !errors.Is(err, errDamaged) {
		err = errNeedsHistory
	}
	return t.commit, err
}

func (m *mirror) fetchHistory(ctx context.Context, s *session) error {
	var tips []tip
	for name := range s.refs.References {
		if strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") {
			tips = append(tips, named(s.refs, name))
		}
	}
	return m.download(ctx, s, tips, false)
}

func (m *mirror) download(ctx context.Context, s *session, tips []tip, shallow bool) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	held := make(map[plumbing.Hash]bool, len(m.tips))
	for _, hash := range m.tips {
		held[hash] = true
	}
	req := packRequest{shallow: shallow}
	var brought []plumbing.Hash
	for _, t := range tips {
		// A commit may have come before its tag, or without it.
		if _, stored := m.objects.lookup(t.want); held[t.commit] && (stored || t.want == t.commit) {
			continue
		}
		if !t.listed && !s.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
			return errNeedsHistory
		}
		req.wants = append(req.wants, t.want)
		if !held[t.commit] {
			held[t.commit], brought = true, append(brought, t.commit)
		}
	}
	if len(req.wants) == 0 {
		return nil
	}
	for _, hash := range slices.Backward(m.tips) {
		if len(req.haves) < maxHaves && m.objects.kind(hash) == plumbing.CommitObject {
			req.haves = append(req.haves, hash)
		}
	}
	if err := s.download(ctx, req, m.objects); err != nil {
		if len(m.tips) == 0 && m.objects.size.Load() > 0 {
			// Downloads that never complete must not hold on to the disk.
			m.objects.damaged.Store(true)
		}
		return err
	}
	m.tips = append(m.tips, brought...)
	m.firstSize.CompareAndSwap(0, m.objects.size.Load())
	return nil
}

package fetch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/build/images"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// polledImages keeps what registries last told each source's poll, so that they are asked less often than Git.
type polledImages struct {
	mu      sync.Mutex
	answers map[rollout.SourceID]imageAnswer
}

// imageAnswer holds while the questions are the same, and the source has seen nothing new:
// another worker may have fetched later images than these.
type imageAnswer struct {
	questions []imageQuestion
	seen      string
	until     time.Time

	resolved []source.Image
	err      error
}

type imageQuestion struct {
	image      source.Image
	credential credential.Credential
}

func (p *polledImages) resolve(ctx context.Context, src store.Source, a access) ([]source.Image, error) {
	if len(src.Spec.Images) == 0 {
		return nil, nil
	}
	now := time.Now()
	answer := imageAnswer{seen: src.Poll.Seen, until: now.Add(src.Spec.ImageInterval())}
	for _, image := range src.Spec.Images {
		answer.questions = append(answer.questions, imageQuestion{image, a.lookup.For(ctx, images.URL(image))})
	}
	p.mu.Lock()
	last := p.answers[src.ID]
	p.mu.Unlock()
	// An answer that would outlast a new one was given under a longer interval.
	fresh := now.Before(last.until) && !last.until.After(answer.until)
	if fresh && last.seen == answer.seen && slices.Equal(last.questions, answer.questions) {
		return last.resolved, last.err
	}

	answer.resolved, answer.err = a.resolveImages(ctx, src.Spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answers == nil {
		p.answers = map[rollout.SourceID]imageAnswer{}
	}
	maps.DeleteFunc(p.answers, func(_ rollout.SourceID, old imageAnswer) bool { return old.until.Before(now) })
	p.answers[src.ID] = answer
	return answer.resolved, answer.err
}

// forget keeps a poll from taking an answer older than a fetch for news.
func (p *polledImages) forget(id rollout.SourceID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.answers, id)
}

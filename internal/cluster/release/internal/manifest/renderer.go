package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slipway-cd/slipway/internal/base/child"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// renderTime bounds one rendering. Its lookups have as long again.
	renderTime = 30 * time.Second
	// idleTime is how long a child waits for the next rendering.
	idleTime = 5 * time.Second
	// largeContent is the size from which a rendering is sure to take much of a child's memory.
	largeContent = 8 << 20
)

var (
	// ErrInterrupted is a rendering that failed through no fault of the bundle.
	ErrInterrupted = errors.New("rendering was interrupted")
	// ErrRunaway is a rendering that was stopped at a limit on memory or time.
	ErrRunaway = errors.New("rendering was stopped")
	// ErrTooLarge is a result that the parent process is not given.
	ErrTooLarge = errors.New("too large")
)

// Renderer renders in child processes, since nothing else can stop a template. It is safe for concurrent use.
type Renderer struct {
	pool   *child.Pool[order, outcome]
	limits child.Limits
	// large lets large content render one at a time, since the parent holds much of it too.
	large *semaphore.Weighted
}

// NewRenderer returns a renderer that leaves a quarter of memory to its own process.
// It has two children, so that one runaway chart holds up no other.
func NewRenderer(memory int64) *Renderer {
	return newRenderer(child.Limits{Memory: memory / 8 * 3, Time: renderTime, Children: 2, Idle: idleTime})
}

func newRenderer(limits child.Limits) *Renderer {
	return &Renderer{pool: job.Pool(limits), limits: limits, large: semaphore.NewWeighted(1)}
}

// Render renders as Helm 4 does, with Helm 3's library. docs/charts.md lists the exceptions.
// If a template failed because the cluster did, the error is a *LookupError.
func (r *Renderer) Render(ctx context.Context, req Request) (*Rendered, error) {
	in, err := orderOf(req)
	if err != nil {
		return nil, err
	}
	if sizeOfContent(req.Content) > largeContent {
		if err := r.large.Acquire(ctx, 1); err != nil {
			return nil, r.explain(err, nil)
		}
		defer r.large.Release(1)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	lookups := &relay{cluster: req.Cluster, check: req.CheckLookup, filterSecrets: req.FilterSecrets, timeLeft: r.limits.Time, stop: stop}
	out, err := r.pool.Do(ctx, in, func(url []byte) []byte { return lookups.answer(ctx, string(url)) })
	switch {
	case ctx.Err() != nil:
		return nil, r.explain(context.Cause(ctx), nil)
	case err != nil:
		return nil, r.explain(err, lookups.failure)
	case out.LookupFailure != "":
		return nil, &LookupError{Text: out.LookupFailure, Cause: lookups.failure}
	case out.Excess != "":
		return nil, fmt.Errorf("%w: %s", ErrTooLarge, out.Excess)
	}
	var rendered Rendered
	if err := json.Unmarshal(out.Rendered, &rendered); err != nil {
		return nil, fmt.Errorf("decode what was rendered: %w", err)
	}
	return &rendered, nil
}

func sizeOfContent(content assignment.Content) int {
	size := len(content.Manifests)
	for _, data := range content.Chart {
		size += len(data)
	}
	return size
}

// explain says whose fault it is that a child gave no outcome.
func (r *Renderer) explain(err, lastLookup error) error {
	_, refused := errors.AsType[*child.WorkError](err)
	died, hasDied := errors.AsType[*child.DiedError](err)
	switch {
	case refused, isLookupError(err), errors.Is(err, ErrRunaway):
		return err
	case errors.Is(err, child.ErrMemory):
		return fmt.Errorf("%w at its limit of %d MiB of memory: look for a count, a loop or a file that is too large, or raise the agent's memory limit",
			ErrRunaway, r.limits.Memory>>20)
	case errors.Is(err, child.ErrTime) && lastLookup != nil:
		// The child spent its time in waiting to ask again.
		return &LookupError{Text: "the cluster did not answer a template's lookup", Cause: lastLookup}
	case errors.Is(err, child.ErrTime):
		return fmt.Errorf("%w at its limit of %s: look for a loop or an include that does not end", ErrRunaway, r.limits.Time)
	case hasDied && died.Crashed:
		return fmt.Errorf("the chart cannot be rendered: %w", err)
	default:
		return fmt.Errorf("%w: %w", ErrInterrupted, err)
	}
}

package planner

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

// changesAhead is how many changes are held at once. Each has all of its cluster's values.
const changesAhead = 128

// changes yields each cluster's change as that member, in order, or an error. It works them out on every core.
func (j *Job) changes(ctx context.Context, clusters []store.Cluster, m store.Member) iter.Seq2[*Change, error] {
	return func(yield func(*Change, error) bool) {
		for chunk := range slices.Chunk(clusters, changesAhead) {
			changes := make([]*Change, len(chunk))
			var group errgroup.Group
			lanes := min(runtime.GOMAXPROCS(0), len(chunk))
			for lane := range lanes {
				group.Go(func() (err error) {
					defer recoverAs(&err)
					for i := lane; i < len(chunk) && err == nil; i += lanes {
						changes[i], err = j.Change(ctx, chunk[i], m)
					}
					return err
				})
			}
			if err := group.Wait(); err != nil {
				yield(nil, err)
				return
			}
			for _, change := range changes {
				if !yield(change, nil) {
					return
				}
			}
		}
	}
}

// recoverAs lets a panic fail one plan, as it would on the caller's goroutine,
// and not the hub. Its value is dropped: it may hold anything.
func recoverAs(err *error) {
	if recover() != nil {
		*err = fmt.Errorf("planning panicked:\n%s", debug.Stack())
	}
}

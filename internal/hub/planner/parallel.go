package planner

import (
	"fmt"
	"iter"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

// ahead is how many results are held at once. A cluster's change has all of its values.
const ahead = 128

// each yields what work returns for each cluster, in order, or an error. It works on every core.
func each[T any](clusters []store.Cluster, work func(store.Cluster) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for chunk := range slices.Chunk(clusters, ahead) {
			results := make([]T, len(chunk))
			var group errgroup.Group
			lanes := min(runtime.GOMAXPROCS(0), len(chunk))
			for lane := range lanes {
				group.Go(func() (err error) {
					defer recoverAs(&err)
					for i := lane; i < len(chunk); i += lanes {
						if results[i], err = work(chunk[i]); err != nil {
							return fmt.Errorf("plan the cluster %s: %w", chunk[i].Name, err)
						}
					}
					return nil
				})
			}
			if err := group.Wait(); err != nil {
				yield(*new(T), err)
				return
			}
			for _, result := range results {
				if !yield(result, nil) {
					return
				}
			}
		}
	}
}

// gather returns the bundles that work names for any of the clusters, in order.
func gather(clusters []store.Cluster, work func(store.Cluster) ([]string, error)) ([]string, error) {
	named := map[string]bool{}
	for bundles, err := range each(clusters, work) {
		if err != nil {
			return nil, err
		}
		for _, bundle := range bundles {
			named[bundle] = true
		}
	}
	return slices.Sorted(maps.Keys(named)), nil
}

// exists reports whether work names a bundle for any of the clusters. It stops at the first.
func exists(clusters []store.Cluster, work func(store.Cluster) ([]string, error)) (bool, error) {
	for bundles, err := range each(clusters, work) {
		if err != nil || len(bundles) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// recoverAs lets a panic fail one plan, as it would on the caller's goroutine,
// and not the hub. Its value is dropped: it may hold anything.
func recoverAs(err *error) {
	if recover() != nil {
		*err = fmt.Errorf("planning panicked:\n%s", debug.Stack())
	}
}

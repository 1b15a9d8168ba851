package store

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

func sourceNumber(n int) rollout.SourceID {
	return rollout.SourceID{Workspace: "default", Name: fmt.Sprint("source-", n)}
}

func TestATransactionWritesNothingOutsideItsScope(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	for name, write := range map[string]func(*Tx) error{
		"another source": func(tx *Tx) error { return tx.PutSource(ctx, Source{ID: sourceNumber(2)}) },
		"its record":     func(tx *Tx) error { return tx.PutAssigned(ctx, rollout.Unassigned(c.ID, sourceNumber(2))) },
		"a cluster":      func(tx *Tx) error { return tx.PutCluster(ctx, c) },
		"a report":       func(tx *Tx) error { return tx.PutReport(ctx, c, wire.Report{}) },
		"a setting":      func(tx *Tx) error { return Settings.Put(ctx, tx, "", "a", nil) },
	} {
		assert.ErrorContains(t, f.UpdateSource(ctx, sourceNumber(1), write), "would change something else", name)
	}
	assert.Empty(t, got(f.Sources(ctx, "default")))
}

func TestPostgresRunsOtherScopesBesideATransaction(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	require.NoError(t, f.UpdateSource(ctx, sourceNumber(1), func(tx *Tx) error {
		require.NoError(t, tx.PutAssigned(ctx, rollout.Unassigned(c.ID, sourceNumber(1))))
		// Each of these would wait until its statement timed out.
		require.NoError(t, f.UpdateSource(ctx, sourceNumber(2), func(tx *Tx) error { return tx.PutAssigned(ctx, rollout.Unassigned(c.ID, sourceNumber(2))) }))
		require.NoError(t, f.UpdateCluster(ctx, c.ID, func(tx *Tx) error { return tx.NoteCheckIn(ctx, c) }))
		return f.See(ctx, map[digest.Digest]time.Time{c.CredentialHash: moment})
	}))
}

// Sources count in the records of two clusters, as does the whole store. Check-ins take the same rows in another order.
func TestScopesLoseNoUpdate(t *testing.T) {
	f, ctx := open(t), t.Context()
	fleet, counted := []Cluster{f.cluster("a"), f.cluster("b")}, [2]atomic.Int64{}
	add := func(source int) func(*Tx) error {
		return func(tx *Tx) error {
			for _, c := range fleet {
				a, err := tx.Assigned(ctx, c.ID, sourceNumber(source))
				if err != nil {
					return err
				}
				a.Record.Generation++
				a.Standing.Attempts++
				if err := tx.PutAssigned(ctx, a); err != nil {
					return err
				}
			}
			return nil
		}
	}
	var all sync.WaitGroup
	for seed := range uint64(6) {
		worker, random := f.anotherWorker(), rand.New(rand.NewPCG(seed, 0))
		all.Go(func() {
			for range 20 {
				n := random.IntN(2)
				switch random.IntN(4) {
				case 0:
					assert.NoError(t, worker.UpdateCluster(ctx, fleet[n].ID, func(tx *Tx) error { return tx.ClearBackoff(ctx, fleet[n].ID) }))
					continue
				case 1:
					assert.NoError(t, worker.Update(ctx, add(n)))
				default:
					assert.NoError(t, worker.UpdateSource(ctx, sourceNumber(n), add(n)))
				}
				counted[n].Add(1)
			}
		})
	}
	all.Wait()
	for n := range counted {
		for _, c := range fleet {
			assert.Equal(t, counted[n].Load(), got(f.Assigned(ctx, c.ID, sourceNumber(n))).Record.Generation)
		}
	}
}

func TestPostgresRunsATransactionAgainAfterADeadlock(t *testing.T) {
	f, ctx := open(t), t.Context()
	blobs := []digest.Digest{"a", "b"}
	f.update(func(tx *Tx) error { return tx.PutBlobs(ctx, "default", map[digest.Digest][]byte{"a": {1}, "b": {2}}) })
	var (
		all, holding sync.WaitGroup
		runs         atomic.Int64
	)
	holding.Add(len(blobs))
	for i := range blobs {
		hold := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		all.Go(func() {
			assert.NoError(t, f.UpdateSource(ctx, sourceNumber(i), func(tx *Tx) error {
				runs.Add(1)
				err := tx.PutBlob(ctx, "default", blobs[i], nil)
				if hold(); err != nil {
					return err
				}
				return tx.PutBlob(ctx, "default", blobs[1-i], nil)
			}))
		})
	}
	all.Wait()
	assert.Greater(t, runs.Load(), int64(len(blobs)))
}

func TestManyRecordsAreWrittenAsEachWouldBe(t *testing.T) {
	f, ctx := open(t), t.Context()
	var fleet []Cluster
	for i := range 23 {
		fleet = append(fleet, f.cluster(fmt.Sprint(i)))
	}
	blobs := map[digest.Digest][]byte{}
	for i := range 300 {
		blobs[digest.Digest(fmt.Sprint(i))] = []byte{byte(i)}
	}
	for _, first := range []int{0, 7} {
		var records []rollout.Assigned
		for i, c := range fleet {
			a := rollout.Unassigned(c.ID, shop)
			for n := range 15 {
				a.Record.Entries = append(a.Record.Entries, rollout.Entry{Content: digest.Digest(fmt.Sprint(first + i + n))})
			}
			records = append(records, a)
		}
		f.update(func(tx *Tx) error { return tx.PutAssigned(ctx, records...) })
		f.update(func(tx *Tx) error { return tx.PutBlobs(ctx, "default", blobs) })
		for i, c := range fleet {
			assert.Equal(t, records[i].Record, got(f.Assigned(ctx, c.ID, shop)).Record)
			for _, n := range []int{-1, 0, 14, 15} {
				_, err := f.GrantedBlob(ctx, c, digest.Digest(fmt.Sprint(first+i+n)))
				assert.Equal(t, n == 0 || n == 14, err == nil, "cluster %d, blob %d", i, n)
			}
		}
	}
}

// BenchmarkWrites has three workers store check-ins of different clusters, and on PostgreSQL puts 5 ms into each round trip.
// Under "one lock" each takes the whole store's.
func BenchmarkWrites(b *testing.B) {
	f, ctx := open(b), b.Context()
	fleet := make([]Cluster, 200)
	for i := range fleet {
		fleet[i] = f.cluster(fmt.Sprint(i))
	}
	if server != nil {
		link := faults.NewLink(b, server.Address)
		link.Delay(2500 * time.Microsecond)
		far, err := url.Parse(f.location)
		require.NoError(b, err)
		far.Host = link.Address
		f.location = far.String()
	}
	workers := []fixture{f.anotherWorker(), f.anotherWorker(), f.anotherWorker()}
	var generation atomic.Int64
	for name, scopeOf := range map[string]func(string) scope{"one lock": func(string) scope { return wholeStore }, "by cluster": clusterScope} {
		b.Run(name, func(b *testing.B) {
			var (
				all  sync.WaitGroup
				done atomic.Int64
			)
			for i := range 10 * len(workers) {
				all.Go(func() {
					for done.Add(1) <= int64(b.N) {
						n := generation.Add(1)
						c := fleet[int(n)%len(fleet)]
						report := wire.Report{Sources: []wire.SourceReport{{Source: "shop", Generation: n, Releases: make([]wire.ReleaseStatus, 50)}}}
						assert.NoError(b, workers[i%len(workers)].Store.update(ctx, scopeOf(c.ID), func(tx *Tx) error {
							if err := tx.PutReport(ctx, c, report); err != nil {
								return err
							}
							return tx.NoteCheckIn(ctx, c)
						}))
					}
				})
			}
			all.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
		})
	}
}

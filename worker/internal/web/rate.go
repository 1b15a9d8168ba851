package web

import (
	"context"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

const (
	// patience is how long a request waits for its turn before it is refused,
	// so a caller that sends one at a time is slowed, and never refused.
	patience = time.Second
	// remembered bounds each table of buckets. Forgetting a bucket only fills it.
	remembered = 1 << 15
)

// limiter rations requests. A whole fleet may share its address with strangers,
// behind a NAT or a balancer, so nothing that a stranger does is held against
// a request that proves itself.
type limiter struct {
	// tokens counts every request of a token or an agent's credential.
	tokens *buckets
	// tokenless counts the joins and webhooks that were accepted, by route and
	// address. Ten thousand agents that wait for approval send a thousand a second.
	tokenless *buckets
	// strangers counts the requests that proved nothing, by address.
	strangers *buckets
}

func newLimiter() limiter {
	return limiter{tokens: newBuckets(200, 2_000), tokenless: newBuckets(2_000, 20_000), strangers: newBuckets(10, 100)}
}

func (l limiter) limit(h Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request) (err error) {
		ctx, from := r.Context(), network(r)
		switch token := Bearer(r); {
		case token != "":
			key := sha256.Sum256([]byte(token))
			if err := l.tokens.await(ctx, key); err != nil {
				return err
			}
			if err = h(w, r); transport.StatusOf(err) == http.StatusUnauthorized {
				l.tokens.forget(key)
			}
		case r.Method == http.MethodPost:
			// Counted afterwards, when it is known not to be a stranger's.
			bucket := l.tokenless.of([2]any{r.Pattern, from})
			if bucket.Tokens() < 1 {
				return tooMany("this address is over the limit of %v such requests a second", bucket.Limit())
			}
			if err = h(w, r); err == nil {
				bucket.Reserve()
			}
		default:
			err = h(w, r)
		}
		// The answer is late but the same: an agent that is renewing its credential acts on it.
		if transport.StatusOf(err) == http.StatusUnauthorized && !l.strangers.of(from).Allow() {
			sleep(ctx, patience)
		}
		return err
	}
}

func tooMany(format string, args ...any) error {
	return Refuse(http.StatusTooManyRequests, format+": try again shortly", args...)
}

// buckets holds the token buckets of the callers that were seen last.
type buckets struct {
	rate  rate.Limit
	burst int

	mu    sync.Mutex
	byKey *lru.Cache
}

func newBuckets(perSecond rate.Limit, burst int) *buckets {
	return &buckets{rate: perSecond, burst: burst, byKey: lru.New(remembered)}
}

func (b *buckets) of(key any) *rate.Limiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	known, _ := b.byKey.Get(key)
	bucket, ok := known.(*rate.Limiter)
	if !ok {
		bucket = rate.NewLimiter(b.rate, b.burst)
		b.byKey.Add(key, bucket)
	}
	return bucket
}

func (b *buckets) forget(key any) { b.byKey.Remove(key) }

// await waits for a caller's turn, unless that is too far off.
func (b *buckets) await(ctx context.Context, key any) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if b.of(key).Wait(waiting) != nil {
		return tooMany("this token is over the limit of %v requests a second", b.rate)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Address returns the address of a request's peer, which may be a proxy.
// Headers are not believed: any caller can write them.
func Address(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // The hub listens on TCP.
	return peer.Addr().Unmap()
}

// network is an IPv4 address, or the /64 of which one IPv6 host may use any.
func network(r *http.Request) netip.Prefix {
	address := Address(r)
	prefix, _ := address.Prefix(min(address.BitLen(), 64)) // The length is in range.
	return prefix
}

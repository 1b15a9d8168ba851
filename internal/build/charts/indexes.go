package charts

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/slipway-cd/slipway/internal/base/cache"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// cachedIndexBytes bounds the parsed indexes. One takes about a fifth of the size of its file.
const cachedIndexBytes = 32 << 20

// Indexes keeps the indexes of Helm repositories for many resolvers. Each use asks the repository whether
// its index has changed, so no answer is stale, and nobody is served whom the repository would refuse.
type Indexes struct {
	cache *cache.Cache[indexKey, *cachedIndex]
}

// indexKey has the credential, since a repository may show each user another index.
type indexKey struct {
	workspace, address string
	credential         credential.Credential
}

type cachedIndex struct {
	// turn admits one request at a time, and guards last.
	turn chan struct{}
	last indexAnswer
	// requests counts those that have been started.
	requests atomic.Int64
	bytes    atomic.Int64
}

// indexAnswer is what a repository has served.
type indexAnswer struct {
	// request is the number of the last request that confirmed the answer.
	request            int64
	etag, lastModified string
	digest             digest.Digest
	index              index
	// problem is why the answer is no index.
	problem error
}

// NewIndexes returns an empty cache.
func NewIndexes() *Indexes {
	return &Indexes{cache.New[indexKey](cachedIndexBytes, func(c *cachedIndex) int { return int(c.bytes.Load()) })}
}

// readIndex returns the index at address as it is now. repo is its repository's URL.
func (r *Resolver) readIndex(ctx context.Context, repo, address string) (index, error) {
	key := indexKey{r.workspace, address, r.creds.For(ctx, address)}
	cached, err := r.shared.cache.Get(key, func() (*cachedIndex, error) { return &cachedIndex{turn: make(chan struct{}, 1)}, nil })
	if err != nil {
		return index{}, err
	}
	earlier := cached.requests.Load()
	select {
	case cached.turn <- struct{}{}:
		defer func() { <-cached.turn }()
	case <-ctx.Done():
		return index{}, ctx.Err()
	}
	// A request that started while this caller waited is as good as its own.
	if cached.last.request <= earlier {
		request := cached.requests.Add(1)
		answer, err := r.requestIndex(ctx, repo, address, cached.last)
		if err != nil {
			return index{}, err
		}
		answer.request = request
		cached.last = answer
		cached.bytes.Store(int64(answer.index.size()))
		r.shared.cache.Add(key, cached)
	}
	return cached.last.index, cached.last.problem
}

// requestIndex downloads an index only if it differs from the last, or the server cannot tell. It parses only one that differs.
func (r *Resolver) requestIndex(ctx context.Context, repo, address string, last indexAnswer) (indexAnswer, error) {
	req, err := newRequest(ctx, address, anyType)
	if err != nil {
		return indexAnswer{}, err
	}
	if last.etag != "" {
		req.Header.Set("If-None-Match", last.etag)
	} else if last.lastModified != "" {
		req.Header.Set("If-Modified-Since", last.lastModified)
	}
	resp, err := r.client(ctx, repo).Do(req)
	if err != nil {
		return indexAnswer{}, outbound.Explain(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusNotModified && last.digest != "" {
		return last, nil
	}
	if err := outbound.Status(resp); err != nil {
		return indexAnswer{}, err
	}
	data, err := outbound.ReadBody(resp, tree.MaxBytes)
	if err != nil {
		return indexAnswer{}, err
	}
	answer := last
	if d := digest.Of(data); d != last.digest {
		answer = indexAnswer{digest: d}
		answer.index, answer.problem = parseIndex(data)
	}
	answer.etag, answer.lastModified = resp.Header.Get("ETag"), resp.Header.Get("Last-Modified")
	if answer.lastModified == resp.Header.Get("Date") {
		// The time counts in seconds, so it would not show another change in this one.
		answer.lastModified = ""
	}
	return answer, nil
}

package outbound

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// maxWait keeps one wrong header from stopping a source for long.
const maxWait = 10 * time.Minute

// registryWait is for a registry that does not say how long to wait, as many do not.
const registryWait = time.Minute

// rateLimits is the process's, since a poll, a fetch and a notification each make a new client.
var rateLimits limits

// limits remembers when each request that a server has put off may be made again.
type limits struct {
	mu    sync.Mutex
	until map[limitKey]time.Time
}

// limitKey has the credentials, so that one caller's spent quota holds up no other.
type limitKey struct {
	url        string
	home, sent credential.Credential
}

func (l *limits) admit(key limitKey, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := l.until[key]; now.Before(until) {
		return fmt.Errorf("the server limits its rate, and is not asked again before %s", until.UTC().Format("15:04:05 MST"))
	}
	return nil
}

func (l *limits) note(key limitKey, wait time.Duration, now time.Time) {
	if wait <= 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.until == nil {
		l.until = map[limitKey]time.Time{}
	}
	maps.DeleteFunc(l.until, func(_ limitKey, until time.Time) bool { return until.Before(now) })
	l.until[key] = now.Add(min(wait, maxWait))
}

// askedWait reads Retry-After, in seconds or as a date, or else the end of a spent quota of GitHub's.
func askedWait(resp *http.Response, now time.Time) time.Duration {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusForbidden {
		return 0
	}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(after); err == nil {
		return date.Sub(now)
	}
	if reset, err := strconv.ParseInt(resp.Header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && quotaSpent(resp) {
		return time.Unix(reset, 0).Sub(now)
	}
	return 0
}

func quotaSpent(resp *http.Response) bool { return resp.Header.Get("X-Ratelimit-Remaining") == "0" }

// tooQuick tells a rate limit from a refusal. GitHub answers both with 403, and
// may name a secondary limit in the body alone.
func tooQuick(resp *http.Response) bool {
	if resp.Header.Get("Retry-After") != "" || quotaSpent(resp) {
		return true
	}
	start, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
	return bytes.Contains(start, []byte("rate limit"))
}

package signature

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// Verifier is told of all that one fetch takes. Each method returns a Refusal for content that must not be read.
// A nil Verifier requires and records nothing. It is safe for concurrent use.
type Verifier struct {
	rules []rule
	now   time.Time

	mu    sync.Mutex
	items map[itemKey]Item
	// refusal is the first.
	refusal error
}

type itemKey struct {
	kind         Kind
	name, digest string
}

// NewVerifier returns the verifier of a fetch that all of the policies apply to, or nil if they require nothing.
func NewVerifier(policies []policy.Signatures, now time.Time) (*Verifier, error) {
	rules, err := parseRules(policies)
	if err != nil || len(rules) == 0 {
		return nil, err
	}
	return &Verifier{rules: rules, now: now, items: map[itemKey]Item{}}, nil
}

// Download takes a URL, less any secret, that is about to be read.
func (v *Verifier) Download(url string) error {
	if v == nil {
		return nil
	}
	return v.take(Item{Kind: Download, Name: url})
}

// Refusal returns the first refusal so far. One fails the whole fetch, even if it seemed to break only a bundle.
func (v *Verifier) Refusal() error {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.refusal
}

// Record returns what the fetch has taken, in an order of its own, or a Refusal.
func (v *Verifier) Record() (Record, error) {
	if v == nil {
		return nil, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	record := slices.SortedFunc(maps.Values(v.items), func(a, b Item) int {
		return cmp.Or(cmp.Compare(rank(a.Kind), rank(b.Kind)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})
	if v.refusal == nil {
		v.refusal = judgeRecord(record, v.rules, v.now)
	}
	if v.refusal != nil {
		return nil, v.refusal
	}
	return record, nil
}

func rank(kind Kind) int {
	return slices.Index([]Kind{Commit, Submodule, GitChart, Chart, Image, Download}, kind)
}

// keysFor returns the keys that any rule lists for a kind. Each rule then counts only its own.
func (v *Verifier) keysFor(kind Kind) []policy.ParsedKey {
	var keys []policy.ParsedKey
	for _, r := range v.rules {
		keys = append(keys, r.keysFor(kind)...)
	}
	return keys
}

func (v *Verifier) take(item Item) error {
	err := judgeItem(item, v.rules, v.now)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		v.refusal = cmp.Or(v.refusal, err)
		return err
	}
	// Two bundles may reach one commit by different tags, in either order.
	key := itemKey{item.Kind, item.Name, item.Digest}
	signers := slices.Concat(v.items[key].Signers, item.Signers)
	slices.SortFunc(signers, func(a, b Signer) int {
		return cmp.Or(cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Subkey, b.Subkey), cmp.Compare(a.Name, b.Name))
	})
	item.Signers = slices.CompactFunc(signers, func(a, b Signer) bool { return a.Tag == b.Tag && a.Key == b.Key && a.Subkey == b.Subkey })
	item.doubts = nil
	v.items[key] = item
	return nil
}

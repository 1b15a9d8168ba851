package revision

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"unique"
	"unsafe"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const (
	// maxBytes is the most memory that a revision may hold when it has been built.
	maxBytes = 384 << 20
	// largeBytes is the size from which builds take turns.
	largeBytes = 32 << 20

	// These estimate what a value costs beyond its text: a file, a key or list item, and a bundle, variant or outcome.
	fileBytes   = 100
	itemBytes   = 64
	structBytes = 1 << 10
)

// memory counts what a revision holds, and shares its files and contents with all other revisions.
type memory struct {
	bytes atomic.Int64
	// outcomeBytes are those of the bytes that remembered outcomes take.
	outcomeBytes atomic.Int64
	// shared has a unique.Handle[string] for each text, which keeps it available for sharing.
	shared sync.Map
}

// Size estimates the bytes that the revision holds, those that it shares included. It grows as Assign renders more.
func (r *Revision) Size() int { return structBytes + int(r.memory.bytes.Load()) }

// share returns the process's one copy of data. Nobody may write to that.
//
//nolint:gosec // Package unique takes strings, and a conversion would copy the bytes that are to be shared.
func (m *memory) share(data []byte) []byte {
	if len(data) == 0 {
		return data // Nil and empty are encoded differently.
	}
	handle := unique.Make(unsafe.String(&data[0], len(data)))
	if _, known := m.shared.LoadOrStore(handle, nil); !known {
		m.bytes.Add(int64(fileBytes + len(data)))
	}
	return unsafe.Slice(unsafe.StringData(handle.Value()), len(data))
}

func (m *memory) shareFiles(files tree.Tree) {
	for name, data := range files {
		files[name] = m.share(data)
		m.bytes.Add(int64(fileBytes + len(name)))
	}
}

// countJSON counts the value that data decodes to.
func (m *memory) countJSON(data []byte) {
	m.bytes.Add(int64(structBytes + len(data) + itemBytes*yamlfile.Items(data)))
}

func (m *memory) countValue(value any) {
	data, _ := json.Marshal(value) // Pack reports a value that cannot be encoded.
	m.countJSON(data)
}

// budget bounds the memory of one build.
type budget struct {
	*memory
	// turn is nil, or admits one large build at a time.
	turn chan struct{}

	mu      sync.Mutex
	hasTurn bool
}

// check is called each time that the revision has grown. It refuses one that is
// too large, and lets a large one go on only in its turn. file is what was read last.
func (b *budget) check(ctx context.Context, file string) error {
	bytes := b.bytes.Load()
	if bytes > maxBytes {
		return overLimit(file, fmt.Sprintf("with this, the source's files, values and rendered bundles take more than %d MiB", maxBytes>>20),
			"list what is not deployed in .fleetignore, or divide the bundles among several sources")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes < largeBytes || b.turn == nil || b.hasTurn {
		return nil
	}
	select {
	case b.turn <- struct{}{}:
		b.hasTurn = true
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for another large source's build: %w", ctx.Err())
	}
}

// end gives up the build's turn.
func (b *budget) end() {
	if b.hasTurn {
		<-b.turn
	}
}

func overLimit(file, message, fix string) error {
	p := fault(message, fix)
	p.File = file
	return p
}

package git

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/golang/snappy"
)

// maxStored is the most disk that one mirror may take.
const maxStored = 4 << 30

// errDamaged marks an object that should be in the cache and cannot be read from it.
var errDamaged = errors.New("the fetched objects are incomplete or damaged")

// objects is an append-only store of Git objects in one scratch file. Each is
// encrypted, because a repository holds values, and zlib leaves short texts as
// they are. One goroutine may put while any number read.
type objects struct {
	file    *os.File
	aead    cipher.AEAD
	size    atomic.Int64
	damaged atomic.Bool
	users   atomic.Int32
	// named is set where an open file cannot lose its name, as on Windows.
	named bool

	mu    sync.RWMutex
	index map[plumbing.Hash]slot
}

type slot struct {
	kind                 plumbing.ObjectType
	offset, stored, size int64
}

// newObjects returns a store with one user.
func newObjects(dir string) (*objects, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("make the Git cache: %w", err)
		}
	}
	file, err := os.CreateTemp(dir, "slipway-git-")
	if err != nil {
		return nil, fmt.Errorf("make the Git cache: %w", err)
	}
	o := &objects{file: file, aead: aead, index: map[plumbing.Hash]slot{}, named: os.Remove(file.Name()) != nil}
	o.retain()
	return o, nil
}

func (o *objects) retain() { o.users.Add(1) }

func (o *objects) release() {
	if o.users.Add(-1) > 0 {
		return
	}
	_ = o.file.Close()
	if o.named {
		_ = os.Remove(o.file.Name())
	}
}

func (o *objects) lookup(hash plumbing.Hash) (slot, bool) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	s, ok := o.index[hash]
	return s, ok
}

// indexBytes estimates the memory that the store takes.
func (o *objects) indexBytes() int {
	const entryBytes = 100
	o.mu.RLock()
	defer o.mu.RUnlock()
	return entryBytes * len(o.index)
}

// kind is plumbing.InvalidObject for an object that is not held.
func (o *objects) kind(hash plumbing.Hash) plumbing.ObjectType {
	s, _ := o.lookup(hash)
	return s.kind
}

func (o *objects) put(kind plumbing.ObjectType, data []byte) (plumbing.Hash, error) {
	hash := plumbing.ComputeHash(kind, data)
	if _, ok := o.lookup(hash); ok {
		return hash, nil
	}
	compressed := snappy.Encode(nil, data)
	sealed := o.aead.Seal(compressed[:0], nil, compressed, hash[:])
	s := slot{kind: kind, offset: o.size.Load(), stored: int64(len(sealed)), size: int64(len(data))}
	if s.offset+s.stored > maxStored {
		return hash, permanent(fmt.Sprintf("it takes more than %d GiB", maxStored>>30), "name a branch or tag, or deploy from a smaller repository")
	}
	if _, err := o.file.WriteAt(sealed, s.offset); err != nil {
		return hash, o.damage(hash, err)
	}
	o.size.Add(s.stored)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.index[hash] = s
	return hash, nil
}

func (o *objects) get(hash plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	s, ok := o.lookup(hash)
	if !ok {
		return 0, nil, o.damage(hash, plumbing.ErrObjectNotFound)
	}
	data := make([]byte, s.stored)
	_, err := o.file.ReadAt(data, s.offset)
	if err == nil {
		data, err = o.aead.Open(data[:0], nil, data, hash[:])
	}
	if err == nil {
		data, err = snappy.Decode(nil, data)
	}
	if err != nil {
		return 0, nil, o.damage(hash, err)
	}
	return s.kind, data, nil
}

// decode reads an object into one of go-git's types.
func (o *objects) decode(hash plumbing.Hash, into interface {
	Decode(plumbing.EncodedObject) error
},
) error {
	kind, data, err := o.get(hash)
	if err != nil {
		return err
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(kind)
	if _, err := encoded.Write(data); err != nil {
		return err
	}
	if err := into.Decode(encoded); err != nil {
		return permanent(fmt.Sprintf("%s %s cannot be used here: %v", kind, hash, err), "")
	}
	return nil
}

// damage makes the cache start afresh at its next use.
func (o *objects) damage(hash plumbing.Hash, cause error) error {
	o.damaged.Store(true)
	return fmt.Errorf("%w: %s: %w", errDamaged, hash, cause)
}

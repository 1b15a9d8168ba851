package git

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// maxObjectBytes bounds what is in memory at once: one object, or the deltas that wait for their bases.
	maxObjectBytes = 256 << 20
	maxObjects     = 5_000_000
)

var errObjectTooLarge = permanent(fmt.Sprintf("it holds a file of more than %d MiB", maxObjectBytes>>20), "keep such files in another repository")

// delta is a packed object that is given as changes to another.
type delta struct {
	offset int64
	patch  []byte
}

// base names an object by its hash, or by its offset in the pack.
type base struct {
	hash   plumbing.Hash
	offset int64
}

// unpacker stores a pack's objects as they stream in. Unlike go-git's parser,
// it checks each size before it allocates, and never holds the whole pack.
type unpacker struct {
	store        *objects
	hashes       map[int64]plumbing.Hash
	waiting      map[base][]delta
	waitingBytes int
}

// unpack reads a pack, whose deltas may build on objects that the store has already.
func unpack(ctx context.Context, r io.Reader, store *objects) error {
	scanner := packfile.NewScanner(r)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxObjects {
		return permanent(fmt.Sprintf("it holds more than %d objects", maxObjects), "name a branch or tag, or deploy from a smaller repository")
	}
	u := unpacker{store: store, hashes: map[int64]plumbing.Hash{}, waiting: map[base][]delta{}}
	for range count {
		if err := u.next(ctx, scanner); err != nil {
			return err
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return err
	}
	for missing := range u.waiting {
		return store.damage(missing.hash, plumbing.ErrObjectNotFound)
	}
	return nil
}

func (u *unpacker) next(ctx context.Context, scanner *packfile.Scanner) error {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if header.Length > int64(maxObjectBytes-u.waitingBytes) {
		return errObjectTooLarge
	}
	var data bytes.Buffer
	data.Grow(int(max(header.Length, 0)))
	if _, _, err := scanner.NextObject(&data); err != nil {
		return err
	}
	if !header.Type.IsDelta() {
		hash, err := u.store.put(header.Type, data.Bytes())
		if err != nil {
			return err
		}
		u.hashes[header.Offset] = hash
		return u.wake(ctx, base{hash, header.Offset})
	}
	on := base{header.Reference, header.OffsetReference}
	if hash, ok := u.hashes[on.offset]; ok {
		on = base{hash: hash}
	}
	u.waiting[on] = append(u.waiting[on], delta{header.Offset, data.Bytes()})
	u.waitingBytes += data.Len()
	if _, ok := u.store.lookup(on.hash); ok {
		return u.wake(ctx, on)
	}
	return nil
}

// wake applies the deltas that wait for a stored object, then those that wait for them.
func (u *unpacker) wake(ctx context.Context, stored base) error {
	for queue := []base{stored}; len(queue) > 0; queue = queue[1:] {
		for _, key := range []base{{hash: queue[0].hash}, {offset: queue[0].offset}} {
			for _, d := range u.waiting[key] {
				if err := ctx.Err(); err != nil {
					return err
				}
				hash, err := u.apply(queue[0].hash, d.patch)
				if err != nil {
					return err
				}
				u.hashes[d.offset] = hash
				u.waitingBytes -= len(d.patch)
				queue = append(queue, base{hash, d.offset})
			}
			delete(u.waiting, key)
		}
	}
	return ctx.Err()
}

func (u *unpacker) apply(on plumbing.Hash, patch []byte) (plumbing.Hash, error) {
	// A delta begins with the sizes of its base and its result.
	_, n := binary.Uvarint(patch)
	size, m := binary.Uvarint(patch[max(n, 0):])
	if n <= 0 || m <= 0 {
		return plumbing.ZeroHash, packfile.ErrInvalidDelta
	}
	if size > maxObjectBytes {
		return plumbing.ZeroHash, errObjectTooLarge
	}
	kind, data, err := u.store.get(on)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	if data, err = packfile.PatchDelta(data, patch); err != nil {
		return plumbing.ZeroHash, err
	}
	return u.store.put(kind, data)
}

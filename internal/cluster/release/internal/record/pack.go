package record

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// maxUnpacked stops a Secret that someone crafted from filling the memory.
const maxUnpacked = 256 << 20

// These take far longer to make than a small revision takes to pass through them.
var (
	fastWriters = sync.Pool{New: func() any {
		writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return writer
	}}
	readers = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// packWithin compresses cheaply, and tries harder only to get within the limit.
func packWithin(limit int, parts map[string][]byte) (map[string][]byte, error) {
	packed := make(map[string][]byte, len(parts))
	for _, level := range []int{gzip.BestSpeed, gzip.BestCompression} {
		for key, part := range parts {
			var err error
			if packed[key], err = pack(part, level); err != nil {
				return nil, fmt.Errorf("compress the revision: %w", err)
			}
		}
		if sizeOf(packed) <= limit {
			return packed, nil
		}
	}
	return nil, fmt.Errorf("%w: compressed it takes %d KiB, and the limit is %d KiB; split the bundle, or leave large files out of its chart",
		ErrTooLarge, sizeOf(packed)>>10, limit>>10)
}

func sizeOf(parts map[string][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

func pack(data []byte, level int) ([]byte, error) {
	var writer *gzip.Writer
	if level == gzip.BestSpeed {
		writer, _ = fastWriters.Get().(*gzip.Writer)
		defer fastWriters.Put(writer)
	} else {
		writer, _ = gzip.NewWriterLevel(nil, level)
	}
	var packed bytes.Buffer
	writer.Reset(&packed)
	_, err := writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), nil
}

func unpack(data []byte, into any) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return err
	}
	reader, _ := readers.Get().(*gzip.Reader)
	defer readers.Put(reader)
	if err := reader.Reset(bytes.NewReader(packed)); err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(reader, maxUnpacked)).Decode(into)
}

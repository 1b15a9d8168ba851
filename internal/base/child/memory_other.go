//go:build !linux

package child

import (
	"errors"
	"os"
	"runtime/metrics"
	"time"
)

func executable() (string, error) { return os.Executable() }

// exceeds leaves the limit to the child.
func exceeds(int, int64) bool { return false }

// limitSelf ends this process once Go's runtime holds more than limit. One large copy can delay the check.
func limitSelf(limit int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	go func() {
		for range time.Tick(checkInterval) {
			metrics.Read(samples)
			if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) {
				exitOn(errors.New(outOfMemory))
			}
		}
	}()
}

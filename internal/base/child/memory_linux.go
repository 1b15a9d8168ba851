package child

import (
	"fmt"
	"os"
)

// executable names the running program even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// exceeds reports whether a process holds more than limit, without the pages of
// files. The parent checks, because the kernel's limits count addresses, of
// which Go reserves far more than it uses.
func exceeds(pid int, limit int64) bool {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return false // It has exited.
	}
	var size, resident, ofFiles int64
	_, err = fmt.Sscan(string(statm), &size, &resident, &ofFiles)
	return err == nil && (resident-ofFiles)*int64(os.Getpagesize()) > limit
}

// limitSelf leaves the limit to the parent.
func limitSelf(int64) {}

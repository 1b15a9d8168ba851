package lease

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// identityFile holds the identity of the agent that has locked it, or last had.
const identityFile = "slipway-agent.identity"

// Inherit returns the identity of the agent that last ran with a folder, so that its Lease need not be waited out.
// The kernel gives the file's lock to one process at a time, so that agent is dead. If it lives, or there was none,
// or there is an error, the identity is the fresh one. Call release only when no more is written to the cluster.
func Inherit(dir, fresh string) (identity string, release func(), err error) {
	lock := flock.New(filepath.Join(dir, identityFile))
	release = func() { _ = lock.Unlock() } // The process is ending.
	locked, err := lock.TryLock()
	if err != nil {
		return fresh, release, fmt.Errorf("lock the agent's identity: %w", err)
	}
	if !locked {
		return fresh, release, nil
	}
	stored, err := os.ReadFile(lock.Path())
	if err != nil {
		return fresh, release, fmt.Errorf("read the agent's identity: %w", err)
	}
	if len(stored) > 0 {
		return string(stored), release, nil
	}
	if err := os.WriteFile(lock.Path(), []byte(fresh), 0o600); err != nil {
		return fresh, release, fmt.Errorf("write the agent's identity: %w", err)
	}
	return fresh, release, nil
}

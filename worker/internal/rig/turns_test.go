package rig

import (
	"sync/atomic"
	"testing/synctest"
	"time"
)

// A script reads and changes the rig without locks, since all else is blocked meanwhile. The race detector
// learns from synctest.Wait that the script's turn follows the others', and from turns that theirs follow the script's.
var turns atomic.Int64

// pass ends the script's turn for d, and returns when all else is blocked again.
func pass(d time.Duration) {
	turns.Add(1)
	time.Sleep(d)
	synctest.Wait()
}

// woke is for a goroutine that a timer has woken, before it touches the rig.
func woke() { turns.Load() }

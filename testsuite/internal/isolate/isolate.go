// Package isolate moves a program into a network namespace that has only loopback.
// An API server calls the addresses that a chart's webhooks name, and those must lead nowhere.
package isolate

import (
	"context"
	"errors"
	"fmt"
	"os"
)

const insideVariable = "SLIPWAY_TEST_ISOLATED"

// ErrReported means that the isolated copy of this program failed, and has said why.
var ErrReported = errors.New("the isolated program failed")

// Run does work in a namespace of its own. Outside one, it runs this program again
// in one, with the same arguments and these variables added, and that copy does the work.
func Run(ctx context.Context, work func() error, env ...string) error {
	if os.Getenv(insideVariable) == "" {
		return runAgain(ctx, append(env, insideVariable+"=1"))
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up the loopback interface: %w", err)
	}
	return work()
}

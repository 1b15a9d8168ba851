//go:build !linux

package isolate

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("a network namespace needs Linux")

func runAgain(context.Context, []string) error { return errNotLinux }

func raiseLoopback() error { return errNotLinux }

//go:build !linux

package main

import (
	"context"
	"errors"
)

var (
	errReported = errors.New("the comparison failed")
	errNotLinux = errors.New("a network namespace needs Linux")
)

func isolated() bool { return false }

func runIsolated(context.Context, ...string) error { return errNotLinux }

func raiseLoopback() error { return errNotLinux }

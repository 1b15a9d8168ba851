package starter

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// exitCode is an error that ends a command which has already said why.
type exitCode int

const (
	exitFailed   exitCode = 1
	exitBadInput exitCode = 2
	exitApproval exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// codedError is printed, and ends the command with its code.
type codedError struct {
	error
	code exitCode
}

// usagef returns an error of usage or input.
func usagef(format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), exitBadInput}
}

// exit prints a command's error, and returns its exit code.
func (a *app) exit(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if code, said := errors.AsType[exitCode](err); said {
		return int(code)
	}
	message := err.Error()
	if ctx.Err() != nil {
		message = "interrupted"
	}
	a.log.Print(a.log.Hang(a.log.Paint(screen.Bad, "error:")+" ", screen.Clean(message)))
	return int(codeOf(err))
}

// codeOf counts a problem.Problem, and the hub's 400 and 404, as bad input.
func codeOf(err error) exitCode {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	_, isProblem := errors.AsType[problem.Problem](err)
	if status := transport.StatusOf(err); isProblem || status == http.StatusBadRequest || status == http.StatusNotFound {
		return exitBadInput
	}
	return exitFailed
}

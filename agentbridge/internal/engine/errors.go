package engine

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/base/panics"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// classify gives an error its Reason. One that has none is taken to be the API server's, and to pass.
func classify(err error) *release.Error {
	if known, ok := errors.AsType[*release.Error](err); ok {
		return known
	}
	if errors.Is(err, assignment.ErrNotUnderstood) {
		return &release.Error{Reason: wire.ReasonAgentTooOld, Permanent: true, Err: err}
	}
	return &release.Error{Reason: wire.ReasonAPIError, Err: err}
}

func permanent(reason wire.Reason, format string, args ...any) error {
	return &release.Error{Reason: reason, Permanent: true, Err: fmt.Errorf(format, args...)}
}

func superseded(generation int64) error {
	return permanent(wire.ReasonSuperseded, "generation %d has been superseded", generation)
}

func stagingError(err error) *release.Error {
	switch {
	case errors.Is(err, staging.ErrNotStaged):
		return &release.Error{Reason: wire.ReasonNotStaged, Permanent: true, Err: err}
	case errors.Is(err, assignment.ErrNotUnderstood):
		return classify(fmt.Errorf("%w: upgrade the agent", err))
	}
	return classify(err)
}

// recoverAs turns a panic into an error, so that one chart cannot stop all the
// others. Its value is dropped: it may hold anything.
func recoverAs(log *zap.Logger, err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	stack := zap.StackSkip("stack", 2)
	if relayed, ok := cause.(panics.Relayed); ok {
		stack = zap.String("stack", relayed.Stack)
	}
	log.Error("recovered from a panic", stack)
	*err = permanent(wire.ReasonRenderFailed, "the agent hit a bug: its log has the stack")
}

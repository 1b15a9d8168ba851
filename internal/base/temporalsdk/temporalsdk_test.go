package temporalsdk

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestOnlyFaultsAreLogged(t *testing.T) {
	const heartbeat = "RecordActivityHeartbeat with error"
	for _, test := range []struct {
		message string
		err     error
		logged  int
	}{
		{"Activity error.", context.Canceled, 0},
		{"Activity error.", errors.New("the store is down"), 1},
		{"Activity error.", serviceerror.NewNotFound("anything else"), 1},
		{heartbeat, temporal.NewCanceledError(), 0},
		{heartbeat, serviceerror.NewNotFound("workflow execution already completed"), 0},
		{heartbeat, serviceerror.NewUnavailable("the link is down"), 1},
	} {
		core, logs := observer.New(zap.InfoLevel)
		logger{zap.New(core).Sugar()}.Error(test.message, "Attempt", 1, "Error", test.err)
		assert.Equal(t, test.logged, logs.Len(), "%s %v", test.message, test.err)
	}
}

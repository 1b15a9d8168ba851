// Package temporalsdk is what the hub and its agents both add to Temporal's SDK:
// its log, and the heartbeats of activities.
package temporalsdk

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
)

// Dial connects a client that logs to log, and waits for a slow heartbeat.
func Dial(ctx context.Context, options client.Options, log *zap.Logger) (client.Client, error) {
	options.Logger = logger{log.Sugar()}
	options.ConnectionOptions.DialOptions = append(slices.Clip(options.ConnectionOptions.DialOptions), grpc.WithChainUnaryInterceptor(patient))
	return client.DialContext(ctx, options)
}

type logger struct{ sugar *zap.SugaredLogger }

func (l logger) Debug(msg string, fields ...any) { l.sugar.Debugw(msg, fields...) }

// Info is demoted: the SDK uses it for its own routine.
func (l logger) Info(msg string, fields ...any) { l.sugar.Debugw(msg, fields...) }

func (l logger) Warn(msg string, fields ...any)  { l.complain(zap.WarnLevel, msg, fields) }
func (l logger) Error(msg string, fields ...any) { l.complain(zap.ErrorLevel, msg, fields) }

// complain demotes what the SDK says whenever an activity is no longer wanted, as at the end of every soak.
func (l logger) complain(level zapcore.Level, msg string, fields []any) {
	for _, field := range fields {
		err, _ := field.(error)
		_, gone := errors.AsType[*serviceerror.NotFound](err)
		if errors.Is(err, context.Canceled) || temporal.IsCanceledError(err) || gone && strings.Contains(msg, "Heartbeat") {
			level = zap.DebugLevel
		}
	}
	l.sugar.Logw(level, msg, fields...)
}

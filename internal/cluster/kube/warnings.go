package kube

import "context"

type warningsKey struct{}

// OnWarning returns a context whose requests pass the API server's warnings to heard.
// All other warnings are dropped: they may quote values, and client-go would log them.
func OnWarning(ctx context.Context, heard func(text string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, heard)
}

type warnings struct{}

func (warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if heard, ok := ctx.Value(warningsKey{}).(func(string)); ok {
		heard(text)
	}
}

package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
)

var errTimeout = errors.New("timed out")

// poll asks at once, then ever less often, until done or the timeout.
func poll(ctx context.Context, timeout time.Duration, done func(context.Context) (bool, error)) error {
	deadline := time.Now().Add(timeout)
	delay := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Steps: 100, Cap: time.Second}.DelayFunc()
	for {
		if ok, err := done(ctx); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w after %s", errTimeout, timeout)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay()):
		}
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// awaitGone waits for the end of an object that is being deleted.
func (c *call) awaitGone(ctx context.Context, o *object, timeout time.Duration) error {
	if o.live == nil {
		return nil
	}
	uid := o.live.GetUID()
	err := poll(ctx, timeout, func(ctx context.Context) (bool, error) {
		err := c.read(ctx, o)
		return err == nil && (o.live == nil || o.live.GetUID() != uid), err
	})
	if err != nil {
		return fmt.Errorf("wait for %s to be deleted: %w", o.ref, err)
	}
	return nil
}

// condition returns the status and message of one of an object's conditions.
func condition(live *unstructured.Unstructured, kind string) (status, message string) {
	if live == nil {
		return "", ""
	}
	field, _, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, entry := range conditions {
		if fields, _ := entry.(map[string]any); fields["type"] == kind {
			status, _ = fields["status"].(string)
			message, _ = fields["message"].(string)
		}
	}
	return status, message
}

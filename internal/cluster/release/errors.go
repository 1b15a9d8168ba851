package release

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Error is any failure of this package. Its text may quote values, so it must
// not be logged, but it holds none of Spec.Secrets and no Secret's data.
type Error struct {
	Reason wire.Reason
	// Permanent means that the same call fails again until somebody changes
	// something. wire.ReasonUnknownKind is permanent, though a sibling may mend it.
	Permanent bool
	// NeedsAPI means that a chart which asks what the cluster serves failed to render. A new API may mend that.
	NeedsAPI bool
	Err      error
	// Diff is what a person must see, if the reason is Held. Deletions is as in wire.Failure.
	Diff      string
	Deletions digest.Digest
	// Rival, with wire.ReasonNotOwned, is another source that has an object, and may yet give it up.
	Rival string
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

func permanent(reason wire.Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Permanent: true, Err: fmt.Errorf(format, args...)}
}

func passing(reason wire.Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// report makes any error, or none, fit to leave the package.
func report(ctx context.Context, err error, secrets mask.Set) error {
	if err == nil {
		return nil
	}
	out := classify(err)
	// Whatever else went wrong, the caller stopped the work.
	if errors.Is(ctx.Err(), context.Canceled) {
		out = passing(wire.ReasonSuperseded, "interrupted (%w): %w", ctx.Err(), err)
	} else if ctx.Err() != nil {
		out = passing(out.Reason, "out of time (%w): %w", ctx.Err(), err)
	}
	out.Err = hide(out.Err, secrets)
	return out
}

// classify finds the reason of an error. What it does not know is passing, for
// a needless retry costs less than a release that is given up on.
func classify(err error) *Error {
	out := &Error{Reason: wire.ReasonAPIError, Err: err}
	known, isKnown := errors.AsType[*Error](err)
	switch {
	case isKnown:
		out.Reason, out.Permanent, out.NeedsAPI, out.Diff = known.Reason, known.Permanent, known.NeedsAPI, known.Diff
		out.Rival, out.Deletions = known.Rival, known.Deletions
	case meta.IsNoMatchError(err):
		out.Reason, out.Permanent = wire.ReasonUnknownKind, true
	case errors.Is(err, record.ErrTooLarge), tooLarge(err):
		out.Reason, out.Permanent = wire.ReasonTooLarge, true
	case errors.Is(err, record.ErrCorrupt):
		out.Permanent = true
	case immutableFields(err) != "":
		out.Reason, out.Permanent = wire.ReasonImmutableField, true
	case invalid(err):
		out.Reason, out.Permanent = wire.ReasonInvalidObject, true
	case apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// Roles and quotas change with no new commit, and may come from a sibling.
		out.Reason = wire.ReasonForbidden
	}
	return out
}

// invalid reports whether the API server refused an object for what it holds.
func invalid(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code, message := status.ErrStatus.Code, status.ErrStatus.Message
	if strings.Contains(message, "denied the request") {
		// A webhook chooses the code. With these it says that it could not judge.
		return code < http.StatusInternalServerError && code != http.StatusTooManyRequests
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// withoutEcho takes the object out of the refusal of a patch that could not be
// decoded. The API server quotes all of it, with a Secret's data.
func withoutEcho(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Details == nil {
		return err
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Field != "patch" {
			continue
		}
		rest := strings.TrimPrefix(cause.Message, "Invalid value: ")
		if echo, err := strconv.QuotedPrefix(rest); err == nil {
			return apierrors.NewBadRequest(strings.TrimPrefix(rest[len(echo):], ": "))
		}
		return apierrors.NewBadRequest("the API server cannot decode it")
	}
	return err
}

// outage reports whether a failure says nothing about the revision: the API
// server did not answer, or an object had yet to go.
func outage(err error) bool {
	cause := classify(err)
	refused := apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
	return !cause.Permanent && !refused && (cause.Reason == wire.ReasonAPIError || cause.Reason == wire.ReasonTerminating)
}

// tooLarge reports whether an object is over the API server's limit or the lower
// one of etcd, whose refusals are passed on as server errors.
func tooLarge(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && (apierrors.IsRequestEntityTooLargeError(err) ||
		containsAny(status.ErrStatus.Message, "etcdserver: request is too large", "trying to send message larger than max"))
}

// immutableFields names the fields that the API server refused to change, if it did.
func immutableFields(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return ""
	}
	var names []string
	for _, cause := range status.ErrStatus.Details.Causes {
		if !containsAny(cause.Message, "immutable", "may not change", "cannot change", "are forbidden", "may not be changed") {
			continue
		}
		name := cause.Field
		if cause.Type == metav1.CauseTypeForbidden {
			// This form names the parent, and says which of its fields may change.
			rule, _, _ := strings.Cut(strings.TrimPrefix(cause.Message, "Forbidden: "), "\n")
			name += " (" + rule + ")"
		}
		names = append(names, name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// hide returns an error that wraps err, with no secret in its text.
func hide(err error, secrets mask.Set) error {
	return &rewordedError{text: secrets.Text(err.Error()), cause: err}
}

type rewordedError struct {
	text  string
	cause error
}

func (e *rewordedError) Error() string { return e.text }

func (e *rewordedError) Unwrap() error { return e.cause }

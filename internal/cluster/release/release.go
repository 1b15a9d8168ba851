// Package release does everything to one Helm release, given its final values:
// it renders, compares, installs, upgrades, repairs, adopts and uninstalls.
//
// What it leaves is an ordinary Helm release, whose Secrets also say which
// source and assignment it came from. Every delete passes one guard.
//
// Read it in this order: apply.go, draft.go, run.go, then update.go for how an
// object is written, and prune.go for how it is deleted.
//
// The caller allows one writer per release at a time, and does the retrying.
// Every error is an *Error, and every panic reaches the caller's goroutine.
package release

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Input is one assignment, ready to deploy. Nothing in it is written to.
type Input struct {
	Source     string
	Bundle     string
	Generation int64
	Release    assignment.Release
	// Digest is the assignment's.
	Digest digest.Digest
	// Spec gives the options and the copies; its Values and ValuesFrom are not
	// read. Its ServiceAccount, if set, is impersonated. Its Secrets are masked
	// in errors and diffs, with all that the chart makes from them: add what valuesFrom read from Secrets.
	Spec    assignment.Spec
	Content assignment.Content
	// Values are final: Spec.Values with ValuesFrom merged in. Apply writes the
	// copies itself, so read a valuesFrom that names one from Spec.Copies.
	Values map[string]any
	// SecretValues are what valuesFrom read from Secrets. Their booleans and short numbers are masked too.
	SecretValues map[string]any

	// Bounds limit what a new revision may write, and what its chart may look up.
	Bounds []assignment.Bound
	// HadSecrets says that the assignment which this one would replace has secrets.
	HadSecrets bool
	// Limits, if set, hold an upgrade that deletes more.
	Limits *wire.DeletionLimits
	// Approved is as in wire.Delivery. The bundle's name lets the adoption of Fleet's release change objects.
	Approved []string
	// Unproven says that what other assignments have added since this one ran never passed a gate. Limits do not count it.
	Unproven bool
	// Undone says that an undo chose the assignment. The adopted objects that it drops are given up, not deleted.
	Undone bool
	// OwnRetry says that the caller tries again unasked. A Job that has run and expired is then not made again.
	OwnRetry bool
	// TakeBack makes a revision even if the hash is deployed, for another release has taken objects of it.
	TakeBack bool
	// Stored, if set, is the release's state as a synced watch last saw it; the
	// zero State says that there is no such release. It saves listing the
	// namespace's Secrets, which takes longer the more there are. It may be stale.
	Stored *State
	// Siblings settles objects that move between bundles.
	Siblings Siblings
	// Wait returns nil once the objects are healthy, or an error that says why
	// they are not when ctx ends. It gets them as the API server answered, Jobs
	// only with WaitForJobs, and a Job that has run and expired as its manifest.
	// It is called only if TimeoutSeconds or Atomic is set: before post-install
	// and post-upgrade hooks, and after an atomic rollback. Its error fails the
	// revision with wire.ReasonUnhealthy.
	Wait func(ctx context.Context, objects []*unstructured.Unstructured) error
}

// Hash covers just what Helm consumes: the content's digest, the final values,
// the copies, the namespace's options and ForceSync. It does not read Content.
func (in Input) Hash() (digest.Digest, error) {
	data, err := json.Marshal(struct {
		Content   digest.Digest        `json:"content"`
		Values    map[string]any       `json:"values,omitempty"`
		Copies    []assignment.Copy    `json:"copies,omitempty"`
		Namespace assignment.Namespace `json:"namespace,omitzero"`
		ForceSync int64                `json:"forceSync,omitempty"`
	}{in.Spec.Content, in.Values, in.Spec.Copies, in.Spec.Namespace, in.Spec.ForceSync})
	if err != nil {
		return "", &Error{Reason: wire.ReasonValuesUnparsable, Permanent: true, Err: fmt.Errorf("encode the values: %w", err)}
	}
	return digest.Of([]byte("slipway/release/1\n"), data), nil
}

// Answer is what the caller knows about an object.
type Answer int

// The answers.
const (
	No Answer = iota
	Yes
	// NotYet means that the caller cannot tell yet.
	NotYet
)

// Siblings are the caller's answers about the other bundles on the cluster. A nil
// function answers No. They may block, and are called concurrently.
type Siblings struct {
	// Claims says whether another bundle renders an object that this release is
	// about to delete. Yes leaves it to that bundle; NotYet makes it a leftover.
	Claims func(ctx context.Context, object kube.Ref) Answer
	// Yields says whether this release may take over an object that it renders
	// and another release owns. The owner may have been uninstalled since. Yes
	// takes it in place, and drops the fields that only the owner set. Otherwise
	// nothing is written, and the error is wire.ReasonNotOwned: passing for NotYet,
	// and for a No that names a rival, which is another source that may yet give the object up.
	Yields func(ctx context.Context, object kube.Ref, owner assignment.Release) (answer Answer, rival string)
	// Dropped says whether the other source that has this release no longer assigns it, so that it passes to this one.
	Dropped func(stored State) bool
	// Scales says whether another bundle is about to bring an autoscaler for a workload, which is named as ScaledBy does.
	Scales func(ctx context.Context, workload kube.Ref) bool
	// Finalizing names an object that another bundle is deleting, or is about to, and whose controller this release may be.
	Finalizing func(ctx context.Context) (object kube.Ref, found bool)
	// Leaving says whether another release is being uninstalled, and does not wait for this one.
	Leaving func(other assignment.Release) bool
}

// Leftover is an object that the release no longer renders, and has yet to
// delete. It is remembered with the release until a later call settles it.
type Leftover struct {
	Object kube.Ref
	// Err is why the delete failed, and Waits what it waits for. Neither is set if Siblings.Claims said NotYet.
	Err   error
	Waits string
	// Finalizing says that it is being deleted, and a finalizer holds it.
	Finalizing bool
}

// Action is what Apply did.
type Action string

// The actions. Only the last three make a Helm revision.
const (
	Unchanged  Action = "Unchanged"
	Relabelled Action = "Relabelled"
	Installed  Action = "Installed"
	Upgraded   Action = "Upgraded"
	Adopted    Action = "Adopted"
)

// Result is a release that is deployed as its Input asked.
type Result struct {
	Action Action
	// State is newer than what a watch may have seen so far.
	State State
	// Revision is what Manager.Read would return.
	Revision
	// Live holds Objects as the API server answered their writes, in the same
	// order. It is nil if no revision was made. It has nil for a Job that has expired.
	Live      []*unstructured.Unstructured
	Leftovers []Leftover
}

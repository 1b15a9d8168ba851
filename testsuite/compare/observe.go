package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
)

// What is observed comes from the API servers and their audit logs, and passes through none of Slipway's code.

const (
	agentNamespace = "slipway-system"
	recordType     = "helm.sh/release.v1"
)

// observe returns the state of each lane.
func (t *trial) observe(ctx context.Context, activities []activity) ([]verdict.State, error) {
	writes := make([][]write, len(activities))
	// Helm leaves the annotation off the items of a List that is a hook, so any lane's word counts.
	hooks := map[verdict.Key]bool{}
	for i, a := range activities {
		if _, err := t.noteWrites(a.editorRequests); err != nil {
			return nil, err
		}
		var err error
		if writes[i], err = t.noteWrites(a.toolRequests); err != nil {
			return nil, err
		}
		for _, w := range writes[i] {
			if _, hook := w.object.GetAnnotations()["helm.sh/hook"]; hook {
				hooks[keyOf(w.object)] = true
			}
		}
	}

	states := make([]verdict.State, len(activities))
	for i, a := range activities {
		states[i] = stateAfter(a.outcome, writes[i], hooks)
	}
	var reading errgroup.Group
	for i, l := range t.lab.lanes() {
		reading.Go(func() error {
			if err := t.readObjects(ctx, l, &states[i]); err != nil {
				return err
			}
			return t.readRelease(ctx, l, &states[i])
		})
	}
	return states, reading.Wait()
}

// write is the object that a request resulted in.
type write struct {
	object  *unstructured.Unstructured
	created bool
}

// stateAfter returns a lane's state with its writes and hooks, and no live objects yet.
func stateAfter(o outcome, writes []write, hooks map[verdict.Key]bool) verdict.State {
	state := verdict.State{Failed: o.failed, Output: o.output, Objects: map[verdict.Key]verdict.Fields{}}
	for _, w := range writes {
		key := keyOf(w.object)
		state.Writes = append(state.Writes, verdict.Write{Object: key, Hook: hooks[key], Created: w.created})
		if hooks[key] {
			key.AsRun = true
			state.Objects[key] = verdict.Flatten(w.object.Object)
		}
	}
	return state
}

// noteWrites returns a user's writes to this trial's objects, which are watched from then on.
func (t *trial) noteWrites(read func() ([]cluster.Request, error)) ([]write, error) {
	requests, err := read()
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	var writes []write
	for _, request := range requests {
		if object := t.noteWrite(request); object != nil {
			writes = append(writes, write{object, request.Code == http.StatusCreated})
		}
	}
	return writes, nil
}

// noteWrite returns the object of this trial that a request wrote, or nil if it wrote none.
func (t *trial) noteWrite(request cluster.Request) *unstructured.Unstructured {
	done := request.Code == http.StatusOK || request.Code == http.StatusCreated
	if !done || !request.Writes() || request.Subresource != "" {
		return nil
	}
	object := &unstructured.Unstructured{}
	if object.UnmarshalJSON([]byte(request.Answer)) != nil {
		return nil // A delete has no answer on record.
	}
	key := keyOf(object)
	stored := object.GetUID() != ""
	bookkeeping := key.Namespace == agentNamespace || key.Name == agentNamespace || object.Object["type"] == recordType
	if !stored || bookkeeping || !t.covers(key) {
		return nil
	}
	t.written[key] = schema.GroupVersionResource{Group: request.Group, Version: request.Version, Resource: request.Resource}
	return object
}

func (t *trial) covers(key verdict.Key) bool {
	return strings.Contains(key.Namespace+"/"+key.Name, t.scope)
}

// readObjects reads all that was ever written, and the claims, which controllers make and a delete can cascade to.
func (t *trial) readObjects(ctx context.Context, l *lane, state *verdict.State) error {
	for key, resource := range t.written {
		object, err := l.Dynamic.Resource(resource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		state.Objects[key] = verdict.Flatten(object.Object)
	}

	claims, err := l.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the claims: %w", err)
	}
	for _, claim := range claims.Items {
		if key := keyOf(&claim); t.covers(key) {
			state.Objects[key] = verdict.Flatten(claim.Object)
		}
	}
	return nil
}

func keyOf(object *unstructured.Unstructured) verdict.Key {
	return verdict.Key{Group: object.GroupVersionKind().Group, Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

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
	states := make([]verdict.State, len(activities))
	for i, a := range activities {
		states[i] = verdict.State{Failed: a.failed, Output: a.output, Objects: map[verdict.Key]verdict.Fields{}}
		if err := t.readWrites(a, &states[i]); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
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

// readWrites notes which objects were written, and puts the tool's writes and hooks in the state.
func (t *trial) readWrites(a activity, state *verdict.State) error {
	edits, err := a.editorRequests()
	if err != nil {
		return err
	}
	for _, request := range edits {
		t.noteWrite(request)
	}

	requests, err := a.toolRequests()
	if err != nil {
		return err
	}
	for _, request := range requests {
		object := t.noteWrite(request)
		if object == nil {
			continue
		}
		key := keyOf(object)
		_, hook := object.GetAnnotations()["helm.sh/hook"]
		state.Writes = append(state.Writes, verdict.Write{Object: key, Hook: hook, Created: request.Code == http.StatusCreated})
		if hook {
			key.AsRun = true
			state.Objects[key] = verdict.Flatten(object.Object)
		}
	}
	return nil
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

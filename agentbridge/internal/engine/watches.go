package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/agentbridge/internal/watch"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// defaultAccount is impersonated, if it exists, for bundles that name no account.
	defaultAccount = "fleet-default"
	// recordQuiet is how long a release's Secrets must rest before the owner looks: a helm command may be at work.
	recordQuiet = time.Second
)

var (
	secrets         = corev1.SchemeGroupVersion.WithResource("secrets")
	configMaps      = corev1.SchemeGroupVersion.WithResource("configmaps")
	serviceAccounts = corev1.SchemeGroupVersion.WithResource("serviceaccounts")
)

// valuesVersion is one version of an object that some release takes values from.
type valuesVersion struct {
	ref     kube.Ref
	version string
}

// startWatches sets up the engine's own watches, which carry only metadata.
// Those of values and APIs start when first needed. It returns that of Helm's Secrets.
func (e *Engine) startWatches(ctx context.Context) *watch.Cache[*metav1.ObjectMeta] {
	api := e.Clients.Metadata
	e.accounts = watch.Start(ctx, api.Resource(serviceAccounts).Namespace(e.Namespace), watch.Config[bool]{
		Resync:  e.Resync,
		Pick:    func(account metav1.Object) (bool, bool) { return true, account.GetName() == defaultAccount },
		Changed: func(_, _ bool) {},
	})
	e.watchKinds = sync.OnceFunc(func() {
		for _, resource := range []schema.GroupVersionResource{kube.CRDs, kube.APIServices} {
			watch.Start(ctx, api.Resource(resource), watch.Config[bool]{
				Resync:  e.Resync,
				Pick:    func(metav1.Object) (bool, bool) { return true, true },
				Changed: func(_, _ bool) { e.kindsChanged() },
			})
		}
	})
	e.valuesFeeds = map[string]func() *watch.Cache[valuesVersion]{}
	for kind, resource := range map[assignment.Kind]schema.GroupVersionResource{assignment.Secret: secrets, assignment.ConfigMap: configMaps} {
		e.valuesFeeds[string(kind)] = sync.OnceValue(func() *watch.Cache[valuesVersion] {
			return watch.Start(ctx, api.Resource(resource), watch.Config[valuesVersion]{
				Resync:  e.Resync,
				Pick:    func(object metav1.Object) (valuesVersion, bool) { return e.pickValues(kind, object) },
				Changed: e.wakeReaders,
			})
		})
	}
	return watch.Start(ctx, api.Resource(secrets), watch.Config[*metav1.ObjectMeta]{
		Selector: release.SecretSelector, Resync: e.Resync, Pick: pickRecord, Changed: e.recordChanged,
	})
}

func pickRecord(object metav1.Object) (*metav1.ObjectMeta, bool) {
	secret, ok := object.(*metav1.PartialObjectMetadata)
	if !ok {
		return nil, false
	}
	record := secret.ObjectMeta
	record.ManagedFields = nil
	_, ok = release.ReleaseOf(&record)
	return &record, ok
}

func (e *Engine) recordChanged(before, after *metav1.ObjectMeta) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var name assignment.Release
	if before != nil {
		name, _ = release.ReleaseOf(before)
		if delete(e.records[name], before.Name); len(e.records[name]) == 0 {
			delete(e.records, name)
		}
	}
	if after != nil {
		if name, _ = release.ReleaseOf(after); e.records[name] == nil {
			e.records[name] = map[string]*metav1.ObjectMeta{}
		}
		e.records[name][after.Name] = after
	}
	for _, src := range e.sources {
		if o := src.owners[name]; o != nil {
			// One that has a time already wakes by it.
			if o.recheckAt.IsZero() {
				o.wake()
			}
			o.recheckAt = time.Now().Add(recordQuiet)
		}
	}
	if !e.assigned(name) {
		e.lookForEmptied()
		e.announce()
	}
}

// watchedState returns a release's state as the watch last saw it. The caller holds mu.
func (e *Engine) watchedState(name assignment.Release) release.State {
	return release.StateOf(slices.Collect(maps.Values(e.records[name])))
}

// readState returns a release's state as it is now.
func (e *Engine) readState(ctx context.Context, name assignment.Release) (release.State, error) {
	list, err := e.Clients.Metadata.Resource(secrets).Namespace(name.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: release.SecretSelector + ",name=" + name.Name})
	if err != nil {
		return release.State{}, fmt.Errorf("read the Helm history of %s: %w", name, err)
	}
	var records []*metav1.ObjectMeta
	for i := range list.Items {
		if record, ok := pickRecord(&list.Items[i]); ok {
			records = append(records, record)
		}
	}
	return release.StateOf(records), nil
}

func (e *Engine) kindsChanged() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.kinds++
	for o := range e.owners() {
		if !o.status.State.Ready() {
			o.wake()
		}
	}
}

// accountOf returns the service account to act as, or "" for the agent's own.
func (e *Engine) accountOf(ctx context.Context, g *goal) (string, error) {
	if g.spec.ServiceAccount != "" {
		return g.spec.ServiceAccount, nil
	}
	watchErr := e.accounts.Wait(ctx)
	_, exists := e.accounts.Get(types.NamespacedName{Namespace: e.Namespace, Name: defaultAccount})
	if watchErr != nil {
		// Not knowing is no reason to act with more rights.
		_, err := e.Clients.Typed.CoreV1().ServiceAccounts(e.Namespace).Get(ctx, defaultAccount, metav1.GetOptions{})
		if exists = err == nil; !exists && !apierrors.IsNotFound(err) {
			return "", fmt.Errorf("look for the service account %s: %w", defaultAccount, err)
		}
	}
	if exists {
		return defaultAccount, nil
	}
	return "", nil
}

package record

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

// ErrStale means that the history is not what it was taken to be.
var ErrStale = errors.New("someone else changed the release's history")

// Store reads and writes the records of one release.
type Store struct {
	Secrets typedcorev1.SecretInterface
	Name    string
}

// History holds a release's records, oldest first.
type History []*Record

// Latest returns the newest record, or nil.
func (h History) Latest() *Record {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

// Deployed returns the newest deployed record, or nil.
func (h History) Deployed() *Record {
	for _, r := range slices.Backward(h) {
		if Status(&r.Meta) == release.StatusDeployed {
			return r
		}
	}
	return nil
}

// InEffect returns the records whose objects may exist: the last that was
// deployed, unless it was uninstalled, and the attempts since.
func (h History) InEffect() History {
	deployed := h.Deployed()
	for i, r := range slices.Backward(h) {
		switch status := Status(&r.Meta); {
		case r == deployed:
			return h[i:]
		case status == release.StatusUninstalled, status == release.StatusSuperseded && deployed == nil && r != h.Latest():
			return h[i+1:]
		}
	}
	return h
}

// Surplus returns the records to delete, oldest first, so that at most limit
// remain. The newest and the deployed one always do.
func (h History) Surplus(limit int) History {
	var surplus History
	for _, r := range h {
		if len(h)-len(surplus) > limit && r != h.Latest() && r != h.Deployed() {
			surplus = append(surplus, r)
		}
	}
	return surplus
}

// List reads the history. The API server looks through all the namespace's Secrets for it.
func (s Store) List(ctx context.Context) (History, error) {
	list, err := s.Secrets.List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + s.Name})
	if err != nil {
		return nil, fmt.Errorf("read the release's history: %w", err)
	}
	var history History
	for i := range list.Items {
		if Revision(&list.Items[i].ObjectMeta) > 0 {
			history = append(history, recordOf(&list.Items[i]))
		}
	}
	slices.SortFunc(history, func(a, b *Record) int { return Revision(&a.Meta) - Revision(&b.Meta) })
	return history, nil
}

// Recall reads the history by name, given its Secrets' metadata, oldest first.
// It fails with ErrStale if a record that matters has changed since.
func (s Store) Recall(ctx context.Context, known []*metav1.ObjectMeta) (History, error) {
	history := make(History, len(known))
	for i, meta := range known {
		history[i] = &Record{Meta: *meta, Stamp: StampOf(meta)}
		if Status(meta) == release.StatusSuperseded && i < len(known)-1 {
			continue
		}
		if err := s.fetch(ctx, history[i]); err != nil {
			return nil, err
		}
		if history[i].Meta.ResourceVersion != meta.ResourceVersion {
			return nil, ErrStale
		}
	}
	return history, nil
}

// Get reads and opens one record.
func (s Store) Get(ctx context.Context, revision int) (*Record, error) {
	r := &Record{Meta: metav1.ObjectMeta{Name: secretName(s.Name, revision)}}
	return r, s.Open(ctx, r)
}

// Open sets the records' Release and Ledger.
func (s Store) Open(ctx context.Context, records ...*Record) error {
	for _, r := range records {
		if r.Release != nil {
			continue
		}
		if r.data == nil {
			if err := s.fetch(ctx, r); err != nil {
				return err
			}
		}
		if err := r.decode(); err != nil {
			return err
		}
	}
	return nil
}

func (s Store) fetch(ctx context.Context, r *Record) error {
	secret, err := s.Secrets.Get(ctx, r.Meta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the Secret %s is gone: %w", r.Meta.Name, ErrStale)
	}
	if err != nil {
		return fmt.Errorf("read the release's history: %w", err)
	}
	*r = *recordOf(secret)
	return nil
}

func recordOf(secret *corev1.Secret) *Record {
	return &Record{Meta: secret.ObjectMeta, Stamp: StampOf(&secret.ObjectMeta), data: secret.Data}
}

// Save creates or updates an open record. It fails with ErrStale if someone else wrote it first.
func (s Store) Save(ctx context.Context, r *Record) error {
	secret, err := r.secret()
	if err != nil {
		return err
	}
	if secret.ResourceVersion == "" {
		secret, err = s.Secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: kube.FieldManager})
	} else {
		// One empty entry clears the list. Nobody applies to a record, and tracking its fields is a large part of an update's cost.
		secret.ManagedFields = []metav1.ManagedFieldsEntry{{}}
		secret, err = s.Secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		err = ErrStale
	}
	if err != nil {
		return fmt.Errorf("record revision %d as %s: %w", r.Release.Version, r.Release.Info.Status, err)
	}
	r.Meta = secret.ObjectMeta
	r.Meta.ManagedFields = nil
	return nil
}

// Delete deletes records in order. One that is gone is no error.
func (s Store) Delete(ctx context.Context, records History) error {
	for _, r := range records {
		if err := s.Secrets.Delete(ctx, r.Meta.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete the record of revision %d: %w", Revision(&r.Meta), err)
		}
	}
	return nil
}

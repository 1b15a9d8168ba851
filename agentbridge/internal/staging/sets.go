// Package staging is the agent's memory in its cluster: the staged sets, and
// which of them is each source's current one.
package staging

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// SetLabel holds the digest of the set that a Secret is part of.
	SetLabel = "slipway.dev/set"
	// sourceLabel holds a digest of the source's name, which always fits a label.
	sourceLabel      = "slipway.dev/set-of"
	sourceAnnotation = "slipway.dev/source"
	partsAnnotation  = "slipway.dev/parts"
	secretType       = "slipway.dev/set" //nolint:gosec // A type's name.
	dataKey          = "set.json.gz"

	// partSize leaves room under a Secret's limit of 1 MiB.
	partSize       = 900 << 10
	maxSetSize     = 256 << 20
	requestTimeout = 30 * time.Second
)

// ErrNotStaged means that a set's Secrets are missing, or do not hold that set.
var ErrNotStaged = errors.New("is not staged")

// Store reads and writes in the agent's namespace.
type Store struct {
	core      typedcore.CoreV1Interface
	namespace string
}

// New returns the store in a namespace.
func New(core typedcore.CoreV1Interface, namespace string) *Store {
	return &Store{core: core, namespace: namespace}
}

// ReadSet returns a staged set, verified against its digest. A set with nothing
// in it needs no Secret. It fails with ErrNotStaged, assignment.ErrNotUnderstood
// or the API server's error.
func (s *Store) ReadSet(ctx context.Context, source string, want digest.Digest) (assignment.Set, error) {
	empty := assignment.Set{Source: source}
	if _, d, err := empty.Encode(); err != nil || d == want {
		return empty, err
	}
	var packed []byte
	for part, parts := 0, 1; part < parts; part++ {
		secret, err := s.getPart(ctx, want, part)
		if apierrors.IsNotFound(err) {
			return assignment.Set{}, fmt.Errorf("set %s %w: Secret %s/%s is missing", want.Short(), ErrNotStaged, s.namespace, partName(want, part))
		} else if err != nil {
			return assignment.Set{}, fmt.Errorf("read set %s: %w", want.Short(), err)
		}
		// A bad count ends the loop, and the digest then decides.
		parts, _ = strconv.Atoi(secret.Annotations[partsAnnotation])
		packed = append(packed, secret.Data[dataKey]...)
	}
	return unpack(packed, source, want)
}

// WriteSet stages the encoded set, and verifies what the API server stored. It
// replaces parts that hold anything else.
func (s *Store) WriteSet(ctx context.Context, source string, d digest.Digest, data []byte) error {
	var packed bytes.Buffer
	zw := gzip.NewWriter(&packed)
	if _, err := zw.Write(data); err != nil || zw.Close() != nil {
		return fmt.Errorf("compress set %s: %w", d.Short(), err)
	}
	parts := slices.Collect(slices.Chunk(packed.Bytes(), partSize))
	var stored []byte
	for i, part := range parts {
		secret, err := s.putPart(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name:        partName(d, i),
				Labels:      map[string]string{SetLabel: string(d), sourceLabel: sourceID(source)},
				Annotations: map[string]string{sourceAnnotation: source, partsAnnotation: strconv.Itoa(len(parts))},
			},
			Type:      secretType,
			Immutable: new(true),
			Data:      map[string][]byte{dataKey: part},
		})
		if err != nil {
			return fmt.Errorf("stage set %s: %w", d.Short(), err)
		}
		stored = append(stored, secret.Data[dataKey]...)
	}
	_, err := unpack(stored, source, d)
	return err
}

// Prune deletes a source's staged sets, except those named.
func (s *Store) Prune(ctx context.Context, source string, keep ...digest.Digest) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	selector := []string{sourceLabel + "=" + sourceID(source)}
	for _, d := range keep {
		selector = append(selector, SetLabel+"!="+string(d))
	}
	err := s.core.Secrets(s.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: strings.Join(selector, ",")})
	if err != nil {
		return fmt.Errorf("prune the sets of %s: %w", source, err)
	}
	return nil
}

func (s *Store) getPart(ctx context.Context, d digest.Digest, part int) (*corev1.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.core.Secrets(s.namespace).Get(ctx, partName(d, part), metav1.GetOptions{})
}

func (s *Store) putPart(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secrets := s.core.Secrets(s.namespace)
	stored, err := secrets.Create(ctx, secret, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return stored, err
	}
	stored, err = secrets.Get(ctx, secret.Name, metav1.GetOptions{})
	if err != nil || bytes.Equal(stored.Data[dataKey], secret.Data[dataKey]) && stored.Annotations[partsAnnotation] == secret.Annotations[partsAnnotation] {
		return stored, err
	}
	if err := secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{}); err != nil {
		return nil, err
	}
	return secrets.Create(ctx, secret, metav1.CreateOptions{})
}

func unpack(packed []byte, source string, want digest.Digest) (assignment.Set, error) {
	corrupt := fmt.Errorf("set %s %w: its Secret %w", want.Short(), ErrNotStaged, assignment.ErrCorrupt)
	zr, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return assignment.Set{}, corrupt
	}
	data, err := io.ReadAll(io.LimitReader(zr, maxSetSize))
	if err != nil {
		return assignment.Set{}, corrupt
	}
	set, err := assignment.DecodeSet(data, want)
	if errors.Is(err, assignment.ErrCorrupt) || err == nil && set.Source != source {
		return assignment.Set{}, corrupt
	}
	return set, err
}

func partName(d digest.Digest, part int) string { return fmt.Sprintf("slipway-set-%s-%d", d, part) }

func sourceID(source string) string { return string(digest.Of([]byte(source))) }

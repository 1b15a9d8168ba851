// Package record keeps Helm revisions in Secrets, in the form that the helm CLI reads.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	secretType = "helm.sh/release.v1" //nolint:gosec // A type's name.
	releaseKey = "release"
	ledgerKey  = "slipway"

	// headroom is kept free in a new record for what is added later: the
	// times and progress of its hooks, and a description.
	headroom = 8 << 10
	// maxDescription fits in the headroom however badly it compresses.
	maxDescription = 2 << 10
)

var (
	// ErrTooLarge means that a revision does not fit in a Secret.
	ErrTooLarge = errors.New("the release is too large for Helm's release Secret")
	// ErrCorrupt means that a Secret does not hold a revision.
	ErrCorrupt = errors.New("does not hold a Helm revision")
)

// Ledger lists what a revision answers for beyond its manifest. It lies beside
// the revision in the Secret, where Helm does not look.
type Ledger struct {
	// Leftovers are to be deleted. A revision lists them before it changes
	// anything, so those before it can be dropped from history.
	Leftovers []kube.Ref `json:"leftovers,omitempty"`
	Copies    []kube.Ref `json:"copies,omitempty"`
	// Keep is the assignment's, and LeftoversKeep the safer of that and the one before, under which the leftovers were dropped.
	Keep          assignment.Keep `json:"keep,omitzero"`
	LeftoversKeep assignment.Keep `json:"leftoversKeep,omitzero"`
	// Added has the objects that the last few assignments brought, oldest first.
	Added []Addition `json:"added,omitempty"`
	// Adopted has the objects that ran before this release, or this source, had them.
	Adopted []Adoption `json:"adopted,omitempty"`
	// GivingUp has the leftovers that an undo dropped, and that are to stay in the cluster.
	GivingUp []kube.Ref `json:"givingUp,omitempty"`
	// Secrets are those that its objects may hold outside a Secret, so that diffs hide them after they are replaced.
	Secrets []string `json:"secrets,omitempty"`
	// SecretPlaces are where its objects' values depend on a secret.
	SecretPlaces []string `json:"secretPlaces,omitempty"`
	// Tracing says whether Secrets also has what the chart made from them.
	Tracing Tracing `json:"tracing,omitempty"`
	// NamespaceMetadata says that the namespace may bear labels or annotations of this release.
	NamespaceMetadata bool `json:"namespaceMetadata,omitempty"`
	// Definitions are the CRDs of the chart's crds/ folders.
	Definitions []kube.Ref `json:"definitions,omitempty"`
	// TimeoutSeconds is the bundle's, which a removal no longer has.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// Progress is nil once the revision is deployed.
	Progress *Progress `json:"progress,omitempty"`
}

// Tracing is how the search for what a chart makes from secrets ended.
type Tracing string

// The ends of a tracing.
const (
	// NotTraced is a revision that had no secrets, or whose writer did not look.
	NotTraced     Tracing = ""
	Traced        Tracing = "complete"
	TracingFailed Tracing = "failed"
)

// Adoption is an object that a release took over and did not create.
type Adoption struct {
	Object kube.Ref `json:"object"`
	// Before is the assignment that the release ran until then. It is empty if the source had deployed none.
	Before digest.Digest `json:"before,omitempty"`
}

// Addition is the objects that a release gained on leaving an assignment.
type Addition struct {
	Before  digest.Digest `json:"before"`
	Objects []kube.Ref    `json:"objects,omitempty"`
}

// Record is one revision.
type Record struct {
	// Meta is the Secret's, as last read or written. It is empty for a new record.
	Meta  metav1.ObjectMeta
	Stamp Stamp
	// Release and Ledger are set by Store.Open.
	Release *release.Release
	Ledger  Ledger

	data map[string][]byte
}

// Fits returns ErrTooLarge unless the record can be stored, now and when it is finished.
func (r *Record) Fits() error {
	const limit = corev1.MaxSecretSize - headroom
	parts, err := r.parts()
	// Base64 adds a third, and gzip at worst a few bytes.
	if err == nil && sizeOf(parts) > limit/2 {
		_, err = packWithin(limit, parts)
	}
	return err
}

func secretName(name string, revision int) string {
	return "sh.helm.release.v1." + name + ".v" + strconv.Itoa(revision)
}

// secret returns the Secret that holds the record, with others' labels kept.
func (r *Record) secret() (*corev1.Secret, error) {
	parts, err := r.parts()
	if err != nil {
		return nil, err
	}
	data, err := packWithin(corev1.MaxSecretSize, parts)
	if err != nil {
		return nil, err
	}
	meta := r.Meta.DeepCopy()
	meta.Name, meta.Namespace = secretName(r.Release.Name, r.Release.Version), r.Release.Namespace
	written := "modifiedAt"
	if meta.ResourceVersion == "" {
		written = "createdAt"
	}
	r.Stamp.write(meta, len(r.Ledger.Leftovers))
	maps.Copy(meta.Labels, map[string]string{
		"owner":   "helm",
		"name":    r.Release.Name,
		"version": strconv.Itoa(r.Release.Version),
		"status":  r.Release.Info.Status.String(),
		written:   strconv.FormatInt(time.Now().Unix(), 10),
	})
	return &corev1.Secret{ObjectMeta: *meta, Type: secretType, Data: data}, nil
}

// parts returns the JSON under each of the Secret's keys.
func (r *Record) parts() (map[string][]byte, error) {
	if info := r.Release.Info; len(info.Description) > maxDescription {
		info.Description = info.Description[:maxDescription] + "…"
	}
	parts := map[string][]byte{}
	var err error
	parts[releaseKey], err = json.Marshal(r.Release)
	if err == nil {
		parts[ledgerKey], err = json.Marshal(r.Ledger)
	}
	if string(parts[ledgerKey]) == "{}" {
		delete(parts, ledgerKey)
	}
	if err != nil {
		return nil, fmt.Errorf("encode revision %d: %w", r.Release.Version, err)
	}
	return parts, nil
}

func (r *Record) decode() error {
	var revision release.Release
	err := unpack(r.data[releaseKey], &revision)
	if ledger, ok := r.data[ledgerKey]; ok && err == nil {
		err = unpack(ledger, &r.Ledger)
	}
	if err != nil || revision.Info == nil || secretName(revision.Name, revision.Version) != r.Meta.Name {
		return fmt.Errorf("the Secret %s/%s %w: restore it or delete it", r.Meta.Namespace, r.Meta.Name, ErrCorrupt)
	}
	revision.Namespace = r.Meta.Namespace
	r.Release, r.data = &revision, nil
	return nil
}

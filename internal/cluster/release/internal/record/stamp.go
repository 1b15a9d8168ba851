package record

import (
	"strconv"
	"time"

	"helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

const (
	labelSource     = "slipway.dev/source"
	labelBundle     = "slipway.dev/bundle"
	labelAccount    = "slipway.dev/service-account"
	labelGeneration = "slipway.dev/generation"
	labelCreated    = "slipway.dev/created"
	labelDigest     = "slipway.dev/digest"
	labelHash       = "slipway.dev/hash"
	labelLeftovers  = "slipway.dev/leftovers"
	// labelRevision names the revision that the labels were written for. The helm
	// CLI copies labels to the revisions that it makes, where digest and hash are untrue.
	labelRevision = "slipway.dev/revision"
)

// Stamp is what Slipway writes on a revision's Secret. It is zero on another's release.
type Stamp struct {
	Source, Bundle, ServiceAccount string
	Generation, Created            int64
	Digest, Hash                   digest.Digest
	// Revision is the one that Digest and Hash speak of.
	Revision int
}

// Revision returns the number of the revision in a Secret, or zero if it holds none.
func Revision(meta *metav1.ObjectMeta) int {
	revision, err := strconv.Atoi(meta.Labels["version"])
	if err != nil || meta.Labels["owner"] != "helm" || meta.Name != secretName(Name(meta), revision) {
		return 0
	}
	return revision
}

// Name returns the name of the release in a Secret.
func Name(meta *metav1.ObjectMeta) string { return meta.Labels["name"] }

// Status returns the status of the revision in a Secret.
func Status(meta *metav1.ObjectMeta) release.Status { return release.Status(meta.Labels["status"]) }

// WrittenAt returns when a Secret was last written. Helm's label has the time
// of the writer's machine, so it counts only if that is not after now.
func WrittenAt(meta *metav1.ObjectMeta, now time.Time) time.Time {
	seconds, _ := strconv.ParseInt(meta.Labels["modifiedAt"], 10, 64)
	if modified := time.Unix(seconds, 0); modified.After(meta.CreationTimestamp.Time) && !modified.After(now) {
		return modified
	}
	return meta.CreationTimestamp.Time
}

// Leftovers counts the leftovers in a Secret's ledger.
func Leftovers(meta *metav1.ObjectMeta) int {
	if StampOf(meta).Revision == 0 {
		return 0
	}
	count, _ := strconv.Atoi(meta.Labels[labelLeftovers])
	return count
}

// StampOf reads a Secret's stamp.
func StampOf(meta *metav1.ObjectMeta) Stamp {
	text := func(key string) string {
		if whole, ok := meta.Annotations[key]; ok {
			return whole
		}
		return meta.Labels[key]
	}
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(meta.Labels[key], 10, 64)
		return n
	}
	s := Stamp{
		Source: text(labelSource), Bundle: text(labelBundle), ServiceAccount: text(labelAccount),
		Generation: number(labelGeneration), Created: number(labelCreated),
	}
	if revision := Revision(meta); number(labelRevision) == int64(revision) {
		s.Digest, s.Hash, s.Revision = digest.Digest(text(labelDigest)), digest.Digest(text(labelHash)), revision
	}
	return s
}

// write sets the labels. A name that no label can hold goes in an annotation, and its digest in the label.
func (s Stamp) write(meta *metav1.ObjectMeta, leftovers int) {
	if meta.Labels == nil {
		meta.Labels = map[string]string{}
	}
	number := func(n int64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
	for key, value := range map[string]string{
		labelSource: s.Source, labelBundle: s.Bundle, labelAccount: s.ServiceAccount,
		labelGeneration: number(s.Generation), labelCreated: number(s.Created),
		labelDigest: string(s.Digest), labelHash: string(s.Hash),
		labelRevision: number(int64(s.Revision)), labelLeftovers: number(int64(leftovers)),
	} {
		delete(meta.Labels, key)
		delete(meta.Annotations, key)
		if len(validation.IsValidLabelValue(value)) > 0 {
			metav1.SetMetaDataAnnotation(meta, key, value)
			value = string(digest.Of([]byte(value)))
		}
		if value != "" {
			meta.Labels[key] = value
		}
	}
}

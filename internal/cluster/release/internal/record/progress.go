package record

import (
	"strings"

	"helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

// Operation is what is being done with a revision.
type Operation string

// The operations, which are Helm's.
const (
	Install   Operation = "install"
	Upgrade   Operation = "upgrade"
	Rollback  Operation = "rollback"
	Uninstall Operation = "uninstall"
)

// Progress says how far an operation has got, so that another attempt can go on from there.
type Progress struct {
	Operation Operation `json:"operation"`
	// Generation is that of the removal, in an uninstall.
	Generation int64 `json:"generation,omitempty"`

	// InstallsAgain says that an earlier install may have left its hooks' objects.
	InstallsAgain bool `json:"installsAgain,omitempty"`
	// SkipHooks is for an adoption that changes nothing, and for the uninstall of a release that was handed over.
	SkipHooks bool `json:"skipHooks,omitempty"`
	// Passed names the hooks that succeeded, and Started the one whose objects may be running.
	Passed  []string `json:"passed,omitempty"`
	Started string   `json:"started,omitempty"`
	// Awaited is set if that hook outlasted its timeout.
	Awaited *Awaited `json:"awaited,omitempty"`
	// Finished has the events whose hooks have all passed and been cleaned up.
	Finished []release.HookEvent `json:"finished,omitempty"`

	// Written says that every object was written.
	Written bool `json:"written,omitempty"`
	// RenderAgain says that the manifest itself was at fault. Otherwise the next
	// attempt writes the same one, with the same generated passwords.
	RenderAgain bool `json:"renderAgain,omitempty"`

	// Adopting says that the release, or a part of it, ran before Slipway came.
	Adopting bool `json:"adopting,omitempty"`
	// Adopted has the objects that existed and were not the release's, which a failure must not delete.
	Adopted []kube.Ref `json:"adopted,omitempty"`
}

// Awaited is a hook's Job or Pod, and the resource version up to which it was watched.
type Awaited struct {
	Object  kube.Ref  `json:"object"`
	UID     types.UID `json:"uid"`
	Version string    `json:"version"`
}

// annotationWarnings holds a warning on each line. It is in the metadata, so that a watch of that shows it.
const annotationWarnings = "slipway.dev/warnings"

// Warnings returns what the revision in a Secret asked for and did not get.
func Warnings(meta *metav1.ObjectMeta) []string {
	return strings.FieldsFunc(meta.Annotations[annotationWarnings], func(r rune) bool { return r == '\n' })
}

// SetWarnings replaces the record's warnings.
func (r *Record) SetWarnings(warnings []string) {
	delete(r.Meta.Annotations, annotationWarnings)
	if len(warnings) > 0 {
		metav1.SetMetaDataAnnotation(&r.Meta, annotationWarnings, strings.Join(warnings, "\n"))
	}
}

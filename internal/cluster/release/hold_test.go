package release_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// limited is an assignment under the usual limits. Each word of names is a ConfigMap.
func (w *world) limited(names string, more ...string) release.Input {
	for name := range strings.FieldsSeq(names) {
		more = append(more, configMap(name, ""))
	}
	in := w.raw("web", more...)
	in.Digest, in.Limits = digest.Of([]byte(in.Spec.Content)), &wire.DeletionLimits{MaxObjects: 2, MaxPercent: 50}
	return in
}

// holds expects an upgrade to be held with nothing written, and returns its list and its approval.
func (w *world) holds(in release.Input) (list string, approved []string) {
	w.t.Helper()
	list = w.refuses(in, wire.ReasonDeletionHeld, true).diff
	var foreseen *release.Error
	changes, err := w.Diff(w.t.Context(), in)
	require.ErrorAs(w.t, err, &foreseen)
	require.NotEmpty(w.t, changes)
	require.Equal(w.t, list, foreseen.Diff)
	return list, []string{string(foreseen.Deletions)}
}

func TestAnApprovalCoversOneAssignmentAndOneList(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.limited("a b c d e"))
	in := w.limited("a")
	list, approved := w.holds(in)
	assert.Equal(t, w.expand("- ConfigMap NS/b\n- ConfigMap NS/c\n- ConfigMap NS/d\n- ConfigMap NS/e\n"), list)

	other := w.limited("a new")
	other.Approved = approved
	w.holds(other)

	in.Approved = approved
	w.edit("ConfigMap", "e", `{metadata: {annotations: {helm.sh/resource-policy: keep}}}`)
	list, in.Approved = w.holds(in)
	assert.NotContains(t, list, "/e")

	// An attempt that was approved goes on, though its list has shrunk and a later delivery has no approval.
	w.refuse(http.MethodDelete, "/configmaps/b")
	require.Len(t, w.apply(in).Leftovers, 1)
	w.setFault(nil)
	in.Approved = nil
	w.settle(in)
	assert.Equal(t, []string{"a", "e"}, w.names("ConfigMap"))
}

func TestTheSameSlipInValuesIsHeldEachTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	whole, slip := w.limited("a b c d"), w.limited("a")
	slip.Digest = whole.Digest
	w.apply(whole)
	_, slip.Approved = w.holds(slip)
	w.settle(slip)
	w.apply(whole)
	w.holds(slip)
}

func TestWhatHoldsDataIsHeldAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.limited("a b c top", greedySet("", "1Gi")))
	w.put("operator", strings.Replace(configMap("middle", ""), "name: middle", "name: middle, "+w.ownerReference("ConfigMap", "top"), 1))
	w.put("operator", strings.Replace(claim("data", "fast"), "name: data", "name: data, "+w.ownerReference("ConfigMap", "middle"), 1))

	list, _ := w.holds(w.limited("a b c top"))
	assert.Equal(t, w.expand("- StatefulSet NS/db (may hold data)\n"), list)
	list, _ = w.holds(w.limited("a b c", greedySet("", "1Gi")))
	assert.Equal(t, w.expand("- ConfigMap NS/top (may hold data)\n"), list)

	unguarded := w.limited("a")
	unguarded.Limits = nil
	w.settle(unguarded)
	assert.Nil(t, w.get(setKind, "db"))
}

func TestARenamedClaimIsHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.limited("a b c", claim("data", "fast")))
	renamed := w.limited("a b c", claim("store", "fast"))
	list, approved := w.holds(renamed)
	assert.Equal(t, w.expand("- PersistentVolumeClaim NS/data (stays with its data, but is no longer used)\n"), list)

	renamed.Approved = approved
	w.settle(renamed)
	assert.Equal(t, []string{"data", "store"}, w.names("PersistentVolumeClaim"))
	w.settle(w.limited("a b c d", claim("store", "fast")))
}

func TestWhatIsNotDeletedDoesNotCount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.limited("a b c d", claim("data", "fast")))
	in := w.limited("a")
	in.Siblings.Claims = func(context.Context, kube.Ref) release.Answer { return release.NotYet }
	w.holds(in)
	in.Siblings.Claims = func(context.Context, kube.Ref) release.Answer { return release.Yes }
	w.apply(in)
	assert.Equal(t, []string{"a", "b", "c", "d"}, w.names("ConfigMap"))
}

func TestAnUndoTakesBackOnlyUnprovenObjectsUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.limited("a b c d e f g h i"))
	w.apply(w.limited("a b c d e f g h i", greedySet("", "1Gi")))
	w.apply(w.limited("a b c d e f g h i j", greedySet("", "1Gi")))

	undo := w.limited("a b c d e f g h i")
	undo.Undone = true
	w.holds(undo)

	// The values have changed meanwhile, so that the old assignment drops old objects too.
	slip := w.limited("a")
	slip.Digest, slip.Undone, slip.Unproven = undo.Digest, true, true
	list, _ := w.holds(slip)
	assert.NotContains(t, list, "StatefulSet")

	undo.Unproven = true
	w.settle(undo)
	assert.Nil(t, w.get(setKind, "db"))
}

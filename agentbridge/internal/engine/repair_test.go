package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

func (w *world) repair(bundle string) wire.ReleaseRepair {
	w.Helper()
	repairs, err := w.Repair(w.Context(), wire.RepairRequest{Bundle: bundle})
	require.NoError(w, err)
	require.Len(w, repairs, 1)
	return repairs[0]
}

func TestAnOrderedRepairTakesNoWatchsWord(t *testing.T) {
	t.Parallel()
	var proxy *faults.APIProxy
	w := newWorld(t, behind(&proxy))
	w.deploy(settings("app", "").correcting())
	// Only an open watch can be silenced.
	w.edit("a", "edited")
	w.shows("app", "default,default")
	proxy.SilenceWatches()

	w.edit("a", "edited")
	assert.Equal(t, []string{"data.a was changed"}, w.repair("app").Repaired[0].Details)
	assert.Equal(t, "default,default", w.shown("app"))
	w.deleteApp()
	assert.Len(t, w.repair("app").Repaired, 1)
	assert.Equal(t, "default,default", w.shown("app"))
	assert.Empty(t, writes(w.requestsDuring(func() { assert.Empty(t, w.repair("app").Repaired) })))
}

func TestAnOrderedRepairSaysWhatItLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	set := w.set(settings("app", ""), settings("held", ""), bundle{name: "bad", template: `{{ fail "no" }}`})
	w.deliver(set)
	set.Paused = []string{"held"}
	w.deliver(set)
	assert.Contains(t, w.repair("bad").Skipped, "it is Failed")
	assert.Contains(t, w.repair("held").Skipped, "the bundle is paused")

	_, err := server.Client.CoreV1().ConfigMaps(w.namespace).Patch(t.Context(), "app", types.MergePatchType,
		[]byte(`{"immutable": true, "data": {"a": "edited"}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Contains(t, w.repair("app").Failed[0].Message, "cannot be changed")

	// The agent has yet to hear of this pause.
	w.deleteApp()
	w.pausedAtHub.Store(w.Engine)
	assert.Contains(t, w.repair("app").Skipped, "resume it first")
	assert.Equal(t, "absent", w.shown("app"))
}

func TestImagesAreReportedAsTheyRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := func(images ...string) {
		t.Helper()
		want := &wire.Software{Chart: "test", ChartVersion: "1.0.0", Images: images}
		w.until("the report has the images", func() bool { return assert.ObjectsAreEqual(want, w.status("web").Software) })
	}
	w.deploy(workload("web", "one"))
	runs("one")
	w.patchWeb(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"by-hand"}]}}}}`)
	runs("by-hand")

	// The Deployment is written before the Ingress is refused.
	w.deliver(w.set(workload("web", "two").and(bundle{template: "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: Not_A_Name}}"})))
	require.Equal(t, wire.StateFailed, w.status("web").State)
	runs("two")

	w.deploy(workload("web", "three"))
	w.deploy()
	w.restart()
	runs("three")

	data, empty, err := w.set().Encode()
	require.NoError(t, err)
	w.blobs.Store(empty, data)
	diffs, err := w.Diff(t.Context(), wire.DiffRequest{Source: "shop", Set: empty, Removals: []assignment.Removal{w.removal("web")}})
	require.NoError(t, err)
	assert.Equal(t, []string{"three"}, diffs.Releases[0].From.Images)
	assert.Nil(t, diffs.Releases[0].To)
}

func TestALiveImageIsShownOnlyIfItCanBeNoSecret(t *testing.T) {
	t.Parallel()
	live, known := []string{"edited:1", "hunter2/web:1", "web:1"}, mask.Of("hunter2")
	assert.Equal(t, []string{"edited:1", "web:1", "***"}, withLiveImages(&wire.Software{Images: []string{"web:1"}}, live, known).Images)
	assert.Equal(t, []string{"web:1", "***"}, withLiveImages(&wire.Software{Images: []string{"web:1", "***"}}, live, nil).Images)
}

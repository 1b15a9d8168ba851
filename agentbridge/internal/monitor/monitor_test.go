package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), object))
	return object
}

func TestGrace(t *testing.T) {
	type look struct {
		second        int
		ready, wanted int64
	}
	for name, tt := range map[string]struct {
		looks   []look
		timeout int
		ends    int
	}{
		"a scale-up":                      {looks: []look{{0, 1, 1}, {10, 1, 8}}, ends: 310},
		"a scale-up from nothing":         {looks: []look{{0, 0, 0}, {10, 0, 1}}, ends: 310},
		"one pod of three is replaced":    {looks: []look{{0, 3, 3}, {10, 2, 3}}, ends: 310},
		"the only pod is replaced":        {looks: []look{{0, 1, 1}, {10, 0, 1}}, ends: 70},
		"most pods are lost":              {looks: []look{{0, 4, 4}, {10, 3, 4}, {20, 1, 4}}, ends: 80},
		"the agent has just started":      {looks: []look{{10, 0, 2}}, ends: 70},
		"outages add up":                  {looks: []look{{0, 1, 1}, {10, 0, 1}, {50, 1, 1}, {60, 0, 1}}, ends: 81},
		"an old outage is forgiven":       {looks: []look{{0, 1, 1}, {10, 0, 1}, {50, 1, 1}, {500, 0, 1}}, ends: 560},
		"a slow start is no outage":       {looks: []look{{0, 0, 1}, {200, 1, 1}, {210, 0, 1}}, ends: 470},
		"a scale-up that gets on":         {looks: []look{{0, 2, 2}, {10, 2, 4}, {200, 4, 8}, {400, 7, 16}}, ends: 700},
		"a scale-up that is lost":         {looks: []look{{0, 1, 1}, {10, 9, 10}, {20, 1, 10}}, ends: 80},
		"a pod that flaps is no progress": {looks: []look{{0, 4, 4}, {10, 2, 4}, {100, 3, 4}, {150, 2, 4}, {200, 3, 4}}, ends: 310},
		"the bundle's timeout, if down":   {looks: []look{{0, 1, 1}, {10, 0, 1}}, timeout: 600, ends: 610},
		"the bundle's timeout, if not":    {looks: []look{{0, 1, 1}, {10, 1, 2}}, timeout: 20, ends: 30},
	} {
		var d disruption
		for _, l := range tt.looks {
			state := health.Healthy
			if l.ready < l.wanted {
				state = health.Progressing
			}
			d = d.after(at(l.second), state, &health.Pods{Ready: l.ready, Wanted: l.wanted})
		}
		assert.Equal(t, at(tt.ends), d.graceEnds(assignment.Helm{TimeoutSeconds: tt.timeout}), name)
	}
}

func TestAnAutoscalerWithNoMetricsIsNoOutage(t *testing.T) {
	pods := podsOf(parse(t, "apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler"))
	d := disruption{}.after(at(0), health.Healthy, pods).after(at(10), health.Progressing, pods)
	assert.Equal(t, at(310), d.graceEnds(assignment.Helm{}))
}

func TestAStatusIsOldUntilItChanges(t *testing.T) {
	widget := func(version, generation, status string) *unstructured.Unstructured {
		return parse(t, "apiVersion: x.test/v1, kind: Widget, metadata: {uid: u, resourceVersion: '"+version+"', generation: "+generation+"}, status: {"+status+"}")
	}
	answer := widget("5", "2", "phase: Up")
	w := write{uid: "u", generation: 1}.written(at(0), answer)
	assert.Equal(t, at(5), w.seen(at(1), answer).waitUntil)
	assert.Equal(t, w, w.written(at(3), answer), "the wait does not begin again")
	assert.Zero(t, w.seen(at(1), widget("6", "2", "phase: Down")).waitUntil)
	assert.Zero(t, w.seen(at(1), widget("6", "2", "phase: Down")).oldStatus)

	assert.Zero(t, write{uid: "u", generation: 2}.written(at(0), answer).waitUntil, "the spec is as it was")
	current := widget("5", "2", "observedGeneration: 2")
	assert.Zero(t, write{}.written(at(0), current).seen(at(0), current).waitUntil)
	assert.Zero(t, write{}.written(at(0), parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {uid: u}")).waitUntil)

	silent := parse(t, "apiVersion: x.test/v1, kind: Widget, metadata: {uid: u, creationTimestamp: '2026-01-01T00:00:00Z'}")
	assert.WithinDuration(t, at(5), write{}.seen(at(900), silent).waitUntil, 0, "a restart waits for no old object")
	assert.Equal(t, at(-895), write{}.seen(at(-900), silent).waitUntil, "nor for a clock that is ahead")
}

func TestARunKeepsItsEndUntilItsJobIsReplaced(t *testing.T) {
	job := func(uid, conditions string) *unstructured.Unstructured {
		return parse(t, "apiVersion: batch/v1, kind: Job, metadata: {name: a, uid: "+uid+"}, status: {conditions: ["+conditions+"]}")
	}
	ref := kube.RefOf(job("one", ""))
	var r runs
	r.load(nil)
	r.see(ref, job("one", "{type: Failed, status: 'True'}"))
	r.see(ref, job("one", ""))
	assert.Equal(t, health.Unsuccessful, r.known[ref].End)
	r.see(ref, job("two", ""))
	assert.Equal(t, health.Unfinished, r.known[ref].End)

	r.unsaved = false
	r.see(ref, job("two", ""))
	assert.False(t, r.unsaved)
	r.keepOnly(nil)
	assert.Empty(t, r.known)
	assert.True(t, r.unsaved)
}

func TestEndByEvents(t *testing.T) {
	event := func(second int, uid types.UID, reason string) corev1.Event {
		return corev1.Event{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at(second))}, InvolvedObject: corev1.ObjectReference{UID: uid}, Reason: reason,
		}
	}
	events := []corev1.Event{event(1, "first", "BackoffLimitExceeded"), event(3, "second", "Completed"), event(2, "second", "SuccessfulCreate")}
	assert.Equal(t, health.Unsuccessful, endByEvents(events, "first"))
	assert.Equal(t, health.Succeeded, endByEvents(events, ""))
	assert.Equal(t, health.Unfinished, endByEvents(events, "third"))
	assert.Equal(t, health.Unfinished, endByEvents(nil, ""))
}

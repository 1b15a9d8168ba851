package engine

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestLayerOf(t *testing.T) {
	t.Parallel()
	key := func(text string) map[string][]byte { return map[string][]byte{"k": []byte(text)} }
	for name, tt := range map[string]struct {
		data               map[string][]byte
		err                error
		required, optional wire.Reason
	}{
		"values":        {data: key("a: 1")},
		"no object":     {err: apierrors.NewNotFound(secrets.GroupResource(), "v"), required: wire.ReasonValuesMissing},
		"no key":        {data: map[string][]byte{"other": nil}, required: wire.ReasonValuesMissing},
		"blank":         {data: key(" \n"), required: wire.ReasonValuesEmpty},
		"only comments": {data: key("# soon"), required: wire.ReasonValuesEmpty},
		"an empty map":  {data: key("{}"), required: wire.ReasonValuesEmpty},
		"a list":        {data: key("[hunter2]"), required: wire.ReasonValuesUnparsable, optional: wire.ReasonValuesUnparsable},
		"not YAML":      {data: key("a: *hunter2"), required: wire.ReasonValuesUnparsable, optional: wire.ReasonValuesUnparsable},
		"forbidden":     {err: apierrors.NewForbidden(secrets.GroupResource(), "v", errors.New("no")), required: wire.ReasonValuesForbidden, optional: wire.ReasonValuesForbidden},
		"server down":   {err: errors.New("refused"), required: wire.ReasonAPIError, optional: wire.ReasonAPIError},
	} {
		for optional, want := range map[bool]wire.Reason{false: tt.required, true: tt.optional} {
			t.Run(fmt.Sprint(name, " optional=", optional), func(t *testing.T) {
				_, err := layerOf(assignment.ValuesRef{Kind: assignment.Secret, Name: "v", Key: "k", Optional: optional}, tt.data, tt.err)
				if want == "" {
					require.NoError(t, err)
					return
				}
				assert.Equal(t, want, reasonOf(t, err))
				assert.NotContains(t, err.Error(), "hunter2")
			})
		}
	}
}

func TestSuppliersGoFirstAndNeverHalfWay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Optional values would let the app start without its suppliers, were it not for the edges.
	app := settings("app", "").reading(assignment.Secret, "fast").reading(assignment.Secret, "slow").with(func(s *assignment.Spec) {
		s.ValuesFrom[0].Optional, s.ValuesFrom[1].Optional = true, true
	})
	for i, version := range []string{"one", "two"} {
		before := w.shown("app")
		letGo := server.Hold(w.namespace, "gate")
		done := w.begin(w.stage(w.set(app, valuesSecret("fast", "a: "+version), valuesSecret("slow", "b: "+version).after("gate"), workload("gate", version))))
		w.reaches("gate", wire.StateNotReady, wire.ReasonUnhealthy)
		w.reaches("fast", wire.StateReady, "")
		w.until("the app waits for slow", func() bool { return strings.Contains(w.status("app").Message, "slow (it delivers Secret") })
		assert.Equal(t, before, w.shown("app"))

		letGo()
		assert.Equal(t, wire.Result{Ready: 4}, w.finish(done))
		assert.Equal(t, version+","+version, w.shown("app"))
		assert.Equal(t, i+1, w.status("app").Revision)
	}
}

func TestValuesFlowDownAChainWithinOneDelivery(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, version := range []string{"one", "two", "three"} {
		w.deploy(
			settings("app", "").reading(assignment.Secret, "middle"),
			valuesSecret("middle", "a: via-{{ .Values.a }}").reading(assignment.Secret, "top"),
			valuesSecret("top", "a: "+version),
		)
		assert.Equal(t, "via-"+version+",default", w.shown("app"))
	}
	assert.Equal(t, 3, w.status("app").Revision)
}

func TestUnreadableValuesHoldTheRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	result := w.deliver(w.set(settings("app", "b: own").reading(assignment.Secret, "outside").within(1)))
	assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonValuesMissing)}, result)
	assert.Empty(t, w.secrets("owner=helm"))

	w.putSecret("outside", "values.yaml", "a: one")
	w.shows("app", "one,own")
	w.putSecret("outside", "values.yaml", "")
	w.reaches("app", wire.StateWaiting, wire.ReasonValuesEmpty)
	w.putSecret("outside", "values.yaml", "a: [")
	w.reaches("app", wire.StateWaiting, wire.ReasonValuesUnparsable)
	require.NoError(t, server.Client.CoreV1().Secrets(w.namespace).Delete(t.Context(), "outside", metav1.DeleteOptions{}))
	w.reaches("app", wire.StateWaiting, wire.ReasonValuesMissing)
	assert.Equal(t, "one,own", w.shown("app"))

	w.putSecret("outside", "values.yaml", "a: two")
	assert.Equal(t, 2, w.reaches("app", wire.StateReady, "").Revision)
	assert.Equal(t, "two,own", w.shown("app"))
}

func TestValuesAreReadAsTheDefaultAccount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.putSecret("outside", "values.yaml", "a: one")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: defaultAccount}}
	_, err := server.Client.CoreV1().ServiceAccounts(w.namespace).Create(t.Context(), account, metav1.CreateOptions{})
	require.NoError(t, err)
	w.restart()
	result := w.deliver(w.set(settings("app", "").reading(assignment.Secret, "outside").within(1)))
	assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonValuesForbidden)}, result)
	assert.Contains(t, w.status("app").Message, defaultAccount)
}

func TestValuesFromACopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, version := range []string{"one", "two"} {
		w.deploy(
			settings("app", "").reading(assignment.ConfigMap, "shared").with(func(s *assignment.Spec) {
				s.Copies = []assignment.Copy{{Kind: assignment.ConfigMap, Name: "shared", Data: map[string][]byte{"values.yaml": []byte("a: " + version)}}}
			}),
			settings("neighbour", "").reading(assignment.ConfigMap, "shared"),
		)
		assert.Equal(t, version+",default", w.shown("app"))
		assert.Equal(t, version+",default", w.shown("neighbour"))
	}
}

func TestSecretsReachNoReportAndValuesNoLog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.putSecret("outside", "values.yaml", "a: from-secret")
	w.deliver(w.set(bundle{
		name:     "app",
		template: `{{ fail (cat .Values.a (b64enc .Values.a) .Values.b .Values.c "from-copy") }}`,
		values:   "{b: from-sops, c: plain-value}",
		spec: assignment.Spec{
			Secrets: []string{"from-sops"},
			Copies:  []assignment.Copy{{Kind: assignment.Secret, Name: "copied", Data: map[string][]byte{"k": []byte("from-copy")}}},
		},
	}.reading(assignment.Secret, "outside")))

	assert.Contains(t, w.status("app").Message, "*** *** *** plain-value ***")
	assert.NotContains(t, w.dump(), "from-")
	assert.NotContains(t, w.dump(), base64.StdEncoding.EncodeToString([]byte("from-secret")))
	logs := fmt.Sprint(w.logs.All())
	assert.Contains(t, logs, string(wire.ReasonRenderFailed))
	assert.NotContains(t, logs, "plain-value")
}

func TestStatusHidesWhatAChartMadeFromASecret(t *testing.T) {
	t.Parallel()
	for name, app := range map[string]bundle{
		"in a workload":      workload("app", `'broken:{{ lower .Values.a }}'`),
		"while Helm waits":   workload("app", `'broken:{{ lower .Values.a }}'`).within(600),
		"in a Secret's data": workload("app", "'broken:hush'").and(bundle{template: `{apiVersion: v1, kind: Secret, metadata: {name: tag}, stringData: {a: '{{ lower .Values.a }}'}}`}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.putSecret("outside", "values.yaml", "a: HUSH")
			w.begin(w.stage(w.set(app.reading(assignment.Secret, "outside"))))
			for range 2 {
				w.until("the event that quotes the image is shown", func() bool {
					report := w.dump()
					if strings.Contains(app.template, "broken:hush") {
						// That image is written out in the chart, so the list of images may show it.
						report = strings.Replace(report, `"broken:hush"`+"\n", "", 1)
					}
					assert.NotContains(t, report, "hush")
					return strings.Contains(report, "Warning ") && strings.Contains(report, "***")
				})
				w.restart()
			}
		})
	}
}

func TestAPlanHidesTheBooleansAndShortNumbersOfASecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.putSecret("outside", "values.yaml", "{a: 737, b: true}")
	set := w.stage(w.set(settings("app", "").reading(assignment.Secret, "outside"))).Set
	diffs, err := w.Diff(t.Context(), wire.DiffRequest{Source: "shop", Set: set, Bundles: []string{"app"}})
	require.NoError(t, err)
	assert.Contains(t, diffs.Releases[0].Diff, "+  a: '***'\n+  b: '***'\n")
}

func TestASiblingThatMayNotRenderHoldsNoReader(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.putSecret("outside", "values.yaml", "a: one")
	confined := settings("confined", "").within(1).with(func(s *assignment.Spec) { s.ServiceAccount = "nobody" })
	result := w.deliver(w.set(confined, settings("reader", "").reading(assignment.Secret, "outside")))
	assert.Equal(t, wire.Result{Ready: 1, Failed: failures("confined", wire.ReasonForbidden)}, result)
}

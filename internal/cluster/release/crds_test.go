package release_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestAChartLeavesSomeoneElsesCRDAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("kubectl", widgetCRD("a", "newer"))
	in := w.chart("web", map[string]string{"crds/crd.yaml": widgetCRD("a"), "templates/a.yaml": configMap("web", "")}, nil)
	w.apply(in)
	assert.EqualValues(t, 1, w.get(crdKind, crdName).GetGeneration())

	in = w.chart("web", map[string]string{"crds/crd.yaml": widgetCRD("a", "newer", "newest"), "templates/a.yaml": configMap("web", "")}, nil)
	w.apply(in)
	assert.EqualValues(t, 1, w.get(crdKind, crdName).GetGeneration())

	in.Spec.Helm.TakeOwnership, in.Spec.ForceSync = true, 1
	w.apply(in)
	assert.EqualValues(t, 2, w.get(crdKind, crdName).GetGeneration())
}

func TestACRDIsAwaitedWhateverBecomesOfTheWatch(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"served", "forbidden", "stalled"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.setFault(func(r *http.Request) (*http.Response, error) {
				switch watch := r.URL.Query().Has("watch"); {
				case watch && name == "forbidden":
					return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
				case watch && name == "stalled":
					<-r.Context().Done()
					return nil, r.Context().Err()
				default:
					return nil, nil
				}
			})
			w.apply(w.raw("web", widgetCRD("a"), widget("w", "a: x")))
			assert.NotNil(t, w.get(widgetKind, "w"))

			sameKind := strings.ReplaceAll(widgetCRD("a"), "widgets", "gadgets")
			assert.Contains(t, w.fails(w.raw("rival", sameKind), wire.ReasonInvalidObject, true).text, "its names are not accepted")
		})
	}
}

func TestHooksRunBeforeARenderedCRDIsUpgraded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", widgetCRD("a")))
	w.fails(w.raw("web", widgetCRD("b"), job("migrate", "broken", "helm.sh/hook: pre-upgrade")), wire.ReasonHookFailed, true)
	assert.EqualValues(t, 1, w.get(crdKind, crdName).GetGeneration())
}

func TestAnUpgradeKeepsTheCAInjectedIntoACRD(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	converted := func(ca string) string {
		return strings.Replace(widgetCRD("a"), "scope:", "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], "+
			"clientConfig: {caBundle: "+ca+", service: {namespace: NS, name: none}}}}, scope:", 1)
	}
	in := w.raw("web", converted("Cg=="))
	w.apply(in)
	certificate, _, err := cert.GenerateSelfSignedCertKey("none", nil, nil)
	require.NoError(t, err)
	ca := base64.StdEncoding.EncodeToString(certificate)
	_, err = w.api(crdKind).Patch(t.Context(), w.expand(crdName), types.MergePatchType,
		[]byte(`{"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": "`+ca+`"}}}}}`), metav1.PatchOptions{FieldManager: "injector"})
	require.NoError(t, err)

	in.Spec.ForceSync++
	w.apply(in)
	assert.Equal(t, ca, w.field(crdKind, crdName, "spec", "conversion", "webhook", "clientConfig", "caBundle"))
}

func TestAnObjectIsDeletedAfterItsAPIVersionHasGone(t *testing.T) {
	t.Parallel()
	w, operator := newWorld(t), newWorld(t)
	crd := w.expand(widgetCRD("a"))
	operator.apply(operator.raw("crd", crd))
	w.apply(w.raw("web", widget("w", "a: x")))

	operator.apply(operator.raw("crd", strings.Replace(crd, "versions: [{name: v1, served: true,",
		"versions: [{name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}, {name: v1, served: false,", 1)))
	read := func(version string) error {
		resource := schema.GroupVersionResource{Group: w.expand("NS.example.com"), Version: version, Resource: "widgets"}
		_, err := admin.Dynamic.Resource(resource).Namespace(w.namespace).Get(t.Context(), "w", metav1.GetOptions{})
		return err
	}
	require.Eventually(t, func() bool { return read("v1") != nil && read("v2") == nil }, patience, tick)

	w.uninstall(w.removal("web"))
	assert.True(t, apierrors.IsNotFound(read("v2")))
}

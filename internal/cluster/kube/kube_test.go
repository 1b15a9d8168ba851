package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

func serve(t *testing.T, handler http.HandlerFunc) *kube.Clients {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	clients, err := kube.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	return clients
}

func TestDiscoveryIsSharedAndRefreshedOnAMiss(t *testing.T) {
	var rounds atomic.Int64
	var kind atomic.Value
	kind.Store("Widget")
	clients := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Impersonate-User"))
		switch r.URL.Path {
		case "/version":
			rounds.Add(1)
			fmt.Fprint(w, `{"gitVersion": "v1.2.3"}`)
		case "/api":
			fmt.Fprint(w, `{"versions": []}`)
		case "/apis":
			fmt.Fprint(w, `{"groups": [{"name": "up", "versions": [{"groupVersion": "up/v1", "version": "v1"}]},
				{"name": "down", "versions": [{"groupVersion": "down/v1", "version": "v1"}]}]}`)
		case "/apis/up/v1":
			fmt.Fprintf(w, `{"groupVersion": "up/v1", "resources": [{"name": "things", "kind": %q, "namespaced": true},
				{"name": "things/status", "kind": %[1]q}]}`, kind.Load())
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	tenant, err := clients.Impersonate("ns", "tenant")
	require.NoError(t, err)
	things := kube.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "up", Version: "v1", Resource: "things"}, Namespaced: true}

	for _, c := range []*kube.Clients{tenant, clients} {
		resource, err := c.Resource(t.Context(), schema.GroupVersionKind{Group: "up", Kind: "Widget"})
		require.NoError(t, err)
		assert.Equal(t, things, resource)
	}
	capabilities, err := clients.Capabilities(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"down/v1", "up/v1", "up/v1/Widget"}, capabilities.APIVersions)
	assert.EqualValues(t, 1, rounds.Load())

	gadget := schema.GroupVersionKind{Group: "up", Version: "v1", Kind: "Gadget"}
	_, err = clients.Resource(t.Context(), gadget)
	assert.True(t, meta.IsNoMatchError(err), err)
	kind.Store("Gadget")
	_, err = clients.Resource(t.Context(), gadget)
	require.NoError(t, err)

	_, err = clients.Resource(t.Context(), schema.GroupVersionKind{Group: "down", Version: "v1", Kind: "Metric"})
	require.ErrorIs(t, err, kube.ErrUnavailable)
}

func TestFinishWrites(t *testing.T) {
	ctx, cancel := context.WithCancel(kube.FinishWrites(t.Context()))
	defer cancel()
	var served atomic.Int64
	clients := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "system:serviceaccount:ns:tenant", r.Header.Get("Impersonate-User"))
		served.Add(1)
		cancel()
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Success"}`)
	})
	tenant, err := clients.Impersonate("ns", "tenant")
	require.NoError(t, err)
	secrets := tenant.Typed.CoreV1().Secrets("ns")

	require.NoError(t, secrets.Delete(ctx, "under-way", metav1.DeleteOptions{}))
	require.ErrorIs(t, secrets.Delete(ctx, "too-late", metav1.DeleteOptions{}), context.Canceled)
	assert.EqualValues(t, 1, served.Load())
}

package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestTheDynamicClientAnswersAsClientGosDoes(t *testing.T) {
	for _, c := range []struct {
		code int
		body string
	}{
		{200, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"n":9007199254740993,"f":1.5,"null":null}`},
		{200, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`},
		{404, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404}`},
		{200, `{"metadata":{"name":"no kind"}}`},
		{200, `[1]`},
		{502, `{"error":"a proxy"}`},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.URL.Query().Has("watch") {
				_, _ = io.WriteString(w, `{"type":"ADDED","object":`+c.body+`}`)
				return
			}
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
		}))
		defer server.Close()
		ask := func(client dynamic.Interface, err error) []any {
			require.NoError(t, err)
			api := client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps"))
			object, getErr := api.Get(t.Context(), "a", metav1.GetOptions{})
			events, err := api.Watch(t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			defer events.Stop()
			return []any{object, getErr, <-events.ResultChan()}
		}
		config := &rest.Config{Host: server.URL}
		assert.Equal(t, ask(dynamic.NewForConfig(config)), ask(newDynamic(config, server.Client())), c.body)
	}
}

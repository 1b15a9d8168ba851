package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// LookupError is a template that failed because its lookup did.
type LookupError struct {
	// Text is Helm's, and names the template.
	Text string
	// Cause is the cluster's answer, which Helm does not pass on.
	Cause error
}

func (e *LookupError) Error() string { return e.Text }

func (e *LookupError) Unwrap() error { return e.Cause }

// lookups carries the requests of the lookup function, which Helm makes one at
// a time and with no context.
type lookups struct {
	ctx     context.Context
	next    http.RoundTripper
	defined Kinds
	// failure is that of the last request.
	failure error
	// waited is how long all requests took.
	waited time.Duration
	// unanswered tells a cluster that hangs from a template that does.
	unanswered atomic.Bool
}

func (l *lookups) through(config *rest.Config, defined Kinds) *rest.Config {
	config = rest.CopyConfig(config)
	l.defined, l.next, config.Transport = defined, config.Transport, l
	return config
}

func (l *lookups) explain(err error) error {
	if l.waited > templateTimeout/2 && strings.Contains(err.Error(), overdue) {
		return &LookupError{Text: "the cluster was too slow to answer the templates' lookups", Cause: context.DeadlineExceeded}
	}
	if l.failure == nil {
		return err
	}
	return &LookupError{Text: err.Error(), Cause: l.failure}
}

func (l *lookups) RoundTrip(request *http.Request) (*http.Response, error) {
	l.unanswered.Store(true)
	began := time.Now()
	response, err := l.next.RoundTrip(request.WithContext(l.ctx))
	l.waited += time.Since(began)
	l.unanswered.Store(err != nil)
	l.failure = err
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	if response.StatusCode != http.StatusNotFound {
		l.failure = apierrors.NewGenericServerResponse(response.StatusCode, request.Method, schema.GroupResource{}, "", "", 0, true)
		return response, nil
	}

	// A missing object is no failure, but a missing API is, unless crds/ brings it.
	_, rest, _ := strings.Cut(request.URL.Path, "/apis/")
	gv, err := schema.ParseGroupVersion(rest)
	if err != nil || gv.Group == "" {
		return response, nil
	}
	list := metav1.APIResourceList{GroupVersion: gv.String()}
	for gvk, resource := range l.defined {
		if gvk.GroupVersion() == gv {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: resource.Resource, Kind: gvk.Kind, Namespaced: resource.Namespaced})
		}
	}
	if len(list.APIResources) == 0 {
		l.failure = &meta.NoResourceMatchError{PartialResource: gv.WithResource("")}
		return response, nil
	}
	_ = response.Body.Close()
	body, err := json.Marshal(list)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(body)),
	}, nil
}

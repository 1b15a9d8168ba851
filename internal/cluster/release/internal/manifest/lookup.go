package manifest

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/base/child"
)

// LookupError is a template that failed because its lookup did.
type LookupError struct {
	// Text is Helm's, and names the template.
	Text string
	// Cause is the cluster's answer, which Helm does not pass on. Only the parent process has it.
	Cause error
}

func (e *LookupError) Error() string { return e.Text }

func (e *LookupError) Unwrap() error { return e.Cause }

// lookups passes the requests of the lookup function, which Helm makes one at
// a time, to the parent's relay. So the child needs no credential.
type lookups struct {
	ask     child.Ask
	defined Kinds
	// failed says that the last request did.
	failed bool
}

func (l *lookups) through(config *rest.Config, defined Kinds) *rest.Config {
	config = rest.CopyConfig(config)
	l.defined, config.Transport = defined, l
	return config
}

func (l *lookups) explain(err error) error {
	if !l.failed {
		return err
	}
	return &LookupError{Text: err.Error()}
}

func (l *lookups) RoundTrip(request *http.Request) (*http.Response, error) {
	l.failed = true
	var answer relayed
	if err := gob.NewDecoder(bytes.NewReader(l.ask([]byte(request.URL.String())))).Decode(&answer); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	response := &http.Response{StatusCode: answer.Status, Header: answer.Header, Body: io.NopCloser(bytes.NewReader(answer.Body))}
	l.failed = failureOf(request.URL, answer.Status) != nil
	gv, isAPI := apiOf(request.URL)
	if answer.Status != http.StatusNotFound || !isAPI {
		return response, nil
	}

	// The cluster lacks the API, but crds/ may bring it.
	list := metav1.APIResourceList{GroupVersion: gv.String()}
	for gvk, resource := range l.defined {
		if gvk.GroupVersion() == gv {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: resource.Resource, Kind: gvk.Kind, Namespaced: resource.Namespaced})
		}
	}
	if len(list.APIResources) == 0 {
		return response, nil
	}
	l.failed = false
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

package manifest

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// manyRequests tells a loop of lookups from a slow cluster, once their time is spent.
const manyRequests = 500

var secretsPath = regexp.MustCompile(`/api/v1/(namespaces/[^/]+/)?secrets(/[^/]+)?$`)

// relay makes the requests of one rendering's lookups, as the release's account.
type relay struct {
	cluster       *rest.Config
	check         func(context.Context, Lookup) error
	filterSecrets func([]byte) []byte
	timeLeft      time.Duration
	// stop ends the rendering.
	stop     context.CancelCauseFunc
	requests int
	// failure is that of the last request.
	failure error
}

// relayed is the cluster's answer, or the text of the error that came instead.
type relayed struct {
	Status int
	Header http.Header
	Body   []byte
	Error  string
}

func (r *relay) answer(ctx context.Context, address string) []byte {
	began := time.Now()
	answer, err := r.get(ctx, address)
	if err != nil {
		answer, r.failure = relayed{Error: err.Error()}, err
	}
	r.requests++
	r.timeLeft -= time.Since(began)
	switch {
	case len(answer.Body) > maxRendered:
		answer = relayed{Error: "too large"}
		r.stop(fmt.Errorf("%w, because a lookup returned more than %d MiB: give it a namespace or a name", ErrRunaway, maxRendered>>20))
	case r.timeLeft <= 0 && r.requests > manyRequests:
		r.stop(fmt.Errorf("%w after %d requests for its lookups: look for a loop that does not end", ErrRunaway, r.requests))
	case r.timeLeft <= 0:
		r.stop(&LookupError{Text: "the cluster was too slow to answer the templates' lookups", Cause: context.DeadlineExceeded})
	}
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(answer) // These types always encode.
	return encoded.Bytes()
}

func (r *relay) get(ctx context.Context, address string) (relayed, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeLeft)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return relayed{}, err
	}
	if err := r.admit(ctx, request.URL); err != nil {
		return relayed{}, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := r.cluster.Transport.RoundTrip(request)
	if err != nil {
		return relayed{}, err
	}
	defer response.Body.Close()
	r.failure = failureOf(request.URL, response.StatusCode)
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRendered+1))
	if r.filterSecrets != nil && response.StatusCode == http.StatusOK && len(body) <= maxRendered && secretsPath.MatchString(request.URL.Path) {
		body = r.filterSecrets(body)
	}
	return relayed{Status: response.StatusCode, Header: response.Header, Body: body}, err
}

func (r *relay) admit(ctx context.Context, address *url.URL) error {
	// Behind a proxy, as with Rancher, the API server's root has a path.
	root, _, err := rest.DefaultServerUrlFor(r.cluster)
	if err != nil {
		return err
	}
	asked, readsObjects := lookupAt(strings.TrimPrefix(address.Path, strings.TrimSuffix(root.Path, "/")))
	if r.check == nil || !readsObjects {
		return nil
	}
	return r.check(ctx, asked)
}

// failureOf judges the cluster's answer to a lookup. A missing object is no failure, but a missing API is.
func failureOf(address *url.URL, status int) error {
	gv, isAPI := apiOf(address)
	switch {
	case status == http.StatusNotFound && isAPI:
		return &meta.NoResourceMatchError{PartialResource: gv.WithResource("")}
	case status == http.StatusNotFound, status < http.StatusBadRequest:
		return nil
	default:
		// The text is not the server's, which names the object.
		return apierrors.NewGenericServerResponse(status, http.MethodGet, schema.GroupResource{}, "", http.StatusText(status), 0, true)
	}
}

// apiOf returns the API whose kinds an address lists, if it lists any.
func apiOf(address *url.URL) (schema.GroupVersion, bool) {
	_, name, _ := strings.Cut(address.Path, "/apis/")
	gv, err := schema.ParseGroupVersion(name)
	return gv, err == nil && gv.Group != ""
}

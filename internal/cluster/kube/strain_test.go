package kube

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// answer is a transport that takes its time.
type answer struct {
	after time.Duration
	err   error
}

func (a *answer) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(a.after)
	if a.err != nil {
		return nil, a.err
	}
	return httptest.NewRecorder().Result(), nil
}

func TestStrainFollowsHowLongReadsTake(t *testing.T) {
	slow, quick := answer{after: 3 * time.Second}, answer{after: 300 * time.Millisecond}
	refused, timedOut := answer{err: errors.New("refused")}, answer{after: time.Minute, err: errors.New("timed out")}
	type requests struct {
		count  int
		method string
		answer answer
	}
	for name, c := range map[string]struct {
		history  []requests
		strained bool
	}{
		"a distant server":          {[]requests{{100, "GET", quick}}, false},
		"a few large lists":         {[]requests{{3, "GET", slow}}, false},
		"a slow admission webhook":  {[]requests{{100, "PATCH", slow}}, false},
		"slow reads":                {[]requests{{100, "GET", quick}, {4, "GET", slow}}, true},
		"reads that time out":       {[]requests{{4, "GET", timedOut}}, true},
		"a few quick reads between": {[]requests{{100, "GET", slow}, {4, "GET", quick}}, true},
		"a refusal is no answer":    {[]requests{{4, "GET", slow}, {100, "GET", refused}}, true},
		"recovery after any time":   {[]requests{{100, "GET", slow}, {5, "GET", quick}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var server answer
				clients, err := New(&rest.Config{Host: "http://127.0.0.1", Transport: &server})
				require.NoError(t, err)
				tenant, err := clients.Impersonate("ns", "tenant")
				require.NoError(t, err)
				for _, step := range c.history {
					server = step.answer
					for range step.count {
						// Only the time counts, whatever the answer.
						_ = tenant.Typed.CoreV1().RESTClient().Verb(step.method).Do(t.Context())
					}
				}
				assert.Equal(t, c.strained, clients.Strained())
			})
		})
	}
}

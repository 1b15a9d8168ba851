// Package check runs the checks of a wave's gate: a Prometheus query or an
// HTTP call, for one cluster at a time.
package check

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const (
	defaultTimeout = 30 * time.Second
	maxTimeout     = 5 * time.Minute
	maxAnswer      = 8 << 20
)

// Check has exactly one of Prometheus and HTTP. URLs and queries may hold
// ${ } expressions, whose results are escaped for the place where they stand.
type Check struct {
	// Name is for people to read.
	Name       string      `json:"name,omitempty"`
	Prometheus *Prometheus `json:"prometheus,omitempty"`
	HTTP       *HTTP       `json:"http,omitempty"`
	// Timeout bounds one run. Zero means 30 seconds.
	Timeout duration.Duration `json:"timeout,omitempty"`
}

// Result is the verdict of a check that could be made.
type Result struct {
	Passed bool
	// Detail is one line that says what was seen. It quotes no URL, query or body.
	Detail string
}

// Validate reports the first fault as a problem.Problem, whose Field is relative to the check.
func (c Check) Validate() error {
	switch {
	case (c.Prometheus == nil) == (c.HTTP == nil):
		return invalid("", "a check needs exactly one of prometheus and http", "")
	case c.Timeout.Std() > maxTimeout:
		return invalid("timeout", "is more than "+maxTimeout.String(), "")
	case c.Prometheus != nil:
		return c.Prometheus.validate()
	default:
		return c.HTTP.validate()
	}
}

// PerCluster reports whether the result can depend on the cluster. If not, one run serves a whole wave.
func (c Check) PerCluster() bool {
	var texts []string
	if c.Prometheus != nil {
		texts = append(texts, c.Prometheus.URL, c.Prometheus.Query)
	}
	if c.HTTP != nil {
		texts = append(texts, c.HTTP.URL)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, openAction) })
}

// FixedURL returns the check's URL, and whether that is the same for all clusters.
func (c Check) FixedURL() (url string, fixed bool) {
	_, text := c.url()
	return text, !strings.Contains(text, openAction)
}

// URLFor returns the check's URL for one cluster.
func (c Check) URLFor(cluster target.Cluster) (string, error) {
	field, text := c.url()
	u, err := renderURL(field, text, cluster)
	if err != nil {
		return "", err
	}
	return u.String(), nil
}

func (c Check) url() (field, text string) {
	switch {
	case c.Prometheus != nil:
		return "prometheus.url", c.Prometheus.URL
	case c.HTTP != nil:
		return "http.url", c.HTTP.URL
	default:
		return "", ""
	}
}

// Run makes the check once, with the credential for its URL. An error means
// that it could not be made, and is a problem.Problem if retrying cannot help.
// No data is a failed Result.
func Run(ctx context.Context, c Check, cluster target.Cluster, creds credential.Lookup) (Result, error) {
	if err := c.Validate(); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout.Std(), defaultTimeout))
	defer cancel()
	if c.Prometheus != nil {
		return c.Prometheus.run(ctx, cluster, creds)
	}
	return c.HTTP.run(ctx, cluster, creds)
}

// send follows no redirect, and returns the answer whatever its status.
func send(req *http.Request, creds credential.Lookup) (*http.Response, error) {
	resp, err := outbound.Probe(creds).Do(req)
	return resp, outbound.Explain(err)
}

func validateURL(field, text string) error {
	t, err := compile(field, text)
	if err != nil {
		return err
	}
	// Each expression stands for something that fits its place.
	sample := t.literals[0]
	for _, literal := range t.literals[1:] {
		sample = cmp.Or(sample, "https://") + "1" + literal
	}
	_, err = parseURL(field, sample)
	return err
}

func renderURL(field, text string, cluster target.Cluster) (*url.URL, error) {
	rendered, err := render(field, text, cluster, escapeForURL)
	if err != nil {
		return nil, err
	}
	return parseURL(field, rendered)
}

func parseURL(field, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return nil, invalid(field, "is not an HTTP(S) URL", "write one such as https://example.com")
	}
	if u.User != nil {
		return nil, invalid(field, "holds a user or password", "put them in a credential for this URL")
	}
	return u, nil
}

func invalid(field, message, fix string) error {
	return problem.Problem{Severity: problem.Error, Field: field, Message: message, Fix: fix}
}

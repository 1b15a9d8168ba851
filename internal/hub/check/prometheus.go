package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Prometheus passes when an instant query gives at least one value, and every
// value is a finite number within the bounds, which are inclusive.
type Prometheus struct {
	// URL is the server's, without /api/v1.
	URL   string   `json:"url"`
	Query string   `json:"query"`
	Max   *float64 `json:"max,omitempty"`
	Min   *float64 `json:"min,omitempty"`
}

const queryField = "prometheus.query"

func (p *Prometheus) validate() error {
	switch {
	case strings.TrimSpace(p.Query) == "":
		return invalid(queryField, "is empty", "")
	case p.Max == nil && p.Min == nil:
		return invalid("prometheus", "has neither max nor min", "give at least one")
	case p.Max != nil && p.Min != nil && *p.Min > *p.Max:
		return invalid("prometheus.min", "is above max", "")
	}
	if _, err := compile(queryField, p.Query); err != nil {
		return err
	}
	return validateURL("prometheus.url", p.URL)
}

func (p *Prometheus) run(ctx context.Context, cluster target.Cluster, creds credential.Lookup) (Result, error) {
	u, err := renderURL("prometheus.url", p.URL, cluster)
	if err != nil {
		return Result{}, err
	}
	query, err := render(queryField, p.Query, cluster, escapeForPromQL)
	if err != nil {
		return Result{}, err
	}
	form := strings.NewReader(url.Values{"query": {query}}.Encode())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.JoinPath("api/v1/query").String(), form)
	if err != nil {
		return Result{}, outbound.Explain(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := send(req, creds)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	values, err := readValues(resp)
	if err != nil {
		return Result{}, err
	}
	return p.judge(values), nil
}

type answer struct {
	Status, ErrorType, Error string
	Warnings                 []string
	// IsPartial is how VictoriaMetrics says that some of its storage did not answer.
	IsPartial bool
	Data      struct {
		ResultType string
		Result     json.RawMessage
	}
}

func readValues(resp *http.Response) ([]float64, error) {
	body, err := outbound.ReadBody(resp, maxAnswer)
	if err != nil {
		return nil, err
	}
	var a answer
	parsed := json.Unmarshal(body, &a) == nil
	switch status := outbound.Status(resp); {
	case a.ErrorType == "bad_data":
		return nil, invalid(queryField, fmt.Sprintf("Prometheus refuses it: %.300q", a.Error), "")
	case a.Status == "error":
		// "execution" also covers a store that is away for a moment.
		return nil, fmt.Errorf("the query failed: %.300q", a.Error)
	case status != nil:
		return nil, status
	case !parsed || a.Status != "success":
		return nil, invalid("prometheus.url", "did not answer as Prometheus does", "give the server's URL, without /api/v1")
	case a.IsPartial, slices.ContainsFunc(a.Warnings, func(w string) bool { return !strings.HasPrefix(w, "PromQL ") }):
		// Any warning but advice on the query tells of data that could not be read.
		return nil, errors.New("the server warns that its answer may be incomplete")
	}
	return a.values()
}

func (a answer) values() ([]float64, error) {
	notNumbers := invalid(queryField, "gives neither an instant vector of numbers nor a scalar", "reduce a range with a function such as rate or max_over_time")
	// A sample is a time, and a number in a string.
	series := make([]struct{ Value [2]any }, 1)
	var into any
	switch a.Data.ResultType {
	case "scalar":
		into = &series[0].Value
	case "vector":
		into = &series
	}
	if json.Unmarshal(a.Data.Result, into) != nil {
		return nil, notNumbers
	}
	values := make([]float64, len(series))
	for i, s := range series {
		var err error
		if values[i], err = strconv.ParseFloat(fmt.Sprint(s.Value[1]), 64); err != nil {
			return nil, notNumbers
		}
	}
	return values, nil
}

func (p *Prometheus) judge(values []float64) Result {
	if len(values) == 0 {
		return Result{Detail: "no data"}
	}
	// Both are NaN if any value is.
	low, high := slices.Min(values), slices.Max(values)
	switch {
	case math.IsNaN(low) || math.IsInf(low, 0) || math.IsInf(high, 0):
		return Result{Detail: "a value is NaN or infinite, as after a division by zero"}
	case p.Max != nil && high > *p.Max:
		return Result{Detail: fmt.Sprintf("%g is above the maximum of %g", high, *p.Max)}
	case p.Min != nil && low < *p.Min:
		return Result{Detail: fmt.Sprintf("%g is below the minimum of %g", low, *p.Min)}
	case len(values) == 1:
		return Result{Passed: true, Detail: fmt.Sprintf("%g is within bounds", low)}
	default:
		return Result{Passed: true, Detail: fmt.Sprintf("%d values from %g to %g are within bounds", len(values), low, high)}
	}
}

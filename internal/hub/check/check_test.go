package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

var cluster = target.Cluster{
	Name:   "edge.1",
	Labels: map[string]string{"ring": "010"},
	Values: json.RawMessage(`{"odd": "a\"} or 'b\\/?&#", "url": "https://prom.test/x", "dots": "..", "count": 20000000}`),
}

// outcome names what a caller can tell apart.
func outcome(result Result, err error) string {
	_, lasting := errors.AsType[problem.Problem](err)
	switch {
	case result.Passed:
		return "passed: " + result.Detail
	case lasting:
		return "problem: " + err.Error()
	case err != nil:
		return "retry: " + err.Error()
	default:
		return "failed: " + result.Detail
	}
}

func serve(t *testing.T, handler http.HandlerFunc) (string, credential.Lookup) {
	s := remotes.Serve(remotes.Options{TLS: true, Username: "u", Password: "p"}, handler)
	t.Cleanup(s.Close)
	return s.URL, credential.Set{s.Credential()}.Lookup
}

func TestPrometheus(t *testing.T) {
	vector := func(values ...string) string {
		for i, v := range values {
			values[i] = `{"metric": {}, "value": [1.5, "` + v + `"]}`
		}
		return `{"status": "success", "data": {"resultType": "vector", "result": [` + strings.Join(values, ",") + `]}}`
	}
	warn := func(warning, answer string) string { return `{"warnings": ["` + warning + `"], ` + answer[1:] }
	for _, tc := range []struct {
		status       int
		answer, want string
	}{
		{200, vector("0.01"), "passed: 0.01 is within bounds"},
		{200, vector("0", "0.005"), "passed: 2 values from 0 to 0.005"},
		{200, `{"status": "success", "data": {"resultType": "scalar", "result": [1, "0"]}}`, "passed: 0 is"},
		{200, warn("PromQL info: metric might not be a counter", vector("0")), "passed"},
		{200, vector("0", "0.02"), "failed: 0.02 is above the maximum of 0.01"},
		{200, vector("-1"), "failed: -1 is below the minimum of 0"},
		{200, vector(), "failed: no data"},
		{200, vector("0", "NaN"), "failed: a value is NaN"},
		{200, vector("+Inf"), "failed: a value is NaN or infinite"},
		{200, warn("a store is unreachable", vector("0")), "retry: the server warns"},
		{200, `{"isPartial": true, ` + vector("0")[1:], "retry: the server warns"},
		{503, "busy", "retry: the server answered HTTP 503"},
		{422, `{"status": "error", "errorType": "execution", "error": "no store"}`, "retry: the query failed"},
		{400, `{"status": "error", "errorType": "bad_data", "error": "parse error"}`, "problem: prometheus.query: Prometheus refuses"},
		{200, `{"status": "success", "data": {"resultType": "matrix", "result": []}}`, "problem: prometheus.query: gives neither"},
		{200, `{"status": "success", "data": {"resultType": "vector", "result": [{"histogram": [1, {}]}]}}`, "problem: prometheus.query: gives neither"},
		{200, "<html>", "problem: prometheus.url: did not answer"},
		{403, vector("0"), "problem: access was refused"},
	} {
		url, creds := serve(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/prom/api/v1/query", r.URL.Path)
			assert.Equal(t, `error_ratio{cluster="edge.1"}`, r.FormValue("query"))
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.answer)
		})
		var c Check
		require.NoError(t, yaml.UnmarshalStrict([]byte(`prometheus: {url: "`+url+`/prom/", query: 'error_ratio{cluster="${ .ClusterName }"}', min: 0, max: 0.01}`), &c))
		assert.True(t, c.PerCluster())
		assert.Contains(t, outcome(Run(t.Context(), c, cluster, creds)), tc.want)
	}
}

func TestHTTP(t *testing.T) {
	url, creds := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, r.Method, " ", r.FormValue("for"))
	})
	for want, h := range map[string]HTTP{
		"passed: HTTP 204":                            {URL: url + "/204"},
		"passed: HTTP 404":                            {URL: url + "/404", ExpectStatus: 404},
		"passed: HTTP 200, with the expected text":    {URL: url + "/200?for=${ .ClusterValues.odd }", Method: "POST", ExpectBody: `POST a"} or 'b\/?&#`},
		"failed: HTTP 200, without the expected text": {URL: url + "/200", ExpectBody: "POST"},
		"failed: HTTP 503, not 2xx":                   {URL: url + "/503"},
		"failed: HTTP 302, not 2xx":                   {URL: url + "/302"},
		"failed: HTTP 200, not 204":                   {URL: url + "/200", ExpectStatus: 204},
	} {
		assert.Equal(t, want, outcome(Run(t.Context(), Check{HTTP: &h}, cluster, creds)))
	}
	silent := Check{HTTP: &HTTP{URL: url + "/never"}, Timeout: duration.Duration(50 * time.Millisecond)}
	assert.False(t, silent.PerCluster())
	assert.Equal(t, "retry: "+context.DeadlineExceeded.Error(), outcome(Run(t.Context(), silent, cluster, creds)))
	assert.Contains(t, outcome(Run(t.Context(), Check{HTTP: &HTTP{URL: url + "/200"}}, cluster, nil)), "problem: the server's certificate")
}

func TestTextStaysText(t *testing.T) {
	const refused = ""
	for _, tc := range []struct {
		escape func(before, value string) (string, bool)
		cases  map[string]string
	}{
		{escapeForPromQL, map[string]string{
			`up{a="${ .ClusterValues.odd }"}`:                              `up{a="a\"} or 'b\\/?&#"}`,
			`up{a='${ .ClusterValues.odd }'}`:                              `up{a='a"} or \'b\\/?&#'}`,
			`up{a="\"#", b=~ "${ .ClusterName }-.*"}`:                      `up{a="\"#", b=~ "edge\\.1-.*"}`,
			"# It's\nup{a=~`${ .ClusterName }`}":                           "# It's\nup{a=~`edge\\.1`}",
			`up{a="${ .ClusterLabels.ring }"} / ${ .ClusterValues.count }`: `up{a="010"} / 20000000`,
			`up{a="${ get .ClusterLabels "x" | default "}" }"}`:            `up{a="}"}`,
			`up > ${ .ClusterValues.odd }`:                                 refused,
			`up # "${ .ClusterValues.odd }"`:                               refused,
			"up{a=`${ \"`\" }`}":                                           refused,
			`up{a="${ .ClusterLabels }"}`:                                  refused,
			`up{a="${ .ClusterLabels.missing }"}`:                          refused,
		}},
		{escapeForURL, map[string]string{
			"https://${ .ClusterName }.test/${ .ClusterValues.odd }": "https://edge.1.test/a%22%7D%20or%20%27b%5C%2F%3F&%23",
			"${ .ClusterValues.url }/y?a=${ \"&b=c\" }":              "https://prom.test/x/y?a=%26b%3Dc",
			"https://${ \"evil.test/\" }.example.com":                refused,
			"https://example.com${ \"@evil.test\" }":                 refused,
			"https://example.com/a/${ .ClusterValues.dots }/b":       refused,
		}},
	} {
		for text, want := range tc.cases {
			got, err := render("field", text, cluster, tc.escape)
			assert.Equal(t, want, got, text)
			if want == refused {
				assert.Contains(t, outcome(Result{}, err), "problem: field: ", text)
			}
		}
	}
}

func FuzzQueryValue(f *testing.F) {
	f.Add("a\"\\'\n${ 1 }é")
	f.Fuzz(func(t *testing.T, value string) {
		for _, quote := range []string{`"`, `'`} {
			rest, ok := escapeForPromQL("up{a="+quote, value)
			require.True(t, ok)
			var got []byte
			for rest != "" {
				r, multibyte, tail, err := strconv.UnquoteChar(rest, quote[0])
				require.NoError(t, err)
				if rest = tail; multibyte {
					got = append(got, string(r)...)
				} else {
					got = append(got, byte(r))
				}
			}
			require.Equal(t, value, string(got))
		}
	})
}

func TestValidate(t *testing.T) {
	for text, want := range map[string]string{
		`{}`: "exactly one of",
		`{http: {url: "http://a"}, prometheus: {}}`:                    "exactly one of",
		`{http: {url: "http://a"}, timeout: 1h}`:                       "timeout: is more than",
		`http: {url: "file:///etc/passwd"}`:                            "http.url: is not an HTTP(S) URL",
		`http: {url: ""}`:                                              "http.url: is not an HTTP(S) URL",
		`http: {url: "https://u:s3cr3t@a"}`:                            "http.url: holds a user or password",
		`http: {url: "http://a", method: DELETE}`:                      "http.method",
		`http: {url: "http://a", expectStatus: 20}`:                    "http.expectStatus",
		`http: {url: "http://a/${ nope }"}`:                            `http.url: template:`,
		`http: {url: "http://a/${ if 1 }b${ end }"}`:                   "only expressions",
		`prometheus: {url: "http://a", max: 1}`:                        "prometheus.query: is empty",
		`prometheus: {url: "http://a", query: up}`:                     "neither max nor min",
		`prometheus: {url: "http://a", query: up, min: 2, max: 1}`:     "is above max",
		`prometheus: {url: "http://a", query: "${ .a", max: 1}`:        "unclosed action",
		`prometheus: {url: "${ .ClusterValues.u }", query: a, max: 0}`: "",
	} {
		var c Check
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &c))
		if err := c.Validate(); want == "" {
			assert.NoError(t, err)
		} else if assert.ErrorAs(t, err, new(problem.Problem), text) {
			assert.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "s3cr3t")
		}
	}
}

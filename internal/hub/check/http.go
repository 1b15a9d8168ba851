package check

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// HTTP passes when a call is answered as expected. Redirects are not followed.
type HTTP struct {
	URL string `json:"url"`
	// Method is GET, the default, HEAD or POST. No body is sent.
	Method string `json:"method,omitempty"`
	// ExpectStatus is zero for any 2xx.
	ExpectStatus int `json:"expectStatus,omitempty"`
	// ExpectBody is text that the answer must contain.
	ExpectBody string `json:"expectBody,omitempty"`
}

func (h *HTTP) validate() error {
	switch {
	case !slices.Contains([]string{"", http.MethodGet, http.MethodHead, http.MethodPost}, h.Method):
		return invalid("http.method", "is not GET, HEAD or POST", "")
	case h.ExpectStatus != 0 && (h.ExpectStatus < 200 || h.ExpectStatus > 599):
		return invalid("http.expectStatus", "is not between 200 and 599", "")
	case h.ExpectBody != "" && h.Method == http.MethodHead:
		return invalid("http.expectBody", "can never match the answer to HEAD", "use GET")
	}
	return validateURL("http.url", h.URL)
}

func (h *HTTP) run(ctx context.Context, cluster target.Cluster, creds credential.Lookup) (Result, error) {
	u, err := renderURL("http.url", h.URL, cluster)
	if err != nil {
		return Result{}, err
	}
	req, err := http.NewRequestWithContext(ctx, h.Method, u.String(), nil)
	if err != nil {
		return Result{}, outbound.Explain(err)
	}
	resp, err := send(req, creds)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	status := fmt.Sprintf("HTTP %d", resp.StatusCode)
	switch {
	case h.ExpectStatus == 0 && resp.StatusCode/100 != 2:
		return Result{Detail: status + ", not 2xx"}, nil
	case h.ExpectStatus != 0 && resp.StatusCode != h.ExpectStatus:
		return Result{Detail: fmt.Sprintf("%s, not %d", status, h.ExpectStatus)}, nil
	case h.ExpectBody == "":
		return Result{Passed: true, Detail: status}, nil
	}
	body, err := outbound.ReadBody(resp, maxAnswer)
	if err != nil {
		return Result{}, err
	}
	if !bytes.Contains(body, []byte(h.ExpectBody)) {
		return Result{Detail: status + ", without the expected text"}, nil
	}
	return Result{Passed: true, Detail: status + ", with the expected text"}, nil
}

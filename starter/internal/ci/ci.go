// Package ci finds the identity token of the CI job that the CLI runs in.
package ci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	timeout   = 30 * time.Second
	maxAnswer = 1 << 20
)

// IDToken returns the job's token, or nothing outside CI. Only GitHub Actions makes one on demand, for an audience.
func IDToken(ctx context.Context, audience string) (string, error) {
	given, gitHubURL := strings.TrimSpace(os.Getenv("SLIPWAY_ID_TOKEN")), os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL")
	switch {
	case given != "":
		return given, nil
	case gitHubURL != "":
		token, err := askGitHub(ctx, gitHubURL, os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"), audience)
		if err != nil {
			return "", fmt.Errorf("ask GitHub Actions for the job's identity token: %w", err)
		}
		return token, nil
	case os.Getenv("GITHUB_ACTIONS") == "true":
		return "", errors.New("this job cannot get an identity token: give it `permissions: {id-token: write}`, which a fork's pull request cannot have")
	case os.Getenv("GITLAB_CI") == "true":
		return "", fmt.Errorf("this job has no identity token: give it `id_tokens: {SLIPWAY_ID_TOKEN: {aud: %q}}`", audience)
	default:
		return "", nil
	}
}

func askGitHub(ctx context.Context, address, bearer, audience string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The URL has a query already.
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", errors.New("ACTIONS_ID_TOKEN_REQUEST_URL is not a URL")
	}
	req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&audience="+url.QueryEscape(audience), "&")
	req.Header.Set("Authorization", "Bearer "+bearer)
	body, err := outbound.Read(outbound.Client(credential.Credential{}, nil), req, maxAnswer)
	if err != nil {
		return "", err
	}
	var answer struct {
		Value string `json:"value"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Value == "" {
		return "", errors.New("the answer holds no token")
	}
	return answer.Value, nil
}

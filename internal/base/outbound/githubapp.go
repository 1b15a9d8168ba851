package outbound

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// tokenMargin is how long a token must still be valid to be used for a fetch.
const tokenMargin = 10 * time.Minute

// AppTokens keeps the installation tokens of GitHub Apps until they expire. The zero value is ready.
type AppTokens struct {
	mu     sync.Mutex
	tokens map[appKey]appToken
}

type appKey struct {
	api string
	app credential.GitHubApp
}

type appToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires_at"`
}

// Get returns a token of the credential's app, from the GitHub that hosts repo.
func (t *AppTokens) Get(ctx context.Context, repo *url.URL, c credential.Credential) (string, error) {
	key := appKey{GitHubAPI(repo), c.GitHubApp}
	t.mu.Lock()
	token := t.tokens[key]
	t.mu.Unlock()
	if time.Until(token.Expires) > tokenMargin {
		return token.Token, nil
	}
	token, err := requestToken(ctx, key.api, c)
	if err != nil {
		return "", About("get a token for the GitHub App of "+c.String(), err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tokens == nil {
		t.tokens = map[appKey]appToken{}
	}
	t.tokens[key] = token
	return token.Token, nil
}

func requestToken(ctx context.Context, api string, c credential.Credential) (appToken, error) {
	assertion, err := c.GitHubApp.Assertion(time.Now())
	if err != nil {
		return appToken{}, err
	}
	address := strings.Join([]string{api, "app/installations", url.PathEscape(c.GitHubApp.InstallationID), "access_tokens"}, "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return appToken{}, err
	}
	req.Header.Set("Authorization", "Bearer "+assertion)
	req.Header.Set("Accept", "application/vnd.github+json")
	body, err := Read(Client(c, nil), req, 1<<20)
	if err != nil {
		return appToken{}, err
	}
	var token appToken
	if json.Unmarshal(body, &token) != nil || token.Token == "" {
		return appToken{}, errors.New("the answer holds no token")
	}
	return token, nil
}

// GitHubAPI returns the root of the API of the GitHub that hosts an HTTP(S) URL.
func GitHubAPI(repo *url.URL) string {
	host := strings.ToLower(repo.Host)
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host
	}
	return repo.Scheme + "://" + host + "/api/v3"
}

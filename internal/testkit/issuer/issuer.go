// Package issuer simulates an OpenID Connect provider on loopback, for what a real one cannot be made to do:
// expired tokens, other audiences and rotated keys. It also hands out tokens as GitHub Actions does.
package issuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"golang.org/x/oauth2"
)

// The one client that is registered.
const (
	ClientID     = "slipway"
	ClientSecret = "the-clients-secret"
)

// Claims are laid over a token's defaults. One that is nil is left out.
type Claims = map[string]any

// Server is a running provider.
type Server struct {
	// URL is the issuer, and CA its certificate in PEM.
	URL, CA string

	t  testing.TB
	mu sync.Mutex
	// key is the only one that is published.
	key   *ecdsa.PrivateKey
	keyID string
	// next is whoever comes to sign in, and codes are those who have.
	next  person
	codes map[string]person
}

type person struct {
	token, userInfo Claims
	asked           url.Values
}

// Start starts a provider that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	s, mux := &Server{t: t, codes: map[string]person{}}, http.NewServeMux()
	s.RotateKey()
	mux.HandleFunc("GET /.well-known/openid-configuration", s.discovery)
	mux.HandleFunc("GET /keys", s.keys)
	mux.HandleFunc("GET /authorize", s.authorize)
	mux.HandleFunc("POST /token", s.token)
	mux.HandleFunc("GET /userinfo", s.userInfo)
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	s.URL, s.CA = server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return s
}

// RotateKey signs with a new key from now on, and withdraws the last.
func (s *Server) RotateKey() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	assert.NoError(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key, s.keyID = key, rand.Text()
}

// Sign returns an identity token that is good for five minutes, unless the claims say otherwise.
func (s *Server) Sign(claims ...Claims) string {
	all := jwt.MapClaims{"iss": s.URL, "sub": "somebody", "jti": rand.Text(), "iat": time.Now().Unix(), "exp": time.Now().Add(5 * time.Minute).Unix()}
	for _, layer := range claims {
		maps.Copy(all, layer)
	}
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	s.mu.Lock()
	defer s.mu.Unlock()
	token := jwt.NewWithClaims(jwt.SigningMethodES256, all)
	token.Header["kid"] = s.keyID
	signed, err := token.SignedString(s.key)
	assert.NoError(s.t, err)
	return signed
}

// Expect says who signs in next, with no page to click: the claims of the identity token, and those that only userinfo has.
func (s *Server) Expect(token, userInfo Claims) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = person{token: token, userInfo: userInfo}
}

// GitHubJob returns the variables by which a job of GitHub Actions asks for tokens that have these claims.
func (s *Server) GitHubJob(claims Claims) []string {
	bearer := rand.Text()
	runner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+bearer || r.FormValue("api-version") != "2.0" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.answer(w, Claims{"value": s.Sign(Claims{"aud": r.FormValue("audience")}, claims)})
	}))
	s.t.Cleanup(runner.Close)
	return []string{"GITHUB_ACTIONS=true", "ACTIONS_ID_TOKEN_REQUEST_URL=" + runner.URL + "?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + bearer}
}

func (s *Server) answer(w http.ResponseWriter, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	assert.NoError(s.t, json.NewEncoder(w).Encode(body))
}

func (s *Server) discovery(w http.ResponseWriter, _ *http.Request) {
	s.answer(w, Claims{
		"issuer": s.URL, "jwks_uri": s.URL + "/keys", "authorization_endpoint": s.URL + "/authorize", "token_endpoint": s.URL + "/token",
		"userinfo_endpoint": s.URL + "/userinfo", "id_token_signing_alg_values_supported": []string{"ES256"},
	})
}

func (s *Server) keys(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	point, err := s.key.PublicKey.Bytes()
	assert.NoError(s.t, err)
	x, y := base64.RawURLEncoding.EncodeToString(point[1:33]), base64.RawURLEncoding.EncodeToString(point[33:])
	s.answer(w, Claims{"keys": []Claims{{"kty": "EC", "crv": "P-256", "kid": s.keyID, "x": x, "y": y}}})
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	code, p := rand.Text(), s.next
	p.asked = r.URL.Query()
	s.codes[code] = p
	http.Redirect(w, r, p.asked.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {p.asked.Get("state")}}.Encode(), http.StatusFound)
}

func (s *Server) holderOf(code string) person {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.codes[code]
}

// token answers a wrong secret as a careless provider might, by quoting it.
func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	code := r.FormValue("code")
	p := s.holderOf(code)
	id, secret, _ := r.BasicAuth()
	proven := oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == p.asked.Get("code_challenge")
	if id != ClientID || secret != ClientSecret || !proven || r.FormValue("redirect_uri") != p.asked.Get("redirect_uri") {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		s.answer(w, Claims{"error": "invalid_grant", "error_description": "it gave " + secret + r.FormValue("client_secret")})
		return
	}
	s.answer(w, Claims{"token_type": "Bearer", "access_token": code, "id_token": s.Sign(Claims{"aud": ClientID, "nonce": p.asked.Get("nonce")}, p.token)})
}

func (s *Server) userInfo(w http.ResponseWriter, r *http.Request) {
	p := s.holderOf(r.Header.Get("Authorization")[len("Bearer "):])
	info := Claims{"sub": p.token["sub"]}
	maps.Copy(info, p.userInfo)
	s.answer(w, info)
}

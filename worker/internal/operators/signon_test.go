package operators_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/testkit/issuer"
)

// These tests have a simulated provider and a simulated browser. A scenario has real ones.

const hubURL = "https://hub.invalid"

var (
	shopDeployer = access.Grant{Role: api.RoleDeployer, Workspaces: []string{home}, Sources: []string{"web"}}
	allViewer    = access.Grant{Role: api.RoleViewer, AllWorkspaces: true}
	developer    = issuer.Claims{"sub": "7", "email": "dev@example.com", "email_verified": true, "groups": []string{"shop", "staff"}}
	mainJob      = issuer.Claims{"aud": hubURL, "repository": "acme/shop", "repository_id": "42", "run_id": "1001", "ref": "refs/heads/main"}
)

func peopleAt(idp *issuer.Server) access.Provider {
	return access.Provider{
		Issuer: idp.URL, CABundle: idp.CA, People: &access.People{ClientID: issuer.ClientID, ClientSecret: issuer.ClientSecret},
		Rules: []access.Rule{
			{Groups: []string{"shop"}, Grant: shopDeployer}, {Groups: []string{"staff"}, Grant: allViewer},
			{Claims: map[string]string{"email": "admin@example.com"}, Grant: access.Grant{Role: api.RoleAdmin, AllWorkspaces: true}},
		},
	}
}

func jobsAt(idp *issuer.Server) access.Provider {
	return access.Provider{Issuer: idp.URL, CABundle: idp.CA, Jobs: &access.Jobs{}, Rules: []access.Rule{
		{Claims: map[string]string{"repository_id": "42", "ref": "refs/heads/main"}, Grant: shopDeployer},
		{Claims: map[string]string{"project_id": "43"}, Grant: allViewer},
	}}
}

func hubWithProviders(t *testing.T) (*hub, *issuer.Server) {
	t.Helper()
	h, idp := newHub(t), issuer.Start(t)
	h.ok(h.call(h.root, api.SetProvider, peopleAt(idp), "corp"))
	h.ok(h.call(h.root, api.SetProvider, jobsAt(idp), "ci"))
	return h, idp
}

// visitor follows redirects between a hub and its provider, and keeps the hub's cookies.
type visitor struct {
	*hub
	client  *http.Client
	cookies map[string]*http.Cookie
	header  http.Header
	// at is the last address that it was sent to.
	at string
}

func (h *hub) visitor(idp *issuer.Server) *visitor {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(idp.CA))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	h.t.Cleanup(transport.CloseIdleConnections)
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &visitor{hub: h, client: client, cookies: map[string]*http.Cookie{}, header: http.Header{}}
}

// step makes one request, and returns where it is sent next, if anywhere.
func (v *visitor) step(address string, form url.Values) (answer, string) {
	v.t.Helper()
	method, path := http.MethodGet, strings.TrimPrefix(address, hubURL)
	if form != nil {
		method = http.MethodPost
	}
	toHub := strings.HasPrefix(path, "/")
	if toHub {
		address = v.server.URL + path
	}
	req, err := http.NewRequestWithContext(v.t.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(v.t, err)
	if toHub {
		req.Host, req.Header = "hub.invalid", v.header.Clone()
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		for _, cookie := range v.cookies {
			req.AddCookie(cookie)
		}
	}
	resp, err := v.client.Do(req)
	require.NoError(v.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(v.t, err)
	for _, cookie := range resp.Cookies() {
		if v.cookies[cookie.Name] = cookie; cookie.MaxAge < 0 {
			delete(v.cookies, cookie.Name)
		}
	}
	return answer{resp.StatusCode, string(body)}, resp.Header.Get("Location")
}

func (v *visitor) open(address string) (got answer) {
	v.t.Helper()
	for range 10 {
		var next string
		if got, next = v.step(address, nil); next == "" {
			break
		}
		address, v.at = next, next
	}
	return got
}

func (v *visitor) submit(code, choice string) answer {
	v.t.Helper()
	got, _ := v.step("/auth/cli", url.Values{"code": {code}, "answer": {choice}})
	return got
}

func (v *visitor) session() string {
	if cookie := v.cookies[api.SessionCookie]; cookie != nil {
		return cookie.Value
	}
	return ""
}

func (h *hub) signOn(idp *issuer.Server, claims issuer.Claims) *visitor {
	h.t.Helper()
	idp.Expect(claims, nil)
	v := h.visitor(idp)
	h.expect(v.open("/auth/cli"), http.StatusOK, "Sign in a terminal")
	return v
}

func (h *hub) whoIs(secret string) api.Caller {
	h.t.Helper()
	return decoded[api.Caller](h, h.call(secret, api.WhoAmI, nil))
}

func over(claims, changes issuer.Claims) issuer.Claims {
	all := issuer.Claims{}
	for _, layer := range []issuer.Claims{claims, changes} {
		for name, value := range layer {
			all[name] = value
		}
	}
	return all
}

func TestAHubWithNoProviderSaysSo(t *testing.T) {
	h := newHub(t)
	assert.Empty(t, decoded[api.SignOn](h, h.call("", api.GetSignOn, nil)).Provider)
	h.expect(h.call("", api.StartLogin, nil), http.StatusConflict, "no provider for people")
	h.expect(h.call("", "GET /auth/login", nil), http.StatusConflict, "no provider for people")
	assert.False(t, decoded[api.SignedOut](h, h.call(h.root, api.SignOut, nil)).Ended)
	assert.Equal(t, "admin in all workspaces", h.whoIs(h.root).Grants.String())
}

func TestAPersonSignsOnAndHoldsEveryMatchingRule(t *testing.T) {
	h, idp := hubWithProviders(t)
	v := h.signOn(idp, developer)
	cookie := v.cookies[api.SessionCookie]
	assert.True(t, cookie.Secure && cookie.HttpOnly && cookie.SameSite == http.SameSiteLaxMode && cookie.Path == "/" && cookie.Domain == "")
	assert.Len(t, v.cookies, 1)

	who := h.whoIs(v.session())
	assert.WithinDuration(t, time.Now().Add(12*time.Hour), who.Expires, time.Minute)
	who.Expires = time.Time{}
	assert.Equal(t, api.Caller{Kind: access.Person, Name: "corp:dev@example.com", Groups: []string{"shop", "staff"}, Grants: access.Grants{shopDeployer, allViewer}}, who)
	assert.Equal(t, "deployer of web in shop; viewer in all workspaces; sub=7", h.audit()[0].Detail)

	h.ok(h.apply(v.session(), sourceObject(home, "web", gitSpec())))
	assert.Equal(t, who.Name, h.audit()[0].By)
	assert.Equal(t, who.Name, decoded[api.Rollout](h, h.call(v.session(), api.GetRollout, nil, home, "web", 1)).By)
	h.expect(h.apply(v.session(), sourceObject(home, "search", gitSpec())), http.StatusForbidden, "takes the role deployer for the source search")
	h.expect(h.apply(v.session(), sourceObject("elsewhere", "web", gitSpec())), http.StatusForbidden, "takes the role deployer")
}

func TestSignOnsThatAreRefused(t *testing.T) {
	h, idp := hubWithProviders(t)
	overage := issuer.Claims{"groups": nil, "_claim_names": issuer.Claims{"groups": "src1"}, "_claim_sources": issuer.Claims{"src1": issuer.Claims{"endpoint": idp.URL + "/never"}}}
	for _, c := range []struct {
		says            string
		token, userInfo issuer.Claims
	}{
		{says: "the identity token expired", token: issuer.Claims{"exp": time.Now().Add(-time.Minute).Unix()}},
		{says: "expected audience", token: issuer.Claims{"aud": "another-client"}},
		{says: "made for another sign-in", token: issuer.Claims{"aud": []string{"another-client", issuer.ClientID}, "azp": "another-client"}},
		{says: "made for another sign-in", token: issuer.Claims{"nonce": "an-earlier-one"}},
		{says: "different provider", token: issuer.Claims{"iss": "https://other.invalid"}},
		{says: "no sub claim", token: issuer.Claims{"sub": nil}},
		{says: "there are too many", token: overage},
		{says: "&lt;b&gt;guests", token: issuer.Claims{"groups": []string{"<b>guests"}}},
		{says: "names no group", token: issuer.Claims{"groups": nil, "email": "admin@example.com", "email_verified": false}},
		{says: "gives corp:dev@example.com a role", token: issuer.Claims{"groups": []string{"admin@example.com"}}},
		{says: "about another person", token: issuer.Claims{"groups": nil}, userInfo: issuer.Claims{"sub": "8", "groups": []string{"shop"}}},
	} {
		idp.Expect(over(developer, c.token), c.userInfo)
		v := h.visitor(idp)
		got := v.open("/auth/login")
		assert.Contains(t, got.body, c.says)
		assert.Contains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, got.status, c.says)
		assert.Empty(t, v.cookies, c.says)
	}
	assert.Empty(t, decoded[[]api.Session](h, h.call(h.root, api.ListSessions, nil)))

	admin := h.signOn(idp, over(developer, over(overage, issuer.Claims{"email": "admin@example.com"})))
	assert.Contains(t, h.whoIs(admin.session()).Warning, "too many", "a rule that needs no group still lets a person in")
}

func TestGroupsComeInAnyNumberAndFromUserInfo(t *testing.T) {
	h, idp := hubWithProviders(t)
	groups := []string{"shop"}
	for i := range 3000 {
		groups = append(groups, fmt.Sprintf("cn=team-%d,ou=groups,dc=example,dc=com", i))
	}
	v := h.signOn(idp, over(developer, issuer.Claims{"groups": groups}))
	assert.Equal(t, groups, h.whoIs(v.session()).Groups)
	assert.Less(t, len(v.session()), 100)

	idp.Expect(issuer.Claims{"sub": "9", "preferred_username": "on call\n"}, issuer.Claims{"groups": []string{"staff"}})
	v = h.visitor(idp)
	h.ok(v.open("/auth/cli"))
	assert.Equal(t, "corp:on_call_", h.whoIs(v.session()).Name)
	assert.Equal(t, access.Grants{allViewer}, h.whoIs(v.session()).Grants)
}

func TestACallbackBelongsToOneBrowserAndLeadsOnlyToTheHub(t *testing.T) {
	h, idp := hubWithProviders(t)
	idp.Expect(developer, nil)
	callback := func(v *visitor, next string) string {
		_, provider := v.step("/auth/login?next="+url.QueryEscape(next), nil)
		_, back := v.step(provider, nil)
		return back
	}
	one, other := h.visitor(idp), h.visitor(idp)
	back := callback(one, "/")
	h.expect(other.open(back), http.StatusUnauthorized, "has not started this sign-in")
	callback(other, "/")
	h.expect(other.open(back), http.StatusUnauthorized, "has not started this sign-in")
	assert.Empty(t, other.session())

	for next, want := range map[string]string{
		"/w/shop?state=failed&x=a%20b": "/w/shop?state=failed&x=a%20b", "": "/", "https://other.invalid/": "/", "//other.invalid": "/", `/\other.invalid`: "/", "/\t/other.invalid": "/",
	} {
		_, got := one.step(callback(one, next), nil)
		assert.Equal(t, want, got)
	}

	moved := h.call("", "GET /auth/login?next=/x", nil)
	h.expect(moved, http.StatusSeeOther, hubURL+"/auth/login?moved=1")
}

func TestTheCLISignsInByACode(t *testing.T) {
	h, idp := hubWithProviders(t)
	start := func() api.Login { return decoded[api.Login](h, h.call("", api.StartLogin, nil)) }
	finish := func(l api.Login) answer { return h.call("", api.FinishLogin, api.LoginSecret{Secret: l.Secret}) }
	login, v := start(), h.signOn(idp, developer)
	assert.Equal(t, hubURL+"/auth/cli", login.URL)
	h.expect(h.call(login.Secret, api.WhoAmI, nil), http.StatusUnauthorized, "")
	h.expect(finish(api.Login{Secret: login.Code}), http.StatusUnauthorized, "")

	h.expect(v.submit("AAAA-AAAA", ""), http.StatusUnauthorized, "no terminal waits")
	h.expect(v.submit(strings.ToLower(strings.Replace(login.Code, "-", " ", 1)), ""), http.StatusOK, "from 127.0.0.1")
	v.header.Set("Sec-Fetch-Site", "same-site")
	h.expect(v.submit(login.Code, "confirm"), http.StatusForbidden, "another site")
	v.header.Set("Sec-Fetch-Site", "same-origin")
	job := decoded[api.IssuedSession](h, h.call("", api.LogInJob, api.JobLogin{IDToken: idp.Sign(mainJob)}))
	for _, secret := range []string{"", h.root, job.Secret} {
		stranger := h.visitor(idp)
		stranger.cookies[api.SessionCookie] = &http.Cookie{Name: api.SessionCookie, Value: secret}
		h.expect(stranger.submit(login.Code, "confirm"), http.StatusUnauthorized, "not signed in")
	}
	assert.Equal(t, api.IssuedSession{Waiting: true}, decoded[api.IssuedSession](h, finish(login)))

	h.expect(v.submit(login.Code, "confirm"), http.StatusOK, "Go back to your terminal")
	h.expect(v.submit(login.Code, "confirm"), http.StatusUnauthorized, "no terminal waits")
	cli := decoded[api.IssuedSession](h, finish(login))
	assert.Equal(t, h.whoIs(v.session()), h.whoIs(cli.Secret), "it ends when the browser's does")
	assert.Contains(t, cli.CA, "BEGIN CERTIFICATE")
	h.expect(finish(login), http.StatusUnauthorized, "")

	refused := start()
	h.expect(v.submit(refused.Code, "refuse"), http.StatusOK, "was not signed in")
	h.expect(finish(refused), http.StatusUnauthorized, "was refused")

	late := start()
	stored, err := h.store.LoginBySecret(t.Context(), late.Secret, time.Now())
	require.NoError(t, err)
	stored.Expires = time.Now()
	h.update(func(tx *store.Tx) error { return tx.PutLogin(t.Context(), stored) })
	h.expect(v.submit(late.Code, "confirm"), http.StatusUnauthorized, "no terminal waits")
	h.expect(finish(late), http.StatusUnauthorized, "expired")

	overtaken := start()
	h.ok(v.submit(overtaken.Code, "confirm"))
	assert.Equal(t, 2, decoded[api.RevokedSessions](h, h.call(h.root, api.EndSessions, api.RevokeSessions{Name: cli.Caller.Name})).Sessions)
	h.expect(finish(overtaken), http.StatusUnauthorized, "was ended")
}

func TestWhatEndsASessionHoldsAtOnceOnAnotherWorker(t *testing.T) {
	changed := func(change func(*access.Provider)) func(*hub, *issuer.Server, string) {
		return func(h *hub, idp *issuer.Server, _ string) {
			p := peopleAt(idp)
			change(&p)
			h.ok(h.call(h.root, api.SetProvider, p, "corp"))
		}
	}
	for name, end := range map[string]func(h *hub, idp *issuer.Server, secret string){
		"logout": func(h *hub, _ *issuer.Server, secret string) { h.ok(h.call(secret, api.SignOut, nil)) },
		"a revocation under a newer name": func(h *hub, idp *issuer.Server, _ string) {
			h.signOn(idp, over(developer, issuer.Claims{"email": "renamed@example.com"}))
			h.ok(h.call(h.root, api.EndSessions, api.RevokeSessions{Name: "corp:renamed@example.com"}))
		},
		"the provider's removal": func(h *hub, _ *issuer.Server, _ string) { h.ok(h.call(h.root, api.RemoveProvider, nil, "corp")) },
		"no rule":                changed(func(p *access.Provider) { p.Rules = p.Rules[2:] }),
		"another client":         changed(func(p *access.Provider) { p.People.ClientID = "another" }),
		"its time": func(h *hub, _ *issuer.Server, secret string) {
			session, err := h.store.Session(h.t.Context(), wire.Hash(secret), time.Now())
			require.NoError(h.t, err)
			session.Expires = time.Now()
			h.update(func(tx *store.Tx) error { return tx.AddSession(h.t.Context(), session) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, idp := hubWithProviders(t)
			other, secret := h.anotherWorker(), h.signOn(idp, developer).session()
			other.ok(other.call(secret, api.ListSources, nil, home))
			end(h, idp, secret)
			other.expect(other.call(secret, api.ListSources, nil, home), http.StatusUnauthorized, "")
		})
	}
}

func TestAJobTradesItsTokenOnce(t *testing.T) {
	h, idp := hubWithProviders(t)
	trade := func(token string) answer { return h.call("", api.LogInJob, api.JobLogin{IDToken: token}) }
	token := idp.Sign(mainJob)
	job := decoded[api.IssuedSession](h, trade(token))
	assert.Equal(t, "ci:acme/shop#1001", job.Caller.Name)
	assert.Equal(t, access.Grants{shopDeployer}, h.whoIs(job.Secret).Grants)
	assert.WithinDuration(t, time.Now().Add(time.Hour), job.Caller.Expires, time.Minute)
	h.expect(h.call(token, api.WhoAmI, nil), http.StatusUnauthorized, "")

	gitLab := idp.Sign(issuer.Claims{"aud": hubURL, "project_path": "acme/search", "project_id": 43, "job_id": "5", "groups": []string{"sre"}})
	searchJob := decoded[api.IssuedSession](h, trade(gitLab))
	assert.Equal(t, "ci:acme/search#5", searchJob.Caller.Name)
	assert.Empty(t, searchJob.Caller.Groups)

	h.ok(h.call(h.root, api.EndSessions, api.RevokeSessions{Name: job.Caller.Name}))
	h.expect(h.call(job.Secret, api.WhoAmI, nil), http.StatusUnauthorized, "")
	h.whoIs(searchJob.Secret)
	other := h.anotherWorker()
	other.expect(other.call("", api.LogInJob, api.JobLogin{IDToken: token}), http.StatusUnauthorized, "used already")

	unsigned, err := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.MapClaims(over(mainJob, issuer.Claims{
		"iss": idp.URL, "sub": "x", "exp": time.Now().Add(time.Hour).Unix(),
	}))).SignedString(jwt.UnsafeAllowNoneSignatureType)
	require.NoError(t, err)
	before := h.audit()
	for says, token := range map[string]string{
		"not an identity token":       "hunter2",
		"unexpected signature":        unsigned,
		"failed to verify signature":  issuer.Start(t).Sign(mainJob, issuer.Claims{"iss": idp.URL}),
		"takes no jobs of the issuer": idp.Sign(mainJob, issuer.Claims{"iss": "https://other.invalid"}),
		"expected audience":           idp.Sign(mainJob, issuer.Claims{"aud": "https://github.com/acme"}),
		"expired at":                  idp.Sign(mainJob, issuer.Claims{"exp": time.Now().Add(-time.Minute).Unix()}),
		"not before":                  idp.Sign(mainJob, issuer.Claims{"nbf": time.Now().Add(time.Hour).Unix()}),
	} {
		h.expect(trade(token), http.StatusUnauthorized, says)
	}
	h.expect(trade(idp.Sign(mainJob, issuer.Claims{"repository_id": "421"})), http.StatusForbidden, "repository_id=421")
	h.expect(trade(idp.Sign(mainJob, issuer.Claims{"ref": "refs/pull/1/merge"})), http.StatusForbidden, "ref=refs/pull/1/merge")
	assert.Equal(t, before, h.audit(), "strangers write nothing")
}

func TestARotatedKeyIsTakenUpAtOnce(t *testing.T) {
	h, idp := hubWithProviders(t)
	trade := func(token string) answer { return h.call("", api.LogInJob, api.JobLogin{IDToken: token}) }
	h.ok(trade(idp.Sign(mainJob)))
	session, stale := h.signOn(idp, developer).session(), idp.Sign(mainJob)
	idp.RotateKey()
	h.ok(trade(idp.Sign(mainJob)))
	h.signOn(idp, developer)
	h.expect(trade(stale), http.StatusUnauthorized, "failed to verify signature")
	h.whoIs(session)
}

func TestProvidersAreCheckedAndKeepTheirSecret(t *testing.T) {
	h, idp := hubWithProviders(t)
	set := func(name string, p access.Provider) answer { return h.call(h.root, api.SetProvider, p, name) }
	untrusted, lost, open := peopleAt(idp), peopleAt(idp), jobsAt(idp)
	untrusted.CABundle, lost.Issuer, open.Rules[0].Claims = "", idp.URL+"/realm", map[string]string{"repository": "acme/shop"}
	h.expect(set("corp", untrusted), http.StatusBadRequest, "certificate")
	h.expect(set("corp", lost), http.StatusBadRequest, "404")
	h.expect(set("ci", open), http.StatusBadRequest, "rules[0].claims: every customer")
	h.expect(set("second", peopleAt(idp)), http.StatusConflict, "one provider")
	h.expect(set("second", jobsAt(idp)), http.StatusConflict, "already takes the jobs")

	session, narrower := h.signOn(idp, developer).session(), peopleAt(idp)
	narrower.People.ClientSecret, narrower.Rules = "", narrower.Rules[1:]
	h.expect(set("corp", narrower), http.StatusOK, hubURL+"/auth/callback")
	assert.Equal(t, access.Grants{allViewer}, h.whoIs(session).Grants, "new rules hold for those who are signed in")
	h.signOn(idp, developer)

	wrong := peopleAt(idp)
	wrong.People.ClientSecret = "the-clients-other-secret"
	shown := set("corp", wrong).body + h.call(h.root, api.ListProviders, nil).body + fmt.Sprint(h.audit())
	refused := h.visitor(idp).open("/auth/login")
	h.expect(refused, http.StatusBadGateway, "invalid_grant")
	assert.NotContains(t, shown+refused.body, "the-clients-")
}

func TestASignedInAdminIssuesTokensForNinetyDays(t *testing.T) {
	h, idp := hubWithProviders(t)
	admin := h.signOn(idp, over(developer, issuer.Claims{"email": "admin@example.com"})).session()
	wanted := api.NewToken{Name: "ci", Role: api.RoleAdmin, AllWorkspaces: true}
	issued := decoded[api.IssuedToken](h, h.call(admin, api.CreateToken, wanted))
	assert.Equal(t, 90*24*time.Hour, issued.Expires.Sub(issued.Issued))
	wanted.Name, wanted.Forever = "for-ever", true
	h.expect(h.call(admin, api.CreateToken, wanted), http.StatusForbidden, "outlasts")
	h.expect(h.call(admin, api.RotateToken, nil, "root"), http.StatusForbidden, "outlasts")

	// A leaver's tokens are listed after their last session has ended too.
	for _, sessions := range []int{1, 0} {
		revoked := decoded[api.RevokedSessions](h, h.call(h.root, api.EndSessions, api.RevokeSessions{Name: "corp:admin@example.com"}))
		assert.Equal(t, sessions, revoked.Sessions)
		assert.Equal(t, []string{"ci"}, revoked.Tokens)
	}
}

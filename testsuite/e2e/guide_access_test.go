package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/testkit/issuer"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// openAccessGuide gives a page a hub of its own, since providers belong to no workspace, and moves its issuers to a simulated one.
func openAccessGuide(t *testing.T, page string, issuers ...string) (*harness.Fleet, *reader, *issuer.Server) {
	t.Helper()
	fleet, provider := harness.NewWithOwnHub(t), issuer.Start(t)
	fleet.Workspace = "default"
	r := openGuide(t, fleet, page)
	r.env = append(r.env, "SLIPWAY_CA_FILE="+textFile(fleet, hubCA(t, fleet)))
	for _, address := range issuers {
		r.moved = append(r.moved, address, fmt.Sprintf("%s\ncaBundle: %q", provider.URL, provider.CA))
	}
	return fleet, r, provider
}

// runJob runs a CI job's commands on a fresh runner.
func (r *reader) runJob(commands []string, variables ...string) {
	r.t.Helper()
	require.NotEmpty(r.t, commands)
	runner := *r
	runner.env = r.asStranger(variables...)
	runner.run(strings.Join(commands, "\n"))
}

// The jobs' commands are read from the page's pipelines. The CI systems and their issuers are simulated.
func TestGuideToPullRequests(t *testing.T) {
	t.Parallel()
	fleet, r, gitHub := openAccessGuide(t, "guides/pull-requests.md", "https://token.actions.githubusercontent.com")
	gitLab := issuer.Start(t)
	r.moved = append(r.moved, "https://gitlab.com", fmt.Sprintf("%s\ncaBundle: %q", gitLab.URL, gitLab.CA))
	eu, shop := fleet.Join("eu-1"), newExampleShop(fleet)
	r.through(".gitlab-ci.yml")

	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	var pipeline map[string]struct {
		Script   []string
		IDTokens map[string]struct{ Aud string } `json:"id_tokens"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(readText(t, filepath.Join(r.dir, ".github/workflows/slipway.yaml"))), &workflow))
	require.NoError(t, yaml.Unmarshal([]byte(readText(t, filepath.Join(r.dir, ".gitlab-ci.yml"))), &pipeline))
	onGitHub := func(job string, claims issuer.Claims, variables ...string) {
		var commands []string
		for _, step := range workflow.Jobs[job].Steps {
			commands = append(commands, step.Run)
		}
		claims["repository_id"] = "4711"
		r.runJob(commands, append(variables, gitHub.GitHubJob(claims)...)...)
	}
	onGitLab := func(job string, claims issuer.Claims, variables ...string) {
		for name, token := range pipeline["default"].IDTokens {
			variables = append(variables, name+"="+gitLab.Sign(claims, issuer.Claims{"project_id": "4711", "aud": token.Aud}))
		}
		r.runJob(pipeline[job].Script, variables...)
	}

	const pull, mergeRequest = "refs/pull/7/merge", "refs/merge-requests/7/head"
	r.run(fmt.Sprintf(`git clone -q %s shop; cd shop
sed -i s/%s/%s/ frontend/values.yaml
git -c user.name=Test -c user.email=test@example.com commit -qam 'Ship a new image'
git push -q origin HEAD:%s HEAD:%s`, shop.URL, firstImage, secondImage, pull, mergeRequest))
	onGitHub("plan", issuer.Claims{"event_name": "pull_request"}, "GITHUB_REF="+pull, "GITHUB_STEP_SUMMARY=summary.md")
	onGitLab("plan", issuer.Claims{"pipeline_source": "merge_request_event"}, "CI_MERGE_REQUEST_REF_PATH="+mergeRequest)
	for _, file := range []string{"summary.md", "plan.md"} {
		assert.Regexp(t, `\+ .*image: .?`+secondImage, readText(t, filepath.Join(r.dir, file)))
	}
	assert.Equal(t, []string{firstImage}, frontends(eu))

	merged := shop.ship(secondImage)
	onGitHub("rollout", issuer.Claims{"event_name": "push", "ref": "refs/heads/main"}, "GITHUB_SHA="+merged)
	assert.Equal(t, []string{secondImage}, frontends(eu))
	onGitLab("rollout", issuer.Claims{"ref": "main", "ref_protected": "true"}, "CI_COMMIT_SHA="+merged)
}

// signIn runs the next block, which begins with `slipway login`, and confirms its code as a browser would.
func (r *reader) signIn(fleet *harness.Fleet, provider *issuer.Server, email, group string) {
	t := r.t
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer output.Close()
	script := r.take().text
	cmd := r.shell(script)
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(t, cmd.Start())
	defer func() { t.Logf("$ %s\n%s", script, readText(t, output.Name())) }()
	var prompt []string
	fleet.Await("login shows a code", func() bool {
		prompt = loginPrompt.FindStringSubmatch(readText(t, output.Name()))
		return prompt != nil
	})

	provider.Expect(issuer.Claims{"sub": email, "email": email, "email_verified": true, "groups": []string{group}}, nil)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(provider.CA+hubCA(t, fleet))))
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	send := func(method string, form url.Values) {
		request, err := http.NewRequestWithContext(t.Context(), method, prompt[1], strings.NewReader(form.Encode()))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := browser.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, http.StatusOK, response.StatusCode)
	}
	send(http.MethodGet, nil)
	send(http.MethodPost, url.Values{"code": {prompt[2]}, "answer": {"confirm"}})
	require.NoError(t, cmd.Wait())
}

func TestGuideToTeams(t *testing.T) {
	t.Parallel()
	fleet, r, provider := openAccessGuide(t, "guides/teams.md", "https://id.example.com")
	eu := fleet.Join("eu-1", "env=prod")
	newExampleShop(fleet)
	r.reach(eu)
	r.write("secret.txt", issuer.ClientSecret)
	admin, developer, onCall := r.env, r.asStranger(), r.asStranger()
	r.through("apply -f policy.yaml")

	r.env = developer
	r.signIn(fleet, provider, "dev@example.com", "shop")
	r.through("--service-account")
	assert.Empty(t, eu.Deployed("shop"))

	r.env = onCall
	r.signIn(fleet, provider, "oncall@example.com", "sre")
	assert.Equal(t, []string{firstImage}, frontends(eu))

	r.env = admin
	assert.Regexp(t, `corp:oncall@example.com .* rollout approve`, r.through("session revoke"))
	r.env = developer
	assert.Contains(t, r.run("slipway status   # exits with 1"), "was ended")
}

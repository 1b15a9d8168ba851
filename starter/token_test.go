package starter

import (
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func readConfig(t *testing.T, file string) (config api.Config) {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &config))
	return config
}

func TestTokenCreateSendsItsFlags(t *testing.T) {
	for flags, want := range map[string]api.NewToken{
		"--role viewer":                           {Role: api.RoleViewer, Workspaces: []string{"default"}},
		"--role deployer -w shop --ttl 30d":       {Role: api.RoleDeployer, Workspaces: []string{"shop"}, TTL: duration.Duration(720 * time.Hour)},
		"--role admin --scope a,b --ttl 90m":      {Role: api.RoleAdmin, Workspaces: []string{"a", "b"}, TTL: duration.Duration(90 * time.Minute)},
		"--role admin --all-workspaces":           {Role: api.RoleAdmin, AllWorkspaces: true},
		"--role enrol --label kind=x --ttl never": {Role: api.RoleEnrol, Workspaces: []string{"default"}, Labels: map[string]string{"kind": "x"}, Forever: true},
	} {
		h := newFakeHub(t)
		h.on(api.CreateToken, api.IssuedToken{Text: "word"})
		got := runLine(t, "token create ci "+flags)
		want.Name = "ci"
		assert.Equal(t, want, sent[api.NewToken](h, api.CreateToken), flags)
		assert.Equal(t, "word\n", got.stdout, flags)
	}
}

func TestEveryLengthOfTimeMayBeInDays(t *testing.T) {
	const week = duration.Duration(7 * 24 * time.Hour)
	h := newFakeHub(t)
	h.on(api.AddCluster, api.JoinToken{})
	h.on(api.ClusterToken, api.JoinToken{})
	h.on(api.RotateToken, api.IssuedToken{})
	runLine(t, "cluster add edge --ttl 7d")
	assert.Equal(t, week, sent[api.NewCluster](h, api.AddCluster).TTL)
	runLine(t, "cluster token edge --ttl 7d")
	assert.Equal(t, week, sent[api.NewJoinToken](h, api.ClusterToken).TTL)
	runLine(t, "token rotate ci --overlap 7d")
	assert.Equal(t, week, sent[api.Rotation](h, api.RotateToken).Overlap)
	assert.Contains(t, runLine(t, "token rotate ci --overlap 1.5d").stderr, `"1.5d" is not a length of time`)
}

func TestTokenCreateRefusesBadFlags(t *testing.T) {
	newFakeHub(t)
	for flags, want := range map[string]string{
		"":                             "give --role",
		"--role root":                  "viewer, planner, approver, deployer, admin, enrol",
		"--role admin --ttl 0":         "12h, 30d or never",
		"--role admin --ttl -1d":       "12h, 30d or never",
		"--role admin --ttl 99999999d": "12h, 30d or never",
		"--role admin --scope a --all-workspaces": "only one of",
		"--role enrol -o config":                  "makes no config",
	} {
		got := runLine(t, "token create ci "+flags)
		assert.Equal(t, 2, got.code, flags)
		assert.Contains(t, got.stderr, want, flags)
	}
}

func TestTheTokenVariableStandsInForAConfig(t *testing.T) {
	byToken, byFile := newFakeHub(t), newFakeHub(t)
	byToken.on(api.ListClusters, []api.Cluster{{Name: "by-token"}})
	byFile.on(api.ListClusters, []api.Cluster{{Name: "by-file"}})
	token := readConfig(t, byToken.config).Encode()

	t.Setenv("SLIPWAY_TOKEN", token+"\r\n")
	assert.Contains(t, runLine(t, "cluster list").stdout, "by-token")
	assert.Contains(t, runLine(t, "cluster list --config", byFile.config).stdout, "by-file")

	t.Setenv("SLIPWAY_TOKEN", token[:len(token)-8])
	got := runLine(t, "cluster list")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "SLIPWAY_TOKEN: this is not the whole token")
	assert.NotContains(t, got.stderr, token[20:40])
}

func TestRotateSavesOnlyTheTokenInUse(t *testing.T) {
	h := newFakeHub(t)
	before := readConfig(t, h.config)
	text := api.Config{Address: "https://advertised.example.com", CA: before.CA, Token: "new"}.Encode()
	h.on(api.RotateToken, api.IssuedToken{Text: text}, api.IssuedToken{Token: api.Token{Own: true}, Text: text})

	assert.Equal(t, text+"\n", runLine(t, "token rotate ci --overlap 0").stdout)
	assert.Equal(t, api.Rotation{}, sent[api.Rotation](h, api.RotateToken))
	assert.Equal(t, before, readConfig(t, h.config))

	assert.Contains(t, runLine(t, "token rotate admin").stderr, "Saved the new secret in "+h.config)
	assert.Equal(t, 24*time.Hour, sent[api.Rotation](h, api.RotateToken).Overlap.Std())
	assert.Equal(t, api.Config{Address: before.Address, CA: before.CA, Token: "new"}, readConfig(t, h.config))
}

func TestAuditPagesAndKeepsEachEntryToALine(t *testing.T) {
	h := newFakeHub(t)
	full := make([]api.AuditEntry, 1000)
	for i := range full {
		full[i].ID = strconv.Itoa(2000 - i)
	}
	last := api.AuditEntry{By: "ana", Action: "rollout approve", Subject: "shop/7", Detail: "fine\nbob", Result: api.AuditDone}
	h.on(api.ListHubAudit, full, []api.AuditEntry{last})

	got := runLine(t, "audit --all-workspaces --limit 0")
	assert.Regexp(t, `ana +Done +rollout approve shop/7: fine bob\n$`, got.stdout)
	require.Len(t, h.asked(api.ListHubAudit), 2)
	assert.Equal(t, "/api/v1/audit?before=1001&limit=1000", h.asked(api.ListHubAudit)[1].url)
}

func TestAWatchBacksOffWhenItIsOverTheRate(t *testing.T) {
	done := api.Rollout{Source: "shop", Number: 7, State: api.RolloutSucceeded}
	newFakeHub(t).on(api.GetRollout, api.Rollout{Source: "shop", Number: 7}, refusal(http.StatusTooManyRequests, "over the limit"), done)
	start := time.Now()
	got := runLine(t, "rollout watch shop/7")
	assert.Zero(t, got.code, got.stderr)
	assert.GreaterOrEqual(t, time.Since(start), longestPause)
}

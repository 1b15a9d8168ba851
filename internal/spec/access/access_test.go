package access_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

func TestTwoGrantsNeverCombineIntoAThird(t *testing.T) {
	grants := access.Grants{
		{Role: access.Deployer, Workspaces: []string{"staging"}, Sources: []string{"shop"}},
		{Role: access.Planner, Workspaces: []string{"prod"}, Sources: []string{"shop", "search-*"}},
		{Role: access.Approver, Workspaces: []string{"prod"}},
	}
	assert.True(t, grants.OnSource(access.Deployer, "staging", "shop"))
	assert.True(t, grants.OnSource(access.Planner, "prod", "search-eu.1"))
	assert.False(t, grants.OnSource(access.Deployer, "prod", "shop"))
	assert.False(t, grants.OnSource(access.Viewer, "staging", "search-eu"))
	assert.False(t, grants.OnSource(access.Planner, "prod", "shop-2"))
	assert.False(t, grants.OnWorkspace(access.Planner, "prod"))
	assert.False(t, access.Grants{{Role: access.Admin}}.OnSomeSource(access.Viewer, "prod"), "no workspace is not all")
	assert.False(t, access.Grants{{Role: access.Enrol, AllWorkspaces: true}}.Somewhere(access.Viewer))
}

func TestBadProvidersAreRefusedByField(t *testing.T) {
	forJobs := func(p *access.Provider) { p.People, p.Jobs = nil, &access.Jobs{} }
	for says, spoil := range map[string]func(*access.Provider){
		"issuer:":                  func(p *access.Provider) { p.Issuer = "http://id.example.com" },
		"caBundle:":                func(p *access.Provider) { p.CABundle = "ca.pem" },
		"people: give exactly one": func(p *access.Provider) { p.Jobs = &access.Jobs{} },
		"people.clientID:":         func(p *access.Provider) { p.People.ClientID = "" },
		"people.hubURL:":           func(p *access.Provider) { p.People.HubURL = "https://hub.example.com/slipway" },
		"sessionTTL:":              func(p *access.Provider) { p.SessionTTL = duration.Duration(1000 * time.Hour) },
		"rules: give":              func(p *access.Provider) { p.Rules = nil },
		"would match everyone":     func(p *access.Provider) { p.Rules[0].Groups = nil },
		"rules[0].groups: it is empty": func(p *access.Provider) {
			p.Rules[0].Groups, p.Rules[0].Claims = []string{}, map[string]string{"hd": "a"}
		},
		"rules[0].claims.sub: a claim":   func(p *access.Provider) { p.Rules[0].Claims = map[string]string{"sub": "repo:acme/*"} },
		"a job is in no group":           forJobs,
		"every customer of a CI system":  func(p *access.Provider) { forJobs(p); p.Rules[0].Groups = nil },
		"rules[0].role:":                 func(p *access.Provider) { p.Rules[0].Role = access.Enrol },
		"rules[0].workspaces:":           func(p *access.Provider) { p.Rules[0].AllWorkspaces = false },
		"rules[0].sources: it is empty":  func(p *access.Provider) { p.Rules[0].Sources = []string{} },
		"cannot match a source":          func(p *access.Provider) { p.Rules[0].Sources = []string{"[a-z]"} },
		"rules[0].sources: an admin man": func(p *access.Provider) { p.Rules[0].Role, p.Rules[0].Sources = access.Admin, []string{"shop"} },
	} {
		p := access.Provider{
			Issuer: "https://id.example.com", People: &access.People{ClientID: "slipway"},
			Rules: []access.Rule{{Groups: []string{"sre"}, Grant: access.Grant{Role: access.Viewer, AllWorkspaces: true}}},
		}
		require.NoError(t, p.Validate())
		spoil(&p)
		assert.ErrorContains(t, p.Validate(), says)
	}
}

func TestClaimsAreReadAsText(t *testing.T) {
	claims, err := access.ParseClaims([]byte(`{"sub": "7", "project_id": 12345678901234567890, "protected": true, "email": "dev@example.com",
		"realm_access": {"roles": ["sre", {"name": "other"}]}, "none": null, "_claim_sources": {"a": {"access_token": "hunter2"}}}`))
	require.NoError(t, err)
	assert.Equal(t, access.Claims{"sub": {"7"}, "project_id": {"12345678901234567890"}, "protected": {"true"}, "realm_access.roles": {"sre"}}, claims)

	p := access.Provider{Name: "corp", People: &access.People{GroupsClaim: "realm_access.roles"}}
	assert.Equal(t, []string{"sre"}, p.Groups(claims))
	assert.Equal(t, "corp:7", p.NameOf(claims))
}

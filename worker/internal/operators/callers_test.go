package operators_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// reach is where a caller of the table test has its role.
type reach string

const (
	everywhere reach = "everywhere"
	atHome     reach = "home"
	// ownSources are all those that the table's requests name, and otherSources none of them.
	ownSources   reach = "own-sources"
	otherSources reach = "other-sources"
	elsewhere    reach = "elsewhere"
)

// holder is a principal with one grant.
type holder struct {
	kind  access.Kind
	role  api.Role
	reach reach
}

func (h holder) caller() caller { return caller(fmt.Sprintf("%s-%s-%s", h.kind, h.role, h.reach)) }

func (h holder) grant() access.Grant {
	return map[reach]access.Grant{
		everywhere:   {Role: h.role, AllWorkspaces: true},
		atHome:       {Role: h.role, Workspaces: []string{home}},
		ownSources:   {Role: h.role, Workspaces: []string{home}, Sources: []string{"we?", "failed", "o*", "pro*"}},
		otherSources: {Role: h.role, AllWorkspaces: true, Sources: []string{"we", "web-*", "search*"}},
		elsewhere:    {Role: h.role, Workspaces: []string{"elsewhere"}},
	}[h.reach]
}

// The roles that may do what each list is named for. They are spelt out, and not taken from the product's table.
var (
	toView     = []api.Role{"viewer", "planner", "approver", "deployer", "admin"}
	toPlan     = []api.Role{"planner", "deployer", "admin"}
	toApprove  = []api.Role{"approver", "deployer", "admin"}
	toDeploy   = []api.Role{"deployer", "admin"}
	toManage   = []api.Role{"admin"}
	allReaches = []reach{everywhere, atHome, ownSources, otherSources, elsewhere}
)

// holdersOf returns a holder of every kind, for each role and reach that go together.
func holdersOf(roles []api.Role, reaches ...reach) []holder {
	var all []holder
	for _, kind := range []access.Kind{access.Token, access.Person, access.Job} {
		for _, role := range roles {
			for _, reach := range reaches {
				if h := (holder{kind, role, reach}); h.grant().Validate() == nil {
					all = append(all, h)
				}
			}
		}
	}
	return all
}

// callersOf returns the hub's first admin, and the holders of some roles.
func callersOf(roles []api.Role, reaches ...reach) []caller {
	callers := []caller{hubAdmin}
	for _, h := range holdersOf(roles, reaches...) {
		callers = append(callers, h.caller())
	}
	return callers
}

func refusedWith(status int, callers ...caller) map[caller]int {
	statuses := map[caller]int{}
	for _, who := range slices.DeleteFunc(callers, func(who caller) bool { return who == hubAdmin }) {
		statuses[who] = status
	}
	return statuses
}

// enter gives a holder a secret, and returns that with the name that the hub knows it by.
func (h *hub) enter(who holder) (secret, name string) {
	h.t.Helper()
	name, grant := string(who.caller()), who.grant()
	if who.kind == access.Token {
		return h.mint(h.root, api.NewToken{
			Name: name, Role: grant.Role, Workspaces: grant.Workspaces, AllWorkspaces: grant.AllWorkspaces, Sources: grant.Sources, TTL: hour,
		}), name
	}
	return h.signedIn(who.kind, name, nil, grant), string(who.kind) + ":" + name
}

// signedIn writes a session and its rules straight to the store. signon_test.go gets them as people and jobs do.
func (h *hub) signedIn(kind access.Kind, subject string, groups []string, grants ...access.Grant) string {
	h.t.Helper()
	ctx, secret := h.t.Context(), api.SessionPrefix+transport.NewSecret()
	p, err := h.store.Provider(ctx, string(kind))
	if err != nil {
		require.ErrorIs(h.t, err, store.ErrNotFound)
		p = access.Provider{Name: string(kind), Issuer: "https://" + string(kind) + ".invalid", Jobs: &access.Jobs{}}
	}
	if kind == access.Person {
		p.People, p.Jobs = &access.People{ClientID: "slipway"}, nil
	}
	for _, grant := range grants {
		p.Rules = append(p.Rules, access.Rule{Claims: map[string]string{"sub": subject}, Grant: grant})
	}
	session := store.Session{
		Hash: wire.Hash(secret), Provider: p.Name, Started: time.Now(), Expires: time.Now().Add(time.Hour), Claims: access.Claims{"sub": {subject}, "groups": groups},
	}
	h.update(func(tx *store.Tx) error {
		require.NoError(h.t, tx.PutProvider(ctx, p))
		return tx.AddSession(ctx, session)
	})
	return secret
}

package operators_test

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/testkit/issuer"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// caller is a kind of secret that a request may present. callers_test.go adds one for every role, reach and kind of principal.
type caller string

const (
	hubAdmin  caller = "root"
	signedOut caller = "signed-out"
	enrolment caller = "enrolment"
	expired   caller = "expired"
	revoked   caller = "revoked"
	rotated   caller = "rotated-out"
	agent     caller = "agent"
	joinToken caller = "join-token"
	gitHost   caller = "webhook-secret"
	madeUp    caller = "made-up"
	nobody    caller = "none"
)

var (
	hubAdmins = callersOf(toManage, everywhere)
	admins    = callersOf(toManage, everywhere, atHome)
	deployers = callersOf(toDeploy, everywhere, atHome, ownSources)
	viewers   = callersOf(toView, everywhere, atHome, ownSources)
	// These are for the routes that serve what all of a workspace's sources share, or only the caller's part.
	anyDeployers = callersOf(toDeploy, everywhere, atHome, ownSources, otherSources)
	anyViewers   = callersOf(toView, everywhere, atHome, ownSources, otherSources)
	principals   = callersOf(toView, allReaches...)
	// known are the callers that an operator's route forbids. To it the others are strangers.
	known = append([]caller{enrolment}, principals...)
)

// scene is a hub with one of everything, and a secret for each caller.
type scene struct {
	*hub
	secrets map[caller]string
	// names are those that the audit log gives the callers that have other ones there.
	names   map[caller]string
	archive []byte
	idp     *issuer.Server
}

// newTableScene adds every holder to a scene, a source in Git, and a provider that answers.
func newTableScene(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	s.names = map[caller]string{gitHost: "(webhook)", joinToken: "(join token)"}
	for _, h := range holdersOf(toView, allReaches...) {
		s.secrets[h.caller()], s.names[h.caller()] = s.enter(h)
	}
	s.secrets[signedOut] = s.signedIn(access.Person, "gone", nil, access.Grant{Role: api.RoleAdmin, AllWorkspaces: true})
	s.ok(s.call(s.secrets[signedOut], api.SignOut, nil))
	s.signedIn(access.Person, "spare", nil, allViewer)

	git, spec := remotes.StartGit(remotes.Options{}), gitSpec()
	t.Cleanup(git.Close)
	git.Repo("ours").Commit("Add", remotes.Files{"map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: ours}}"})
	spec.Repo, s.idp = git.Repo("ours").URL, issuer.Start(t)
	s.ok(s.apply(s.root, sourceObject(home, "ours", spec)))
	s.ok(s.call(s.root, api.SetProvider, jobsAt(s.idp), "spare"))
	return s
}

func (s *scene) copyFor(t *testing.T) *scene {
	t.Helper()
	copied := *s
	copied.hub = s.hub.copyFor(t)
	return &copied
}

func newScene(t *testing.T) *scene {
	t.Helper()
	h := newHub(t)
	s := &scene{hub: h, secrets: map[caller]string{
		hubAdmin: h.root, agent: transport.NewSecret(), joinToken: h.addCluster("new"), gitHost: transport.NewSecret(), madeUp: transport.NewSecret(), nobody: "",
	}}
	for who, role := range map[caller]api.Role{
		enrolment: api.RoleEnrol, expired: api.RoleAdmin, revoked: api.RoleAdmin, rotated: api.RoleAdmin,
	} {
		s.secrets[who] = h.token(string(who), role, home)
	}
	h.mint(h.root, api.NewToken{Name: "spare", Role: api.RoleViewer, Workspaces: []string{home}, TTL: hour / 2})
	h.expire(string(expired))
	h.ok(h.call(h.root, api.RevokeToken, nil, revoked))
	h.ok(h.call(h.root, api.RotateToken, api.Rotation{}, rotated))

	h.ok(h.call("", join, wire.Join{Secret: h.addCluster("edge"), Credential: s.secrets[agent], ClusterUID: "edge"}))
	h.addCluster("claimed")
	h.ok(h.call("", join, wire.Join{Secret: s.secrets[enrolment], Name: "claimed", Credential: transport.NewSecret(), ClusterUID: "claimed"}))

	var err error
	s.archive, err = tree.Archive(fstest.MapFS{"map.yaml": {Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}")}})
	require.NoError(t, err)
	h.ok(h.call(h.root, api.UploadFolder, s.archive, home))
	followed := gitSpec()
	followed.Follow, followed.WebhookSecret = true, "hook"
	hook := &credential.Credential{Name: "hook", Webhook: credential.Webhook{Any: s.secrets[gitHost]}}
	h.ok(h.apply(h.root, sourceObject(home, "web", followed), sourceObject(home, "failed", gitSpec()), api.Object{Workspace: home, Credential: hook}))
	edge, err := h.store.Cluster(t.Context(), home, "edge")
	require.NoError(t, err)
	h.update(func(tx *store.Tx) error {
		return tx.AskDiff(t.Context(), edge.ID, "asked", []digest.Digest{digest.Of(s.archive)}, edge.JoinIssued)
	})
	h.fail("failed")
	h.ok(h.apply(h.root, api.Object{Workspace: home, Group: &target.Group{Name: "spare"}}))
	return s
}

const (
	join    = api.Route("POST " + wire.PathJoin)
	renew   = api.Route("POST " + wire.PathRenew)
	checkIn = api.Route("POST " + wire.PathCheckIn)
	diff    = api.Route("POST " + wire.PathDiffs + "{id}")
	blob    = api.Route("GET " + wire.PathBlobs + "{digest}")
	batch   = api.Route("POST " + wire.PathBatch)
	attach  = api.Route("GET " + wire.PathGateway)
)

// expectation says who a route is open to, and how to make a request that then succeeds.
type expectation struct {
	open []caller
	// records is the action and the subject that it leaves in the audit log.
	records string
	try     func(s *scene, route api.Route, secret string) answer
	// except gives the status of a caller that is refused in another way than the rule's.
	except map[caller]int
	// ofHub means that its entry in the audit log belongs to no workspace.
	ofHub bool
	// public, for a route that takes no token, is the status that every caller gets.
	public int
}

// with makes a request of the workspace home, with the secret as its bearer token.
func with(body any, path ...any) func(*scene, api.Route, string) answer {
	return func(s *scene, route api.Route, secret string) answer {
		if strings.Contains(string(route), "{workspace}") {
			return s.call(secret, route, body, append([]any{home}, path...)...)
		}
		return s.call(secret, route, body, path...)
	}
}

// unrecorded are the routes that write, and change nothing that anyone decides.
var unrecorded = []api.Route{checkIn, diff, renew, batch}

func expectations() map[api.Route]expectation {
	hidden := refusedWith(http.StatusNotFound, callersOf(toManage, elsewhere)...)
	unseen := func(roles []api.Role) map[caller]int {
		return refusedWith(http.StatusNotFound, callersOf(roles, otherSources)...)
	}
	lasting := []caller{hubAdmin, holder{access.Person, api.RoleAdmin, everywhere}.caller()}
	return map[api.Route]expectation{
		api.ListClusters:   {open: anyViewers, try: with(nil)},
		api.ListSources:    {open: anyViewers, try: with(nil)},
		api.ListRollouts:   {open: anyViewers, try: with(nil)},
		api.FindRollout:    {open: viewers, try: with(nil, "web")},
		api.GetRollout:     {open: viewers, try: with(nil, "web", 1)},
		api.GetChanges:     {open: viewers, try: with(nil, "web", 1)},
		api.GetStatus:      {open: anyViewers, try: with(nil)},
		api.GetOverview:    {open: anyViewers, try: with(nil)},
		api.GetGrid:        {open: anyViewers, try: with(nil)},
		api.GetRefusals:    {open: anyViewers, try: with(nil)},
		api.GetCluster:     {open: anyViewers, try: with(nil, "edge")},
		api.GetSource:      {open: viewers, try: with(nil, "failed")},
		api.ListGroups:     {open: anyViewers, try: with(nil)},
		api.ListSchedules:  {open: anyViewers, try: with(nil)},
		api.ListPolicies:   {open: anyViewers, try: with(nil)},
		api.ListWorkspaces: {open: principals, try: with(nil)},
		api.WhoAmI:         {open: principals, try: with(nil)},
		api.SignOut:        {open: principals, records: "logout", ofHub: true, try: with(nil)},

		api.GetHistory:    {open: viewers, try: online(with(nil, "edge", "app")), except: unseen(toView)},
		api.GetValues:     {open: deployers, try: online(with(nil, "edge", "app")), except: unseen(toDeploy)},
		api.GetManifest:   {open: deployers, try: online(with(nil, "edge", "app")), except: unseen(toDeploy)},
		api.RepairCluster: {open: anyDeployers, records: "repair edge", try: online(with(api.Repair{}, "edge"))},

		api.ListCredentials: {open: anyDeployers, try: with(nil)},
		api.UploadFolder: {open: anyDeployers, records: "upload", try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, s.archive, home)
		}},
		api.PlanSource:   {open: callersOf(toPlan, everywhere, atHome, ownSources), records: "plan ours", try: with(api.Preview{}, "ours")},
		api.DeploySource: {open: deployers, records: "deploy other", try: with(api.Deploy{Spec: gitSpec()}, "other")},
		api.ApplyObjects: {open: deployers, records: "apply", try: with(api.Apply{Objects: []api.Object{sourceObject(home, "other", gitSpec())}})},
		api.SyncSource:   {open: deployers, records: "source sync web", try: with(nil, "web")},
		api.PauseSource:  {open: deployers, records: "source pause web", try: with(api.Pause{Paused: true}, "web")},
		api.RemoveSource: {open: deployers, records: "source remove web", try: with(api.Remove{}, "web")},
		api.ApproveRollout: {open: callersOf(toApprove, everywhere, atHome, ownSources), records: "rollout approve web/1", try: func(s *scene, route api.Route, secret string) answer {
			require.NoError(s.t, s.store.ChangeRollout(s.t.Context(), rollout.SourceID{Workspace: home, Name: "web"}.Rollout(1), func(r *rollout.Rollout) error {
				r.Note("waiting", rollout.Gate{ID: "removals", What: "removals"}, rollout.Closed{})
				return nil
			}))
			return s.call(secret, route, api.Approve{}, home, "web", 1)
		}},
		api.PauseRollout:   {open: deployers, records: "rollout resume web/1", try: with(api.Pause{}, "web", 1)},
		api.AbortRollout:   {open: deployers, records: "rollout abort web/1", try: with(nil, "web", 1)},
		api.RetryRollout:   {open: deployers, records: "rollout retry failed/1", try: with(api.Scope{}, "failed", 1)},
		api.UndoRollout:    {open: deployers, records: "rollout undo failed/1", try: with(api.Scope{}, "failed", 1)},
		api.RollBackSource: {open: deployers, records: "rollback failed", try: with(api.Rollback{Rollout: 1}, "failed")},
		api.PromoteToSource: {open: deployers, records: "promote prod", try: func(s *scene, route api.Route, secret string) answer {
			// Only here, since other routes would open its revision, which is made up.
			s.prove("proven", "prod")
			return s.call(secret, route, api.Promote{Source: "proven"}, home, "prod")
		}},
		api.PinSource:   {open: deployers, records: "pin failed", try: with(api.NewPin{}, "failed")},
		api.UnpinSource: {open: deployers, records: "unpin failed", try: with(api.Unpin{}, "failed")},

		api.ExportWorkspace: {open: admins, try: with(nil)},
		api.AgreeSource: {open: admins, records: "source agree held", try: func(s *scene, route api.Route, secret string) answer {
			held := store.Source{ID: rollout.SourceID{Workspace: home, Name: "held"}, Source: *sourceObject(home, "held", managing(home)).Source}
			held.Managing.Held = &store.Held{ID: "1"}
			s.update(func(tx *store.Tx) error { return tx.PutSource(s.t.Context(), held) })
			return s.call(secret, route, api.Agree{ID: "1"}, home, "held")
		}},
		api.DeleteObjects:    {open: admins, records: "delete", try: with(api.Delete{Objects: []api.ObjectRef{{Kind: api.KindGroup, Name: "spare"}}})},
		api.LabelClusters:    {open: admins, records: "cluster label", try: with(api.Relabel{Selector: "!env", Set: map[string]string{"env": "prod"}})},
		api.PauseClusters:    {open: admins, records: "cluster resume", try: with(api.PauseSome{Selector: "!env"})},
		api.AddCluster:       {open: admins, records: "cluster add other", try: with(api.NewCluster{Name: "other"})},
		api.ClusterToken:     {open: admins, records: "cluster token edge", try: with(api.NewJoinToken{}, "edge")},
		api.LabelCluster:     {open: admins, records: "cluster label edge", try: with(api.Relabel{Set: map[string]string{"env": "prod"}}, "edge")},
		api.PauseCluster:     {open: admins, records: "cluster pause edge", try: with(api.Pause{Paused: true}, "edge")},
		api.RemoveCluster:    {open: admins, records: "cluster remove edge", try: with(api.Remove{}, "edge")},
		api.ApproveClaims:    {open: admins, records: "cluster approve", try: with(api.Admit{All: true})},
		api.DenyClaims:       {open: admins, records: "cluster deny claimed", try: with(api.Deny{}, "claimed")},
		api.RevokeAgent:      {open: admins, records: "cluster revoke edge", try: with(nil, "edge")},
		api.SetCredential:    {open: admins, records: "credential set git", try: with(credential.Credential{URL: "https://git.invalid", Token: "hunter2"}, "git")},
		api.RemoveCredential: {open: admins, records: "credential remove hook", try: with(nil, "hook")},
		api.CreateToken:      {open: admins, records: "token create other", try: with(api.NewToken{Name: "other", Role: api.RoleViewer, Workspaces: []string{home}})},
		api.RotateToken:      {open: admins, records: "token rotate spare", try: with(api.Rotation{}, "spare"), except: hidden},
		api.RevokeToken:      {open: admins, records: "token revoke spare", try: with(nil, "spare"), except: hidden},
		api.ListTokens:       {open: callersOf(toManage, allReaches...), try: with(nil)},
		api.ListAudit:        {open: admins, try: with(nil)},
		api.ListHubAudit:     {open: hubAdmins, try: with(nil)},
		api.ListProviders:    {open: hubAdmins, try: with(nil)},
		api.ListSessions:     {open: hubAdmins, try: with(nil)},
		api.EndSessions:      {open: hubAdmins, records: "session revoke", ofHub: true, try: with(api.RevokeSessions{Name: "person:spare"})},
		api.RemoveProvider:   {open: lasting, records: "provider remove spare", ofHub: true, try: with(nil, "spare")},
		api.SetProvider: {open: lasting, records: "provider set spare", ofHub: true, try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, jobsAt(s.idp), "spare")
		}},

		// No secret in a header counts for these. signon_test.go has what does.
		api.GetSignOn:  {public: http.StatusOK, try: with(nil)},
		api.StartLogin: {public: http.StatusOK, try: with(nil)},
		api.FinishLogin: {public: http.StatusUnauthorized, try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, api.LoginSecret{Secret: secret})
		}},
		api.LogInJob: {public: http.StatusUnauthorized, try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, api.JobLogin{IDToken: secret})
		}},
		"GET /auth/login":    {public: http.StatusSeeOther, try: with(nil)},
		"GET /auth/callback": {public: http.StatusUnauthorized, try: with(nil)},
		"GET /auth/cli":      {public: http.StatusSeeOther, try: with(nil)},
		"POST /auth/cli":     {public: http.StatusUnauthorized, try: with(nil)},

		// These take their secret elsewhere. Each caller's is put there, and sent as a bearer token too.
		api.Webhook: {open: []caller{gitHost}, records: "source poll web", try: func(s *scene, route api.Route, secret string) answer {
			header := http.Header{"X-Gitlab-Event": {"Push Hook"}, "X-Gitlab-Token": {secret}, "Authorization": {"Bearer " + secret}}
			return s.send(header, route, []byte(`{"ref": "refs/heads/main", "project": {"git_http_url": "`+gitSpec().Repo+`"}}`))
		}},
		join: {open: []caller{joinToken, enrolment}, records: "cluster join", try: func(s *scene, route api.Route, secret string) answer {
			in := wire.Join{Secret: secret, Name: "enrolled", Credential: transport.NewSecret(), ClusterUID: "new"}
			if secret == s.secrets[joinToken] {
				in.Name = ""
			}
			return s.call(secret, route, in)
		}},
		renew: {open: []caller{agent}, try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, wire.Renewal{Credential: transport.NewSecret(), Former: []string{secret}, ClusterUID: "edge"})
		}},

		checkIn: {open: []caller{agent}, try: with(wire.CheckIn{ClusterUID: "edge"})},
		diff:    {open: []caller{agent}, try: with(wire.Diffs{}, "asked")},
		blob: {open: []caller{agent}, try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, nil, digest.Of(s.archive))
		}},
		batch: {open: []caller{agent}, try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, []digest.Digest{digest.Of(s.archive)})
		}},
		attach: {open: []caller{agent}, try: func(s *scene, route api.Route, secret string) answer {
			return s.send(http.Header{
				"Authorization": {"Bearer " + secret}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"},
				"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
			}, route, nil)
		}},
	}
}

func (e expectation) refusal(route api.Route, who caller) int {
	if status := cmp.Or(e.public, e.except[who]); status != 0 {
		return status
	}
	if strings.Contains(string(route), " /api/") && slices.Contains(known, who) {
		return http.StatusForbidden
	}
	return http.StatusUnauthorized
}

func TestEveryRouteWithEveryCaller(t *testing.T) {
	expected := expectations()
	var routes []api.Route
	for _, pattern := range newHub(t).mux.Patterns() {
		if pattern != "/" { // It answers 404.
			routes = append(routes, api.Route(pattern))
		}
	}
	require.ElementsMatch(t, routes, slices.Collect(maps.Keys(expected)), "each route needs an expectation")

	table := newTableScene(t)
	for route, e := range expected {
		t.Run(string(route), func(t *testing.T) {
			t.Parallel()
			reads := strings.HasPrefix(string(route), http.MethodGet)
			require.Equal(t, reads || e.public != 0 || slices.Contains(unrecorded, route), e.records == "", "a route that changes something is recorded")

			s := table.copyFor(t)
			before := s.audit()
			for who, secret := range s.secrets {
				if !slices.Contains(e.open, who) {
					got := e.try(s, route, secret)
					assert.Equal(t, e.refusal(route, who), got.status, "%s: %s", who, got.body)
				}
			}
			for _, entry := range since(before, s.audit()) {
				assert.Equal(t, store.AuditRefused, entry.Result)
				if !strings.HasSuffix(entry.By, "-deployer-"+string(otherSources)) {
					assert.Empty(t, entry.Workspace, "an outsider wrote in the workspace's log")
				}
			}

			for i, who := range e.open {
				if i > 0 && !reads {
					s = table.copyFor(t)
				}
				before := s.audit()
				got := e.try(s, route+"?reason=INC-7", s.secrets[who])
				require.Contains(t, []int{http.StatusOK, http.StatusSwitchingProtocols}, got.status, "%s: %s", who, got.body)
				if i == 0 {
					checkDescribed(t, route, got)
				}
				if strings.HasSuffix(string(who), string(otherSources)) {
					assert.NotRegexp(t, `"(web|failed|ours|app)"`, got.body, "%s sees another's source", who)
				}
				if e.records != "" {
					s.checkRecord(since(before, s.audit()), who, e)
				}
			}
		})
	}
}

func since(before, now []store.AuditEntry) []store.AuditEntry { return now[:len(now)-len(before)] }

func (s *scene) checkRecord(entries []store.AuditEntry, who caller, e expectation) {
	s.t.Helper()
	require.Len(s.t, entries, 1)
	entry, by, workspace := entries[0], cmp.Or(s.names[who], string(who)), home
	if e.ofHub {
		workspace = ""
	}
	if slices.Contains(deployers, who) {
		assert.Equal(s.t, "INC-7", entry.Reason)
	}
	assert.Equal(s.t, []string{by, workspace, "127.0.0.1", "Done"}, []string{entry.By, entry.Workspace, entry.Address, string(entry.Result)})
	assert.Contains(s.t, entry.Action+" "+entry.Subject, e.records)
}

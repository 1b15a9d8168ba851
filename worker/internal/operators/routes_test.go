package operators_test

import (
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
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// caller is a kind of secret that a request may present. One that is a token has this name.
type caller string

const (
	hubAdmin  caller = "root"
	admin     caller = "admin"
	deployer  caller = "deployer"
	viewer    caller = "viewer"
	outsider  caller = "another-workspaces-admin"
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
	admins    = []caller{hubAdmin, admin}
	deployers = []caller{hubAdmin, admin, deployer}
	viewers   = []caller{hubAdmin, admin, deployer, viewer}
	// known are the callers that an operator's route forbids. To it the others are strangers.
	known = []caller{hubAdmin, admin, deployer, viewer, outsider, enrolment}
)

// scene is a hub with one of everything, and a secret for each caller.
type scene struct {
	*hub
	secrets map[caller]string
	archive []byte
}

func newScene(t *testing.T) *scene {
	t.Helper()
	h := newHub(t)
	s := &scene{hub: h, secrets: map[caller]string{
		hubAdmin: h.root, agent: transport.NewSecret(), joinToken: h.addCluster("new"), gitHost: transport.NewSecret(), madeUp: transport.NewSecret(), nobody: "",
		outsider: h.token(string(outsider), api.RoleAdmin, "elsewhere"),
	}}
	for who, role := range map[caller]api.Role{
		admin: api.RoleAdmin, deployer: api.RoleDeployer, viewer: api.RoleViewer, enrolment: api.RoleEnrol,
		expired: api.RoleAdmin, revoked: api.RoleAdmin, rotated: api.RoleAdmin,
	} {
		s.secrets[who] = h.token(string(who), role, home)
	}
	h.token("spare", api.RoleViewer, home)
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
var unrecorded = []api.Route{checkIn, diff, renew}

func expectations() map[api.Route]expectation {
	hidden := map[caller]int{outsider: http.StatusNotFound}
	return map[api.Route]expectation{
		api.ListClusters:   {open: viewers, try: with(nil)},
		api.ListSources:    {open: viewers, try: with(nil)},
		api.ListRollouts:   {open: viewers, try: with(nil)},
		api.FindRollout:    {open: viewers, try: with(nil, "web")},
		api.GetRollout:     {open: viewers, try: with(nil, "web", 1)},
		api.GetChanges:     {open: viewers, try: with(nil, "web", 1)},
		api.GetStatus:      {open: viewers, try: with(nil)},
		api.GetCluster:     {open: viewers, try: with(nil, "edge")},
		api.GetSource:      {open: viewers, try: with(nil, "failed")},
		api.ListGroups:     {open: viewers, try: with(nil)},
		api.ListPolicies:   {open: viewers, try: with(nil)},
		api.ListSchedules:  {open: viewers, try: with(nil)},
		api.ListWorkspaces: {open: append([]caller{outsider}, viewers...), try: with(nil)},

		api.GetHistory:    {open: viewers, try: online(with(nil, "edge", "app"))},
		api.GetValues:     {open: deployers, try: online(with(nil, "edge", "app"))},
		api.GetManifest:   {open: deployers, try: online(with(nil, "edge", "app"))},
		api.RepairCluster: {open: deployers, records: "repair edge", try: online(with(api.Repair{}, "edge"))},

		api.ListCredentials: {open: deployers, try: with(nil)},
		api.UploadFolder: {open: deployers, records: "upload", try: func(s *scene, route api.Route, secret string) answer {
			return s.call(secret, route, s.archive, home)
		}},
		api.PlanSource: {open: deployers, records: "plan web", try: func(s *scene, route api.Route, secret string) answer {
			spec := gitSpec()
			spec.Repo, spec.Upload = "", digest.Of(s.archive)
			return s.call(secret, route, api.Preview{Spec: &spec}, home, "web")
		}},
		api.DeploySource:   {open: deployers, records: "deploy other", try: with(api.Deploy{Spec: gitSpec()}, "other")},
		api.ApplyObjects:   {open: deployers, records: "apply", try: with(api.Apply{Objects: []api.Object{sourceObject(home, "other", gitSpec())}})},
		api.SyncSource:     {open: deployers, records: "source sync web", try: with(nil, "web")},
		api.PauseSource:    {open: deployers, records: "source pause web", try: with(api.Pause{Paused: true}, "web")},
		api.RemoveSource:   {open: deployers, records: "source remove web", try: with(api.Remove{}, "web")},
		api.ApproveRollout: {open: deployers, records: "rollout approve web/1", try: with(api.Approve{Override: []api.Override{api.OverrideSoak}, Reason: "urgent"}, "web", 1)},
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
		api.ListTokens:       {open: []caller{hubAdmin, admin, outsider}, try: with(nil)},
		api.ListAudit:        {open: admins, try: with(nil)},
		api.ListHubAudit:     {open: []caller{hubAdmin}, try: with(nil)},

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
		attach: {open: []caller{agent}, try: func(s *scene, route api.Route, secret string) answer {
			return s.send(http.Header{
				"Authorization": {"Bearer " + secret}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"},
				"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
			}, route, nil)
		}},
	}
}

func (e expectation) refusal(route api.Route, who caller) int {
	if status, ok := e.except[who]; ok {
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

	for route, e := range expected {
		t.Run(string(route), func(t *testing.T) {
			t.Parallel()
			reads := strings.HasPrefix(string(route), http.MethodGet)
			require.Equal(t, reads || slices.Contains(unrecorded, route), e.records == "", "a route that changes something is recorded")

			s := newScene(t)
			before := s.audit()
			for who, secret := range s.secrets {
				if !slices.Contains(e.open, who) {
					got := e.try(s, route, secret)
					assert.Equal(t, e.refusal(route, who), got.status, "%s: %s", who, got.body)
				}
			}
			for _, entry := range since(before, s.audit()) {
				assert.Equal(t, store.AuditRefused, entry.Result)
				assert.Empty(t, entry.Workspace, "an outsider wrote in the workspace's log")
			}

			for i, who := range e.open {
				if i > 0 && !reads {
					s = newScene(t)
				}
				before := s.audit()
				got := e.try(s, route+"?reason=INC-7", s.secrets[who])
				require.Contains(t, []int{http.StatusOK, http.StatusSwitchingProtocols}, got.status, "%s: %s", who, got.body)
				checkDescribed(t, route, got)
				if e.records != "" {
					s.checkRecord(since(before, s.audit()), who, e.records)
				}
			}
		})
	}
}

func since(before, now []store.AuditEntry) []store.AuditEntry { return now[:len(now)-len(before)] }

func (s *scene) checkRecord(entries []store.AuditEntry, who caller, records string) {
	s.t.Helper()
	require.Len(s.t, entries, 1)
	entry, by := entries[0], string(who)
	if tokenless, ok := map[caller]string{gitHost: "(webhook)", joinToken: "(join token)"}[who]; ok {
		by = tokenless
	}
	if slices.Contains(deployers, who) {
		assert.Equal(s.t, "INC-7", entry.Reason)
	}
	assert.Equal(s.t, []string{by, home, "127.0.0.1", "Done"}, []string{entry.By, entry.Workspace, entry.Address, string(entry.Result)})
	assert.Contains(s.t, entry.Action+" "+entry.Subject, records)
}

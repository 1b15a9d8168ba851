package operators_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func specWith(approvers source.Approvers) source.Spec {
	spec := gitSpec()
	spec.Rollout.Waves = []source.Wave{
		{Name: "canary", Criteria: target.Criteria{ClusterName: "canary"}},
		{Name: "production", Approvers: approvers, Soak: hour},
	}
	return spec
}

func (h *hub) person(name string, role api.Role, groups ...string) string {
	h.t.Helper()
	return h.signedIn(access.Person, name, groups, access.Grant{Role: role, Workspaces: []string{home}})
}

// holdAtProduction brings the newest rollout of web to its second gate, as its workflow would, and returns its number.
func (h *hub) holdAtProduction() int {
	h.t.Helper()
	ctx := h.t.Context()
	src, err := h.store.Source(ctx, rollout.SourceID{Workspace: home, Name: "web"})
	require.NoError(h.t, err)
	require.NoError(h.t, h.store.ChangeRollout(ctx, src.ID.Rollout(src.LastRollout), func(r *rollout.Rollout) error {
		plan, _ := rollout.Arrange(r.Source.Spec.Rollout, nil, []target.Cluster{{Name: "canary"}, {Name: "edge"}}, false)
		plan.PlaceGates(r.Traits())
		r.Plan, r.Version, r.Begun, r.Verdicts = &plan, r.ID.Number, true, []rollout.Verdict{{}}
		r.Note("waiting", plan.Waves[1].Gate, rollout.Closed{})
		return nil
	}))
	return src.LastRollout
}

func (h *hub) approve(by string, number int) answer {
	h.t.Helper()
	return h.call(by, api.ApproveRollout, api.Approve{GateID: "wave-production"}, home, "web", number)
}

func TestAGateCountsTheMembersOfItsGroups(t *testing.T) {
	h, ci := hubWithDeployer(t)
	asks, first, second := h.person("asks", api.RoleDeployer, "sre"), h.person("first", api.RoleApprover, "sre"), h.person("second", api.RoleAdmin, "sre")
	h.ok(h.call(asks, api.DeploySource, api.Deploy{Spec: specWith(source.Approvers{Count: 2, Groups: []string{"sre"}, ExcludeRequester: true})}, home, "web"))
	n := h.holdAtProduction()

	h.expect(h.approve(asks, n), http.StatusForbidden, "person:asks counts as the requester")
	h.expect(h.approve(h.person("sre", api.RoleAdmin, "shop"), n), http.StatusForbidden, "is not in the group sre")
	job := h.signedIn(access.Job, "job", []string{"sre"}, access.Grant{Role: api.RoleApprover, AllWorkspaces: true})
	issued := h.mint(second, api.NewToken{Name: "sre", Role: api.RoleApprover, Workspaces: []string{home}})
	for _, secret := range []string{h.root, ci, job, issued} {
		h.expect(h.approve(secret, n), http.StatusForbidden, "is not a signed-in person")
	}

	want := api.Quorum{Takes: "2 people of the group sre, other than the requester", ApprovedBy: []string{"person:first"}, Missing: 1}
	assert.Equal(t, want, decoded[api.Quorum](h, h.approve(first, n)))
	h.expect(h.approve(h.person("first", api.RoleApprover, "sre"), n), http.StatusConflict, "has approved wave production already")
	shown := decoded[api.Rollout](h, h.call(ci, api.GetRollout, nil, home, "web", n))
	assert.Equal(t, &want, shown.Quorum)
	assert.Equal(t, api.RolloutAwaitingApproval, shown.State)

	assert.Zero(t, decoded[api.Quorum](h, h.approve(second, n)).Missing)
	shown = decoded[api.Rollout](h, h.call(ci, api.GetRollout, nil, home, "web", n))
	assert.Equal(t, api.RolloutRunning, shown.State)
	assert.Len(t, shown.Approvals, 2)
}

// No workflow runs here, so the successor never fetches, as when Git is down.
func TestARolloutUnderWayKeepsNoWeakerApprovers(t *testing.T) {
	two, three := specWith(source.Approvers{Count: 2}), specWith(source.Approvers{Count: 3})
	two.Rollout.OnNewRevision, three.Rollout.OnNewRevision = source.Finish, source.Finish
	for name, set := range map[string]func(*hub, source.Spec) answer{
		"apply": func(h *hub, spec source.Spec) answer {
			return h.call(h.root, api.ApplyObjects, api.Apply{Objects: []api.Object{sourceObject(home, "web", spec)}, Agreed: true})
		},
		"deploy": func(h *hub, spec source.Spec) answer {
			return h.call(h.root, api.DeploySource, api.Deploy{Spec: spec, Replace: true, Agreed: true}, home, "web")
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, ci := hubWithDeployer(t)
			shown := func(n int) api.Rollout {
				return decoded[api.Rollout](h, h.call(ci, api.GetRollout, nil, home, "web", n))
			}
			h.ok(set(h, two))
			gated, undo := h.holdAtProduction(), 0
			h.update(func(tx *store.Tx) error {
				src, err := tx.Source(t.Context(), rollout.SourceID{Workspace: home, Name: "web"})
				require.NoError(t, err)
				r, err := tx.AddRollout(t.Context(), &src, rollout.Rollout{Kind: rollout.KindUndo, WaitsAt: rollout.Gate{ID: "removals"}})
				undo = r.ID.Number
				return err
			})

			h.ok(set(h, three))
			h.expect(h.approve(ci, gated), http.StatusConflict, "the rollout has ended")
			assert.Equal(t, 2, decoded[api.Quorum](h, h.call(ci, api.ApproveRollout, api.Approve{}, home, "web", undo)).Missing)

			next := h.holdAtProduction()
			h.ok(set(h, two))
			assert.Equal(t, api.RolloutAwaitingApproval, shown(next).State, "one that asks for more may finish")
		})
	}
}

func TestTheTokensThatOnePersonHasSeenAreOnePerson(t *testing.T) {
	h, _ := hubWithDeployer(t)
	h.ok(h.apply(h.root, sourceObject(home, "web", specWith(source.Approvers{Count: 4}))))
	n := h.holdAtProduction()
	issue := func(by, name string, role api.Role) string {
		return h.mint(by, api.NewToken{Name: name, Role: role, Workspaces: []string{home}, TTL: hour / 2})
	}
	for i, admin := range []string{h.person("admin", api.RoleAdmin), h.token("lead", api.RoleAdmin, home)} {
		name := func(suffix string) string { return []string{"a", "b"}[i] + suffix }
		child := h.mint(admin, api.NewToken{Name: name("-child"), Role: api.RoleAdmin, Workspaces: []string{home}, TTL: hour})
		h.ok(h.approve(issue(admin, name("-first"), api.RoleApprover), n))
		issue(h.root, name("-colleague"), api.RoleApprover)
		takenOver := decoded[api.IssuedToken](h, h.call(admin, api.RotateToken, nil, name("-colleague"))).Text
		for _, same := range []string{admin, child, issue(child, name("-grandchild"), api.RoleApprover), takenOver} {
			h.expect(h.approve(same, n), http.StatusConflict, "counts as the same person")
		}
	}
	// A secret stays its holder's through the overlap, whoever has rotated the token since.
	old := issue(h.person("admin", api.RoleAdmin), "handed-on", api.RoleApprover)
	for _, name := range []string{"second", "third"} {
		h.ok(h.call(h.person(name, api.RoleAdmin), api.RotateToken, api.Rotation{Overlap: hour}, "handed-on"))
		h.expect(h.approve(old, n), http.StatusConflict, "counts as the same person")
	}
	grant := access.Grant{Role: api.RoleApprover, AllWorkspaces: true}
	h.ok(h.approve(h.signedIn(access.Job, "one-run", nil, grant), n))
	h.expect(h.approve(h.signedIn(access.Job, "another-run", nil, grant), n), http.StatusConflict, "counts as the same person")
	assert.Zero(t, decoded[api.Quorum](h, h.approve(issue(h.root, "handed-out", api.RoleApprover), n)).Missing)
}

func TestARequesterStaysOneWhenAnotherRolloutTakesOver(t *testing.T) {
	h, ci := hubWithDeployer(t)
	asks, spec := h.person("asks", api.RoleAdmin), specWith(source.Approvers{ExcludeRequester: true})
	own := h.mint(asks, api.NewToken{Name: "own", Role: api.RoleDeployer, Workspaces: []string{home}})
	h.ok(h.apply(own, sourceObject(home, "web", spec)))
	h.ok(h.call(asks, api.RevokeToken, nil, "own"))
	h.expect(h.approve(asks, h.holdAtProduction()), http.StatusForbidden, "counts as the requester")

	h.update(func(tx *store.Tx) error {
		src, err := tx.Source(t.Context(), rollout.SourceID{Workspace: home, Name: "web"})
		require.NoError(t, err)
		_, err = tx.AddRollout(t.Context(), &src, rollout.Rollout{Kind: rollout.KindFollow, By: rollout.Automatic})
		return err
	})
	h.expect(h.approve(asks, h.holdAtProduction()), http.StatusForbidden, "counts as the requester")

	h.ok(h.call(ci, api.DeploySource, api.Deploy{Spec: spec}, home, "web"))
	n := h.holdAtProduction()
	h.expect(h.approve(ci, n), http.StatusForbidden, "counts as the requester")
	h.ok(h.approve(asks, n))
}

func TestWhoeverChangesAPausedSourceIsARequester(t *testing.T) {
	h, ci := hubWithDeployer(t)
	asks, spec := h.person("asks", api.RoleDeployer), specWith(source.Approvers{ExcludeRequester: true})
	spec.Paused = true
	h.ok(h.apply(asks, sourceObject(home, "web", spec)))
	h.ok(h.call(ci, api.PauseSource, api.Pause{}, home, "web"))
	h.ok(h.call(ci, api.SyncSource, nil, home, "web"))
	h.expect(h.approve(asks, h.holdAtProduction()), http.StatusForbidden, "counts as the requester")
}

func TestWhoeverCannotApproveAGateCannotGoRoundIt(t *testing.T) {
	h, ci := hubWithDeployer(t)
	sre := source.Approvers{Groups: []string{"sre"}}
	h.ok(h.apply(ci, sourceObject(home, "web", specWith(sre))))
	outsideAdmin := h.person("admin", api.RoleAdmin)
	for name, change := range map[string]func(*source.Rollout){
		"no waves":           func(r *source.Rollout) { r.Waves = nil },
		"anyone's approval":  func(r *source.Rollout) { r.Waves[1].Approval, r.Waves[1].Approvers = true, source.Approvers{} },
		"another group":      func(r *source.Rollout) { r.Waves[1].Approvers.Groups = []string{"sre", "shop"} },
		"a wider first wave": func(r *source.Rollout) { r.Waves[0].ClusterName = "edge" },
		"a narrower wave":    func(r *source.Rollout) { r.Waves[1].ClusterName = "none" },
		"a shorter soak":     func(r *source.Rollout) { r.Waves[1].Soak = 0 },
		"more removals":      func(r *source.Rollout) { r.Removals.MaxPercent = new(100) },
		"a new wave in front": func(r *source.Rollout) {
			r.Waves = append([]source.Wave{{Name: "mine", Criteria: target.All()}}, r.Waves...)
		},
	} {
		t.Log(name)
		spec := specWith(sre)
		change(&spec.Rollout)
		for _, who := range []string{ci, outsideAdmin} {
			h.expect(h.call(who, api.DeploySource, api.Deploy{Spec: spec, Replace: true, Agreed: true}, home, "web"), http.StatusForbidden, "the gate of wave production")
			h.expect(h.call(who, api.ApplyObjects, api.Apply{Objects: []api.Object{sourceObject(home, "web", spec)}, Agreed: true}), http.StatusForbidden, "the gate of wave production")
		}
	}
	h.expect(h.call(ci, api.RemoveSource, api.Remove{}, home, "web"), http.StatusForbidden, "the gate of wave production")
	override := func(who string, what api.Override) answer {
		return h.call(who, api.ApproveRollout, api.Approve{Override: []api.Override{what}, Reason: "urgent"}, home, "web", 1)
	}
	h.expect(override(ci, api.OverrideSoak), http.StatusForbidden, "may skip soaks")
	h.holdAtProduction()
	h.expect(override(outsideAdmin, api.OverrideSoak), http.StatusForbidden, "may skip soaks")
	h.expect(override(h.person("approves", api.RoleApprover, "sre"), api.OverrideSoak), http.StatusForbidden, "takes the role deployer")
	assert.Equal(t, 1, decoded[api.Quorum](h, override(outsideAdmin, api.OverrideWindow)).Missing, "a window's override opens no such gate")

	set := func(who string, approvers source.Approvers) answer {
		return h.call(who, api.DeploySource, api.Deploy{Spec: specWith(approvers), Agreed: true}, home, "web")
	}
	two, member := source.Approvers{Count: 2, Groups: sre.Groups}, h.person("member", api.RoleDeployer, "sre")
	h.ok(set(member, source.Approvers{}))
	h.ok(set(ci, two))
	h.expect(set(member, sre), http.StatusForbidden, "could not approve it alone")
	h.ok(set(h.person("lead", api.RoleAdmin, "sre"), source.Approvers{Groups: []string{"misspelt"}}))
	h.ok(set(h.root, sre))
}

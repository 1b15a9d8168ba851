package operators

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const (
	maxDetailBytes = 64 << 10
	// concludeTimeout bounds the last write of a request, which goes on if the caller has left.
	concludeTimeout = 5 * time.Second
)

// actions words routes as the CLI does. One that is not here is recorded under its pattern.
var actions = map[api.Route]string{
	api.AddCluster: "cluster add", api.ClusterToken: "cluster token", api.LabelCluster: "cluster label",
	api.PauseCluster: "cluster pause", api.RemoveCluster: "cluster remove",
	api.ApproveClaims: "cluster approve", api.DenyClaims: "cluster deny", api.RevokeAgent: "cluster revoke",
	api.SetCredential: "credential set", api.RemoveCredential: "credential remove",
	api.UploadFolder: "upload", api.DeploySource: "deploy", api.PlanSource: "plan", api.ApplyObjects: "apply",
	api.SyncSource: "source sync", api.PauseSource: "source pause", api.RemoveSource: "source remove", api.AgreeSource: "source agree",
	api.ApproveRollout: "rollout approve", api.PauseRollout: "rollout pause", api.AbortRollout: "rollout abort",
	api.RetryRollout: "rollout retry", api.UndoRollout: "rollout undo",
	api.PromoteToSource: "promote", api.RollBackSource: "rollback", api.PinSource: "pin", api.UnpinSource: "unpin", api.DeleteObjects: "delete",
	api.LabelClusters: "cluster label", api.PauseClusters: "cluster pause", api.RepairCluster: "repair",
	api.CreateToken: "token create", api.RotateToken: "token rotate", api.RevokeToken: "token revoke",
	api.SignOut: "logout", api.EndSessions: "session revoke", api.SetProvider: "provider set", api.RemoveProvider: "provider remove",
}

// audited serves a request that may change something. It is written to the
// audit log first, so no change goes unrecorded, even if the worker dies.
func (a *API) audited(ctx context.Context, route route, r request, in any) (any, error) {
	if err := r.checkReason(); err != nil {
		return nil, err
	}
	asked := announce(route.pattern, r, in)
	var entries []store.AuditEntry
	write := func(ctx context.Context, from []store.AuditEntry) error {
		return a.Store.Update(ctx, func(tx *store.Tx) error {
			entries = slices.Clone(from)
			for i := range entries {
				if err := tx.Audit(ctx, &entries[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := write(ctx, asked); err != nil {
		return nil, err
	}
	out, err := route.serve.run(ctx, r, in)
	for i := range entries {
		conclude(&entries[i], in, out, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), concludeTimeout)
	defer cancel()
	// If this fails, the entries still say who started what, and the caller must still hear the truth.
	_ = write(ctx, entries)
	return out, err
}

var placeholder = regexp.MustCompile(`\{(\w+)\}`)

// announce returns an entry for each workspace that a request is about. Nothing
// in the request has been checked yet, so it takes only what is a valid name.
// The detail says what was asked, for a request whose outcome is never known.
func announce(route api.Route, r request, in any) []store.AuditEntry {
	entry := store.AuditEntry{
		By: r.by, Address: web.Address(r.Request).String(), Workspace: r.workspace,
		Action: cmp.Or(actions[route], string(route)), Reason: r.reason(), Result: store.AuditStarted,
	}
	var names []string
	for _, match := range placeholder.FindAllStringSubmatch(string(route), -1) {
		if match[1] != "workspace" {
			names = append(names, r.PathValue(match[1]))
		}
	}
	// A workspace's log takes entries only from its own callers. The rest go to the hub's.
	workspaces := map[string]bool{}
	switch in := in.(type) {
	case api.NewCluster:
		names = append(names, in.Name)
	case api.NewToken:
		names = append(names, in.Name)
	case interface{ Resumes() bool }:
		if in.Resumes() {
			entry.Action = strings.Replace(entry.Action, "pause", "resume", 1)
		}
	case api.Apply:
		for _, o := range in.Objects {
			if checkWorkspace(o.Workspace) == nil && r.who.Grants.OnSomeSource(api.RoleDeployer, o.Workspace) {
				workspaces[o.Workspace] = true
			}
		}
	}
	if !slices.ContainsFunc(names, func(name string) bool { return checkName("", name) != nil }) {
		entry.Subject = strings.Join(names, "/")
	}
	if len(workspaces) == 0 {
		workspaces[r.workspace] = true
	}
	var entries []store.AuditEntry
	for _, entry.Workspace = range slices.Sorted(maps.Keys(workspaces)) {
		entry.Detail = detail(describeRequest(in), describeAim(in, entry.Workspace))
		entries = append(entries, entry)
	}
	return entries
}

// conclude notes how a request ended. An error's text is left out: it may quote a value.
func conclude(e *store.AuditEntry, in, out any, err error) {
	if err != nil {
		if e.Result = store.AuditFailed; transport.StatusOf(err)/100 == http.StatusBadRequest/100 {
			e.Result, e.Detail, e.Reason = store.AuditRefused, "", "" // What was refused may be a secret in the wrong place.
		}
		return
	}
	if issued, ok := out.(api.IssuedToken); ok {
		out = issued.Token
	}
	if t, ok := out.(api.Token); ok && len(t.Workspaces) == 1 {
		e.Workspace = t.Workspaces[0]
	}
	e.Result, e.Detail = store.AuditDone, detail(describeRequest(in), describeAnswer(out, e.Workspace))
}

func detail(parts ...string) string {
	text := phrase("; ", parts...)
	if len(text) > maxDetailBytes {
		return strings.ToValidUTF8(text[:maxDetailBytes], "") + "…"
	}
	return text
}

// describeRequest, describeAim and describeAnswer pick what is known to be no secret. Of any other type nothing is recorded.
func describeRequest(in any) string {
	switch in := in.(type) {
	case api.NewCluster:
		return labels.Set(in.Labels).String()
	case api.NewJoinToken:
		return when(in.Replace, "replace")
	case api.Remove:
		return when(in.Uninstall, "uninstall")
	case api.Deploy:
		return phrase(" ", from(in.Spec), in.Spec.Ref())
	case api.Preview:
		if in.Spec != nil {
			return phrase(" ", from(*in.Spec), cmp.Or(in.Ref, in.Spec.Ref()))
		}
		return in.Ref
	case api.Approve:
		asked := phrase(", ", when(in.GateID != "", "gate "+in.GateID), when(len(in.Override) > 0, fmt.Sprintf("override %v", in.Override)))
		return phrase(": ", asked, in.Reason)
	case api.Scope:
		return phrase(" ", strings.Join(in.Clusters, ","), strings.Join(in.Bundles, ","), when(in.Failed, "failed only"))
	case api.Apply:
		return when(in.DryRun, "dry run")
	case api.Relabel:
		// The answer for several clusters has no labels.
		return phrase(", ", in.Selector, when(in.Selector != "", describeAim(in, "")), when(in.DryRun, "dry run"))
	case api.PauseSome:
		return in.Selector
	case api.Rollback:
		goal := when(in.Rollout != 0, strconv.Itoa(in.Rollout)) + in.Commit + when(!in.Time.IsZero(), stamp(in.Time))
		return phrase(", ", "to "+goal, describeReleases(in.Releases))
	case api.Promote:
		return "from " + in.Source + when(in.Rollout != 0, "/"+strconv.Itoa(in.Rollout))
	case api.NewPin:
		return phrase(", ", describeReleases(in.Releases), when(in.TTL != 0, "for "+in.TTL.String()))
	case api.Unpin:
		return describeReleases(in.Releases)
	case api.Delete:
		var objects []string
		for _, o := range in.Objects {
			objects = append(objects, string(o.Kind)+" "+o.Name)
		}
		return phrase(", ", append(objects, when(in.DryRun, "dry run"))...)
	case api.Repair:
		return phrase(", ", when(in.Source != "", "source "+in.Source), in.Bundle)
	case api.Rotation:
		return "overlap " + in.Overlap.String()
	}
	return ""
}

func describeProvider(p access.Provider) string {
	parts := []string{p.Issuer}
	for _, rule := range p.Rules {
		parts = append(parts, rule.String())
	}
	return strings.Join(parts, "; ")
}

func describeReleases(r api.Releases) string {
	return phrase(" ", strings.Join(r.Clusters, ","), r.Selector, strings.Join(r.Bundles, ","))
}

// describeAim stands in for describeAnswer until there is an answer.
func describeAim(in any, workspace string) string {
	switch in := in.(type) {
	case api.Relabel:
		return phrase("; ", labels.Set(in.Set).String(), when(len(in.Unset) > 0, "unset "+strings.Join(in.Unset, ",")))
	case api.Admit:
		return phrase(" ", strings.Join(in.Clusters, ", "), in.Selector, when(in.All, "all"), when(in.Claim != "", "(claim "+in.Claim+")"))
	case api.Deny:
		return when(in.Claim != "", "claim "+in.Claim)
	case api.NewToken:
		return describeAnswer(api.Token{Role: in.Role, Workspaces: in.Workspaces, Sources: in.Sources, Labels: in.Labels}, workspace)
	case api.Apply:
		var objects []string
		for _, o := range in.Objects {
			if o.Workspace != workspace {
				continue
			}
			if kind, name, err := inspect(o); err == nil {
				objects = append(objects, kind+" "+name)
			}
		}
		return strings.Join(objects, ", ")
	}
	return ""
}

func describeAnswer(out any, workspace string) string {
	switch out := out.(type) {
	case api.Rollout:
		return phrase("; ", "started "+out.Name(), describeSettings(out.Settings, workspace))
	case api.Relabelled:
		return phrase("; ", labels.Set(out.Labels).String(), strings.Join(out.Clusters, ", "), when(!out.Done, "not set"))
	case api.PausedClusters:
		return when(len(out.Clusters) > 1, strings.Join(out.Clusters, ", "))
	case api.Repaired:
		n := out.Counts()
		return fmt.Sprintf("%d put back, %d exempt, %d failed, %d skipped", n.Repaired, n.Exempt, n.Failed, n.Skipped)
	case api.Admitted:
		return describeAnswer(out.Approved, workspace)
	case []api.Claim:
		var claims []string
		for _, c := range out {
			claims = append(claims, c.Cluster+" (claim "+c.Code+")")
		}
		return strings.Join(claims, ", ")
	case api.Token:
		return phrase(", ", out.Grant().String(), labels.Set(out.Labels).String(), when(!out.Expires.IsZero(), "until "+stamp(out.Expires)))
	case api.Provider:
		return describeProvider(out.Provider)
	case api.RevokedSessions:
		return rollout.Count(out.Sessions, "session") + " of " + out.Name
	case api.Quorum:
		return when(out.Missing > 0, rollout.Count(out.Missing, "approval")+" missing")
	case api.Applied:
		var changes []string
		for _, o := range out.Objects {
			if o.Workspace == workspace && o.Result != api.Unchanged {
				changes = append(changes, string(o.Result)+" "+o.Kind+" "+o.Name)
			}
		}
		return phrase("; ", cmp.Or(strings.Join(changes, ", "), string(api.Unchanged)), describeSettings(out.Settings, workspace))
	}
	return ""
}

func describeSettings(changes []api.SettingChange, workspace string) string {
	var parts []string
	for _, c := range changes {
		if c.Workspace == workspace {
			parts = append(parts, c.Source+" "+c.String())
		}
	}
	return strings.Join(parts, "; ")
}

// phrase leaves out the parts that are empty.
func phrase(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// listAudit serves a workspace's log, or the whole hub's where the route names none.
func (a *API) listAudit(ctx context.Context, r request) ([]api.AuditEntry, error) {
	filter, err := r.auditFilter()
	if err != nil {
		return nil, err
	}
	return a.searchAudit(ctx, r.workspace, filter)
}

func auditView(e store.AuditEntry) api.AuditEntry {
	return api.AuditEntry{
		ID: e.ID, Time: e.Time, By: e.By, Address: e.Address, Workspace: e.Workspace,
		Action: e.Action, Subject: e.Subject, Detail: e.Detail, Reason: e.Reason, Result: api.AuditResult(e.Result),
	}
}

package operators

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// anyone is the role of the routes that take no token: those by which a caller signs in.
const anyone api.Role = ""

// partial are the routes that admit a caller whose role covers only part of what their path names: some of a
// workspace's sources, or some workspaces. Each one's handler keeps to that part, or touches nothing of any source.
// Every other route takes its role for all that its path names, so a new route is closed until it is listed here.
var partial = []api.Route{
	api.ListClusters, api.GetCluster, api.ListGroups, api.ListSchedules, api.ListPolicies, api.ListCredentials, api.UploadFolder,
	api.GetValues, api.GetManifest, api.GetHistory, api.RepairCluster,
	api.ListSources, api.ListRollouts, api.GetStatus, api.GetOverview, api.GetGrid, api.GetRefusals, api.ListWorkspaces, api.ApplyObjects,
	api.CreateToken, api.ListTokens, api.RotateToken, api.RevokeToken, api.WhoAmI, api.SignOut,
}

func forbidden(format string, args ...any) error {
	return web.Refuse(http.StatusForbidden, format, args...)
}

// admit lets a request in if its caller has the route's role for what its path names.
func (a *API) admit(r *http.Request, route route) (request, error) {
	req := request{Request: r, role: route.role, workspace: r.PathValue("workspace"), sourceName: r.PathValue("source")}
	if route.role == anyone {
		return req, nil
	}
	who, err := a.auth.Identify(r.Context(), web.Bearer(r))
	if err != nil {
		return req, err
	}
	req.who, req.by = who, who.Name
	if req.workspace != "" {
		if err := checkWorkspace(req.workspace); err != nil {
			return req, err
		}
		if err := req.within(req.workspace); err != nil {
			return req, err
		}
	}
	return req, req.mayCall(route)
}

// mayCall refuses a caller that lacks a route's role.
func (r request) mayCall(route route) error {
	if slices.Contains(partial, route.pattern) && r.isInPart(route.role) {
		return nil
	}
	return r.needs(route.role, "this")
}

// about returns the request as if its path named a source, or a workspace if the source has no name.
func (r request) about(id rollout.SourceID) request {
	r.workspace, r.sourceName = id.Workspace, id.Name
	return r
}

// is reports whether the caller has a role for all that the request is about: a source, else a workspace, else the hub.
func (r request) is(role api.Role) bool {
	switch {
	case r.sourceName != "":
		return r.isFor(role, r.sourceName)
	case r.workspace != "":
		return r.who.Grants.OnWorkspace(role, r.workspace)
	default:
		return r.who.Grants.Everywhere(role)
	}
}

// isFor reports whether the caller has a role for one source of the request's workspace.
func (r request) isFor(role api.Role, source string) bool {
	return r.who.Grants.OnSource(role, r.workspace, source)
}

// sees reports whether the caller may know of a source of the request's workspace.
func (r request) sees(source string) bool { return r.isFor(api.RoleViewer, source) }

func (r request) isInPart(role api.Role) bool {
	if r.workspace == "" {
		return r.who.Grants.Somewhere(role)
	}
	return r.who.Grants.OnSomeSource(role, r.workspace)
}

// needs refuses a caller that lacks the role which something takes.
func (r request) needs(role api.Role, what string) error {
	if r.is(role) {
		return nil
	}
	where := ""
	switch {
	case !r.isInPart(role):
	case r.sourceName != "":
		where = " for the source " + r.sourceName
	case r.workspace != "":
		where = " for all sources"
	default:
		where = " in all workspaces"
	}
	return forbidden("%s takes the role %s%s, and %s has the role %s: ask an admin", what, role, where, r.who, r.who.Grants)
}

// needsFor is needs for a source that a request names outside its path. It passes if the name is empty.
func (r request) needsFor(role api.Role, source string) error {
	if source == "" {
		return nil
	}
	return r.about(rollout.SourceID{Workspace: r.workspace, Name: source}).needs(role, "this")
}

// within refuses a caller that has no role in a workspace.
func (r request) within(workspace string) error {
	if r.who.Grants.OnSomeSource(api.RoleViewer, workspace) {
		return nil
	}
	return forbidden("%s works only in %s, not in %s: check --workspace, or ask an admin", r.who, r.reach(api.RoleViewer), workspace)
}

// reach names the workspaces in which the caller has a role.
func (r request) reach(role api.Role) string {
	var workspaces []string
	for _, g := range r.who.Grants {
		if g.Role.Includes(role) && g.AllWorkspaces {
			return scope(nil)
		}
		if g.Role.Includes(role) {
			workspaces = append(workspaces, g.Workspaces...)
		}
	}
	return scope(slices.Compact(slices.Sorted(slices.Values(workspaces))))
}

// administers reports whether the caller is an admin of all of these workspaces. None means all that there are.
func (r request) administers(workspaces []string) bool {
	if len(workspaces) == 0 {
		return r.who.Grants.Everywhere(api.RoleAdmin)
	}
	return !slices.ContainsFunc(workspaces, func(workspace string) bool { return !r.who.Grants.OnWorkspace(api.RoleAdmin, workspace) })
}

func scope(workspaces []string) string {
	if len(workspaces) == 0 {
		return "all workspaces"
	}
	return strings.Join(workspaces, ", ")
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

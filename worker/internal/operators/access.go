package operators

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// ranks orders the roles that open routes.
var ranks = []api.Role{api.RoleViewer, api.RoleDeployer, api.RoleAdmin}

func unauthorized(format string, args ...any) error {
	return web.Refuse(http.StatusUnauthorized, format, args...)
}

func forbidden(format string, args ...any) error {
	return web.Refuse(http.StatusForbidden, format, args...)
}

// admit lets a request in if its token has the role, and the workspace that its
// path names. A route whose path names none must check the scope itself.
// Nothing is cached, so a revocation holds on every worker at once.
func (a *API) admit(r *http.Request, role api.Role) (request, error) {
	secret := web.Bearer(r)
	// A token as `token create` prints it also says where the hub is.
	if printed, err := api.DecodeConfig(secret); err == nil {
		secret = printed.Token
	}
	if secret == "" {
		return request{}, unauthorized("the request has no token: an admin makes one with `slipway token create`")
	}
	token, err := a.Store.TokenBySecret(r.Context(), secret)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return request{}, unauthorized("the token was revoked, or is not this hub's: get one from `slipway token create` or `slipway-worker admin-config`")
	case err != nil:
		return request{}, err
	case token.Expired(time.Now()) && token.Hash != store.Hash(secret):
		return request{}, unauthorized("the token %s was rotated, and this secret ended at %s: use the new one", token.Name, stamp(token.Expires))
	case token.Expired(time.Now()):
		return request{}, unauthorized("the token %s expired at %s: an admin renews it with `slipway token rotate %[1]s`", token.Name, stamp(token.Expires))
	case token.Role == store.RoleEnrol:
		return request{}, forbidden("the token %s only enrols clusters: give it to `slipway-agent --join`", token.Name)
	}
	req := request{Request: r, token: token, by: token.Name, workspace: r.PathValue("workspace")}
	if req.workspace != "" {
		if err := checkWorkspace(req.workspace); err != nil {
			return req, err
		}
		if err := req.within(req.workspace); err != nil {
			return req, err
		}
	}
	return req, req.needs(role, "this")
}

// is reports whether the caller has a role, or a greater one.
func (r request) is(role api.Role) bool {
	need := slices.Index(ranks, role)
	return need >= 0 && slices.Index(ranks, api.Role(r.token.Role)) >= need
}

// needs refuses a caller whose role is less than what something takes.
func (r request) needs(role api.Role, what string) error {
	if !r.is(role) {
		return forbidden("%s takes the role %s, and the token %s has the role %s: ask an admin", what, role, r.by, r.token.Role)
	}
	return nil
}

// within refuses a caller that does not work in all of these workspaces. None means all that there are.
func (r request) within(workspaces ...string) error {
	if covers(r.token, workspaces) {
		return nil
	}
	return forbidden("the token %s works only in %s, not in %s: check --workspace, or ask for another token", r.by, scope(r.token.Workspaces), scope(workspaces))
}

func covers(t store.Token, workspaces []string) bool {
	outside := func(workspace string) bool { return !slices.Contains(t.Workspaces, workspace) }
	return len(t.Workspaces) == 0 || (len(workspaces) > 0 && !slices.ContainsFunc(workspaces, outside))
}

func scope(workspaces []string) string {
	if len(workspaces) == 0 {
		return "all workspaces"
	}
	return strings.Join(workspaces, ", ")
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

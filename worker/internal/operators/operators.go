// Package operators serves the routes of package api, for the CLI, and takes
// webhooks. A request changes the store and then wakes a workflow: what was
// asked for is never only in a message.
package operators

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/cache"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/auth"
	"github.com/slipway-cd/slipway/worker/internal/background"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

var (
	// tiny is for what strangers may send.
	tiny  = web.Limits{Bytes: 64 << 10}
	small = web.Limits{Bytes: 4 << 20}
	// large is for uploads and whole fleets.
	large = web.Limits{Bytes: 256 << 20, Large: 2, Small: small.Bytes}
)

// API is the operators' side of the hub.
type API struct {
	Store    *store.Store
	Planner  *planner.Planner
	Temporal client.Client
	Loops    *background.Loops
	// Advertise and the CA's pin go into join tokens.
	Advertise string
	CA        *identity.CA
	// Link returns the address of a rollout's workflow in the Temporal UI.
	Link func(rollout.ID) string

	auth *auth.Service
	// surveyors are by workspace.
	surveyors     *cache.Cache[string, *surveyor]
	surveyorsOnce sync.Once
}

type route struct {
	pattern api.Route
	// role is the least that a caller needs.
	role   api.Role
	limits web.Limits
	serve  endpoint
}

// Route adds the routes, and the pages on which people sign in.
func (a *API) Route(mux *web.Mux) {
	a.auth = auth.New(a.Store, a.Advertise)
	a.auth.Route(mux)
	for _, route := range a.routes() {
		route.limits.Time = route.pattern.TimeLimit()
		mux.Handle(string(route.pattern), web.Within(route.limits, a.handler(route)))
	}
	mux.Handle(string(api.Webhook), web.Within(webhookLimits, a.webhook))
}

func (a *API) routes() []route {
	return []route{
		{api.AddCluster, api.RoleAdmin, small, takes(a.addCluster)},
		{api.ListClusters, api.RoleViewer, small, gives(a.listClusters)},
		{api.GetCluster, api.RoleViewer, small, gives(a.getCluster)},
		{api.ClusterToken, api.RoleAdmin, small, takes(a.clusterToken)},
		{api.LabelCluster, api.RoleAdmin, small, takes(a.labelClusters)},
		{api.LabelClusters, api.RoleAdmin, large, takes(a.labelClusters)},
		{api.PauseCluster, api.RoleAdmin, small, takes(a.pauseClusters)},
		{api.PauseClusters, api.RoleAdmin, small, takes(a.pauseClusters)},
		{api.RemoveCluster, api.RoleAdmin, small, takes(a.removeCluster)},
		{api.ApproveClaims, api.RoleAdmin, small, takes(a.approveClaims)},
		{api.DenyClaims, api.RoleAdmin, small, takes(a.denyClaims)},
		{api.RevokeAgent, api.RoleAdmin, small, gives(a.revokeAgent)},
		{api.GetValues, api.RoleDeployer, small, a.inspect(api.GetValues, wire.PartValues)},
		{api.GetManifest, api.RoleDeployer, small, a.inspect(api.GetManifest, wire.PartManifest)},
		{api.GetHistory, api.RoleViewer, small, a.inspect(api.GetHistory, wire.PartHistory)},
		{api.RepairCluster, api.RoleDeployer, small, takes(a.repair)},
		{api.ListWorkspaces, api.RoleViewer, small, gives(a.listWorkspaces)},
		{api.ListGroups, api.RoleViewer, small, gives(a.listGroups)},
		{api.ListSchedules, api.RoleViewer, small, gives(a.listSchedules)},
		{api.ListPolicies, api.RoleViewer, small, gives(a.listPolicies)},
		{api.ExportWorkspace, api.RoleAdmin, small, gives(a.export)},
		{api.DeleteObjects, api.RoleAdmin, small, takes(a.deleteObjects)},
		{api.SetCredential, api.RoleAdmin, small, takes(a.setCredential)},
		{api.ListCredentials, api.RoleDeployer, small, gives(a.listCredentials)},
		{api.RemoveCredential, api.RoleAdmin, small, gives(a.removeCredential)},
		{api.UploadFolder, api.RoleDeployer, large, takesBytes(a.upload)},
		{api.DeploySource, api.RoleDeployer, small, takes(a.deploy)},
		{api.PlanSource, api.RolePlanner, small, takes(a.preview)},
		{api.ListSources, api.RoleViewer, small, gives(a.listSources)},
		{api.GetSource, api.RoleViewer, small, gives(a.getSource)},
		{api.SyncSource, api.RoleDeployer, small, gives(a.sync)},
		{api.PauseSource, api.RoleDeployer, small, takes(a.pauseSource)},
		{api.RemoveSource, api.RoleDeployer, small, takes(a.removeSource)},
		{api.AgreeSource, api.RoleAdmin, small, takes(a.agree)},
		{api.RollBackSource, api.RoleDeployer, small, takes(a.rollBack)},
		{api.PromoteToSource, api.RoleDeployer, small, takes(a.promote)},
		{api.PinSource, api.RoleDeployer, small, takes(a.pin)},
		{api.UnpinSource, api.RoleDeployer, small, takes(a.unpin)},
		{api.ListRollouts, api.RoleViewer, small, gives(a.listRollouts)},
		{api.FindRollout, api.RoleViewer, small, gives(a.findRollout)},
		{api.GetRollout, api.RoleViewer, small, gives(a.getRollout)},
		{api.GetChanges, api.RoleViewer, small, gives(a.rolloutChanges)},
		{api.ApproveRollout, api.RoleApprover, small, takes(a.approve)},
		{api.PauseRollout, api.RoleDeployer, small, takes(a.pauseRollout)},
		{api.AbortRollout, api.RoleDeployer, small, gives(a.abort)},
		{api.RetryRollout, api.RoleDeployer, small, takes(a.retry)},
		{api.UndoRollout, api.RoleDeployer, small, takes(a.undo)},
		{api.GetStatus, api.RoleViewer, small, gives(a.status)},
		{api.GetOverview, api.RoleViewer, small, gives(a.overview)},
		{api.GetGrid, api.RoleViewer, small, gives(a.grid)},
		{api.GetRefusals, api.RoleViewer, small, gives(a.refusals)},
		{api.ApplyObjects, api.RoleDeployer, large, takes(a.apply)},
		{api.CreateToken, api.RoleAdmin, small, takes(a.createToken)},
		{api.ListTokens, api.RoleAdmin, small, gives(a.listTokens)},
		{api.RotateToken, api.RoleAdmin, small, takes(a.rotateToken)},
		{api.RevokeToken, api.RoleAdmin, small, gives(a.revokeToken)},
		{api.WhoAmI, api.RoleViewer, small, gives(a.whoAmI)},
		{api.SignOut, api.RoleViewer, small, gives(a.signOut)},
		{api.GetSignOn, anyone, tiny, gives(a.getSignOn)},
		{api.StartLogin, anyone, tiny, gives(a.startLogin)},
		{api.FinishLogin, anyone, tiny, takes(a.finishLogin)},
		{api.LogInJob, anyone, tiny, takes(a.logInJob)},
		{api.SetProvider, api.RoleAdmin, small, takes(a.setProvider)},
		{api.ListProviders, api.RoleAdmin, small, gives(a.listProviders)},
		{api.RemoveProvider, api.RoleAdmin, small, gives(a.removeProvider)},
		{api.ListSessions, api.RoleAdmin, small, gives(a.listSessions)},
		{api.EndSessions, api.RoleAdmin, small, takes(a.endSessions)},
		{api.ListAudit, api.RoleAdmin, small, gives(a.listAudit)},
		{api.ListHubAudit, api.RoleAdmin, small, gives(a.listAudit)},
	}
}

// request is an authenticated request.
type request struct {
	*http.Request
	who auth.Principal
	// by is the caller's name.
	by string
	// role is what its route takes.
	role api.Role
	// workspace and sourceName are what it is about. Either may be empty.
	workspace, sourceName string
}

func (r request) source() rollout.SourceID {
	return rollout.SourceID{Workspace: r.workspace, Name: r.sourceName}
}

const (
	defaultListed = 20
	maxListed     = 1000
)

// limit returns how long a list the caller asks for.
func (r request) limit() (int, error) {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(defaultListed)))
	if err != nil || limit < 1 || limit > maxListed {
		return 0, bad("the limit must be a number from 1 to %d", maxListed)
	}
	return limit, nil
}

// endpoint reads a request's body, and then acts on it.
type endpoint struct {
	decode func(*http.Request) (any, error)
	run    func(ctx context.Context, r request, in any) (any, error)
	// in and out are what it takes and returns, for the API's description.
	in, out reflect.Type
}

// none is the answer of a route that has nothing to say.
type none struct{}

func gives[Out any](fn func(context.Context, request) (Out, error)) endpoint {
	return endpoint{
		decode: func(*http.Request) (any, error) { return none{}, nil },
		run:    func(ctx context.Context, r request, _ any) (any, error) { return fn(ctx, r) },
		in:     reflect.TypeFor[none](), out: reflect.TypeFor[Out](),
	}
}

func takes[In, Out any](fn func(context.Context, request, In) (Out, error)) endpoint {
	return endpoint{
		decode: func(r *http.Request) (any, error) {
			var in In
			err := web.Decode(r, &in, true)
			return in, err
		},
		run: func(ctx context.Context, r request, in any) (any, error) { return fn(ctx, r, in.(In)) },
		in:  reflect.TypeFor[In](), out: reflect.TypeFor[Out](),
	}
}

func takesBytes[Out any](fn func(context.Context, request, []byte) (Out, error)) endpoint {
	e := takes(fn)
	e.decode = func(r *http.Request) (any, error) { return web.Body(r) }
	return e
}

// handler is the one way in: every route checks its role, and all but a GET are audited.
// A sign-in is written to the audit log with its session, so that strangers cannot fill the log.
func (a *API) handler(route route) web.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := a.admit(r, route)
		if err != nil {
			return err
		}
		in, err := route.serve.decode(r)
		if err != nil {
			return err
		}
		var answer any
		if strings.HasPrefix(string(route.pattern), http.MethodGet) || route.role == anyone {
			answer, err = route.serve.run(r.Context(), req, in)
		} else if req, err = a.admit(r, route); err == nil { // A slow body can outlive its token.
			answer, err = a.audited(r.Context(), route, req, in)
		}
		if err != nil {
			return err
		}
		return web.Encode(w, answer)
	}
}

func bad(format string, args ...any) error { return web.Refuse(http.StatusBadRequest, format, args...) }

func conflict(format string, args ...any) error {
	return web.Refuse(http.StatusConflict, format, args...)
}

// orMissing words store.ErrNotFound for the caller.
func orMissing(err error, kind, name, workspace string) error {
	if errors.Is(err, store.ErrNotFound) {
		return web.Refuse(http.StatusNotFound, "there is no %s %q in the workspace %s: see `slipway %[1]s list`", kind, name, workspace)
	}
	return err
}

func checkWorkspace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return bad("%q cannot name a workspace: use at most 63 lower-case letters, digits and dashes", name)
	}
	return nil
}

// checkName keeps names fit for label values, task queues and workflow IDs.
func checkName(kind, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		return bad("%q cannot name a %s: use at most 63 lower-case letters, digits, dashes and dots", name, kind)
	}
	return nil
}

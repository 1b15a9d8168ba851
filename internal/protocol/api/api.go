// Package api is the hub's HTTP API as the CLI sees it: routes, and the JSON
// that they take and return. A refusal is a link.Error: 400 for bad input, 401,
// 403, 404, 409 for a request that the present state rules out, and 429.
package api

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Route is a method and a path with {placeholders}, as http.ServeMux takes it.
type Route string

const workspace = " /api/v1/workspaces/{workspace}"

// The routes, with what each takes → returns.
//
//nolint:gosec // Paths, not secrets.
const (
	AddCluster    Route = "POST" + workspace + "/clusters"                       // NewCluster → JoinToken
	ListClusters  Route = "GET" + workspace + "/clusters"                        // → []Cluster. Query: selector.
	GetCluster    Route = "GET" + workspace + "/clusters/{cluster}"              // → ClusterDetail
	ClusterToken  Route = "POST" + workspace + "/clusters/{cluster}/token"       // NewJoinToken → JoinToken
	LabelCluster  Route = "POST" + workspace + "/clusters/{cluster}/labels"      // Relabel → Relabelled
	PauseCluster  Route = "POST" + workspace + "/clusters/{cluster}/pause"       // PauseSome → PausedClusters
	RemoveCluster Route = "POST" + workspace + "/clusters/{cluster}/remove"      // Remove → ClusterRemoved
	ApproveClaims Route = "POST" + workspace + "/claims/approve"                 // Admit → Admitted
	DenyClaims    Route = "POST" + workspace + "/clusters/{cluster}/claims/deny" // Deny → []Claim
	RevokeAgent   Route = "POST" + workspace + "/clusters/{cluster}/revoke"      // Doing so twice is no error.

	// These change all the clusters that a selector matches, or none.
	LabelClusters Route = "POST" + workspace + "/clusters/labels" // Relabel → Relabelled
	PauseClusters Route = "POST" + workspace + "/clusters/pause"  // PauseSome → PausedClusters

	// The cluster's agent answers these, so it must be online. A GET takes the query source, for a bundle's name that several have.
	GetValues     Route = "GET" + workspace + "/clusters/{cluster}/bundles/{bundle}/values"   // → ReleaseDetail
	GetManifest   Route = "GET" + workspace + "/clusters/{cluster}/bundles/{bundle}/manifest" // → ReleaseDetail
	GetHistory    Route = "GET" + workspace + "/clusters/{cluster}/bundles/{bundle}/history"  // → ReleaseDetail
	RepairCluster Route = "POST" + workspace + "/clusters/{cluster}/repair"                   // Repair → Repaired

	ListWorkspaces  Route = "GET /api/v1/workspaces"         // → []Workspace
	ListGroups      Route = "GET" + workspace + "/groups"    // → []Group
	ListSchedules   Route = "GET" + workspace + "/schedules" // → []Schedule
	ListPolicies    Route = "GET" + workspace + "/policies"  // → []policy.Policy
	ExportWorkspace Route = "GET" + workspace + "/export"    // → Export
	DeleteObjects   Route = "POST" + workspace + "/delete"   // Delete → []ObjectRef

	SetCredential    Route = "PUT" + workspace + "/credentials/{credential}" // credential.Credential
	ListCredentials  Route = "GET" + workspace + "/credentials"              // → []Credential
	RemoveCredential Route = "DELETE" + workspace + "/credentials/{credential}"

	UploadFolder Route = "POST" + workspace + "/uploads"                 // the bytes of tree.Archive → Upload
	DeploySource Route = "POST" + workspace + "/sources/{source}/deploy" // Deploy → Rollout
	PlanSource   Route = "POST" + workspace + "/sources/{source}/plan"   // Preview → Plan
	ListSources  Route = "GET" + workspace + "/sources"                  // → []Source
	GetSource    Route = "GET" + workspace + "/sources/{source}"         // → SourceDetail
	SyncSource   Route = "POST" + workspace + "/sources/{source}/sync"   // → Rollout
	PauseSource  Route = "POST" + workspace + "/sources/{source}/pause"  // Pause
	RemoveSource Route = "POST" + workspace + "/sources/{source}/remove" // Remove → Rollout
	AgreeSource  Route = "POST" + workspace + "/sources/{source}/agree"  // Agree → Rollout

	RollBackSource  Route = "POST" + workspace + "/sources/{source}/rollback" // Rollback → Rollout
	PromoteToSource Route = "POST" + workspace + "/sources/{source}/promote"  // Promote → Rollout
	PinSource       Route = "POST" + workspace + "/sources/{source}/pin"      // NewPin → Rollout
	UnpinSource     Route = "POST" + workspace + "/sources/{source}/unpin"    // Unpin → Unpinned

	// ListRollouts returns []Rollout, newest first, without Causes, Offline or Clusters.
	// Query: source, cluster, since and until (RFC 3339, of the start), underWay=true, limit (default 20).
	ListRollouts Route = "GET" + workspace + "/rollouts"
	// FindRollout returns the source's newest Rollout, catch-ups and pins aside. With the
	// query commit, it is the newest of that commit or a later one. 404 means none yet.
	FindRollout Route = "GET" + workspace + "/sources/{source}/rollouts/latest"
	// GetRollout returns a Rollout. The query clusters=all fills in Clusters.
	GetRollout     Route = "GET" + workspace + "/sources/{source}/rollouts/{number}"
	GetChanges     Route = "GET" + workspace + "/sources/{source}/rollouts/{number}/changes"  // → []WaveChanges. Query: diff=true.
	ApproveRollout Route = "POST" + workspace + "/sources/{source}/rollouts/{number}/approve" // Approve → Quorum
	PauseRollout   Route = "POST" + workspace + "/sources/{source}/rollouts/{number}/pause"   // Pause
	AbortRollout   Route = "POST" + workspace + "/sources/{source}/rollouts/{number}/abort"
	RetryRollout   Route = "POST" + workspace + "/sources/{source}/rollouts/{number}/retry" // Scope → Rollout
	UndoRollout    Route = "POST" + workspace + "/sources/{source}/rollouts/{number}/undo"  // Scope → Rollout

	// GetStatus returns a Status. Query: cluster, bundle, source, selector,
	// and alike=true, which lists the releases of like clusters only once.
	// Objects and Diff are filled in only when a cluster is named.
	GetStatus Route = "GET" + workspace + "/status"

	// GetOverview returns an Overview, and GetGrid a Grid. Unlike a Status, they stay small for any fleet.
	GetOverview Route = "GET" + workspace + "/overview"
	// Query: search, selector, source, bundle, wave, state, by (state or version), each=true,
	// like (a cluster, to list those in its row), limit (default 20), offset and bundleOffset.
	GetGrid Route = "GET" + workspace + "/grid"

	// GetRefusals returns Refusals. Query: source; with that, rollout (a number); and narrowed=true for an undo of part of it.
	GetRefusals Route = "GET" + workspace + "/refusals"

	// ApplyObjects changes any number of workspaces, all or nothing.
	ApplyObjects Route = "POST /api/v1/apply" // Apply → Applied

	// A token manages only the tokens whose workspaces are all among its own.
	CreateToken Route = "POST /api/v1/tokens"                // NewToken → IssuedToken
	ListTokens  Route = "GET /api/v1/tokens"                 // → []Token
	RotateToken Route = "POST /api/v1/tokens/{token}/rotate" // Rotation → IssuedToken
	RevokeToken Route = "DELETE /api/v1/tokens/{token}"      // → Token

	WhoAmI  Route = "GET /api/v1/whoami"  // → Caller
	SignOut Route = "POST /api/v1/logout" // → SignedOut

	// These take no token.
	GetSignOn   Route = "GET /api/v1/signon"        // → SignOn
	StartLogin  Route = "POST /api/v1/login"        // → Login
	FinishLogin Route = "POST /api/v1/login/finish" // LoginSecret → IssuedSession
	LogInJob    Route = "POST /api/v1/login/job"    // JobLogin → IssuedSession

	// These take an admin of all workspaces.
	SetProvider    Route = "PUT /api/v1/providers/{provider}" // access.Provider → Provider
	ListProviders  Route = "GET /api/v1/providers"            // → []Provider
	RemoveProvider Route = "DELETE /api/v1/providers/{provider}"
	ListSessions   Route = "GET /api/v1/sessions"         // → []Session
	EndSessions    Route = "POST /api/v1/sessions/revoke" // RevokeSessions → RevokedSessions

	// ListAudit and ListHubAudit return []AuditEntry, newest first. Query: limit
	// (default 20), before (an entry's ID), by, search (in the action, subject, detail and reason), result,
	// since and until (RFC 3339). Every route that is not a GET adds entries.
	ListAudit    Route = "GET" + workspace + "/audit"
	ListHubAudit Route = "GET /api/v1/audit"

	// Webhook takes pushes from Git hosts. They prove themselves with a secret, not a token.
	Webhook Route = "POST /webhook"
)

// With returns the route's method, and its path with the placeholders filled in order.
func (r Route) With(args ...any) (method, path string) {
	method, path, _ = strings.Cut(string(r), " ")
	for _, arg := range args {
		before, rest, _ := strings.Cut(path, "{")
		_, after, _ := strings.Cut(rest, "}")
		path = before + url.PathEscape(fmt.Sprint(arg)) + after
	}
	return method, path
}

// ReasonQuery is the query parameter that says why. Every route that Writes takes it, for the audit log.
const ReasonQuery = "reason"

// Writes reports whether the route may change something, and so is audited.
func (r Route) Writes() bool { return !strings.HasPrefix(string(r), http.MethodGet) }

// Query returns the names of the route's query parameters.
func (r Route) Query() []string {
	if r.Writes() {
		return []string{ReasonQuery}
	}
	switch r {
	case ListClusters:
		return []string{"selector"}
	case GetValues, GetManifest, GetHistory:
		return []string{"source"}
	case ListRollouts:
		return []string{"source", "cluster", "since", "until", "underWay", "limit"}
	case FindRollout:
		return []string{"commit", "clusters"}
	case GetRollout:
		return []string{"clusters"}
	case GetChanges:
		return []string{"diff"}
	case GetStatus:
		return []string{"cluster", "bundle", "source", "selector", "alike"}
	case GetRefusals:
		return []string{"source", "rollout", "narrowed"}
	case GetGrid:
		return []string{"search", "selector", "source", "bundle", "wave", "state", "by", "each", "like", "limit", "offset", "bundleOffset"}
	case ListAudit, ListHubAudit:
		return []string{"limit", "before", "by", "search", "result", "since", "until"}
	default:
		return nil
	}
}

// TimeLimit is how long the hub works on a request before it answers 504.
func (r Route) TimeLimit() time.Duration {
	switch r {
	case UploadFolder, ApplyObjects:
		return 10 * time.Minute
	case PlanSource, FindRollout, GetChanges: // These wait on remotes and agents.
		return 30 * time.Minute
	case GetValues, GetManifest, GetHistory, RepairCluster:
		return 3 * time.Minute
	default:
		return time.Minute
	}
}

// Refusals says why the hub would refuse the caller each route that changes a workspace, a source or a rollout.
// Under GetChanges is why it would refuse a rollout's diff. A route that is left out may still be refused for what it is sent.
type Refusals map[Route]string

// Pause pauses or resumes something. Doing so twice is no error.
type Pause struct {
	Paused bool `json:"paused"`
}

// Resumes reports whether it ends a pause.
func (p Pause) Resumes() bool { return !p.Paused }

// Remove removes a cluster or a source. Its workloads keep running unless Uninstall is set.
type Remove struct {
	Uninstall bool `json:"uninstall,omitempty"`
	// Agreed lets another source take over the releases that this one's pins and undos hold back.
	Agreed bool `json:"agreed,omitempty"`
}

// Credential is what may be shown of one.
type Credential struct {
	Name string `json:"name"`
	URL  string `json:"url,omitempty"`
	// Holds names the kinds of secret in it, such as "password" or "age keys".
	Holds []string `json:"holds"`
}

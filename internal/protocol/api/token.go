package api

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// Role says what a caller may do.
type Role = access.Role

// The roles.
const (
	RoleViewer   = access.Viewer
	RolePlanner  = access.Planner
	RoleApprover = access.Approver
	RoleDeployer = access.Deployer
	RoleAdmin    = access.Admin
	RoleEnrol    = access.Enrol
)

// NewToken asks for a token.
type NewToken struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Exactly one of Workspaces and AllWorkspaces is given.
	Workspaces    []string `json:"workspaces,omitempty"`
	AllWorkspaces bool     `json:"allWorkspaces,omitempty"`
	// Sources, if any, are globs of the only sources that it works on.
	Sources []string `json:"sources,omitempty"`
	// Labels are for RoleEnrol: each cluster that joins gets them.
	Labels map[string]string `json:"labels,omitempty"`
	// With neither TTL nor Forever it lasts 90 days, or as long as the caller's token if that is less.
	TTL     duration.Duration `json:"ttl,omitempty"`
	Forever bool              `json:"forever,omitempty"`
}

// Rotation gives a token a new secret, and renews it for as long as it was
// created for, or until the caller's token ends if that is sooner.
type Rotation struct {
	// Overlap is how long its old secrets still work, at most.
	Overlap duration.Duration `json:"overlap"`
}

// Token is what may be shown of a token.
type Token struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Exactly one of Workspaces and AllWorkspaces says where it works.
	Workspaces    []string          `json:"workspaces,omitempty"`
	AllWorkspaces bool              `json:"allWorkspaces,omitempty"`
	Sources       []string          `json:"sources,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	// Issued and IssuedBy tell of its creation, or its last rotation.
	Issued   time.Time `json:"issued"`
	IssuedBy string    `json:"issuedBy"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
	// OverlapEnds is set while a secret from before a rotation still works.
	OverlapEnds time.Time `json:"overlapEnds,omitzero"`
	// Own marks the token that asked.
	Own bool `json:"own,omitempty"`
}

// Grant returns its rights.
func (t Token) Grant() access.Grant {
	return access.Grant{Role: t.Role, Workspaces: t.Workspaces, AllWorkspaces: len(t.Workspaces) == 0, Sources: t.Sources}
}

// IssuedToken is a token with its secret, which the hub shows this once.
type IssuedToken struct {
	Token
	// Text is one word: an encoded Config, or for RoleEnrol a join token.
	Text string `json:"token"`
}

// Package access defines who may do what: roles, the grants that give them, and the
// providers whose rules turn an identity token's claims into grants. It does no I/O.
package access

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Role says what a principal may do. It is stored.
type Role string

// The roles.
const (
	Viewer Role = "viewer"
	// Planner is a viewer that may also plan a ref of a source, in isolation from all secrets.
	Planner Role = "planner"
	// Approver is a viewer that may also open gates.
	Approver Role = "approver"
	Deployer Role = "deployer"
	Admin    Role = "admin"
	// Enrol is for agents: it lets any number of clusters join one workspace, and opens no route.
	Enrol Role = "enrol"
)

// included has, for each role that opens routes, the roles whose rights it has.
var included = map[Role][]Role{
	Viewer:   {Viewer},
	Planner:  {Viewer, Planner},
	Approver: {Viewer, Approver},
	Deployer: {Viewer, Planner, Approver, Deployer},
	Admin:    {Viewer, Planner, Approver, Deployer, Admin},
}

// Includes reports whether the role may do all that another may.
func (r Role) Includes(other Role) bool { return slices.Contains(included[r], other) }

// Grant is a role, and where it holds.
type Grant struct {
	// Role is `viewer`, `planner`, `approver`, `deployer` or `admin`.
	Role Role `json:"role"`
	// Workspaces lists the workspaces in which the role holds.
	Workspaces []string `json:"workspaces,omitempty"`
	// AllWorkspaces takes the place of Workspaces. It also covers workspaces that are made later.
	AllWorkspaces bool `json:"allWorkspaces,omitempty"`
	// Sources limit the role to the sources whose names match one of these globs.
	Sources []string `json:"sources,omitempty"`
}

// sourceGlob is a source's name, in which * and ? may stand for any characters and for one.
var sourceGlob = regexp.MustCompile(`^[a-z0-9.*?-]{1,63}$`)

// Validate reports the first fault. Its error begins with the field's name.
func (g Grant) Validate() error {
	switch {
	case included[g.Role] == nil:
		return fmt.Errorf("role: %q is not a role: use viewer, planner, approver, deployer or admin", g.Role)
	case g.AllWorkspaces == (len(g.Workspaces) > 0):
		return errors.New("workspaces: a role holds either in the workspaces that it names or in all: give one of workspaces and allWorkspaces")
	case g.Sources != nil && len(g.Sources) == 0:
		return errors.New("sources: it is empty: name some, or leave it out for all")
	case g.Role == Admin && len(g.Sources) > 0:
		return errors.New("sources: an admin manages what all sources share, and cannot be limited to some: use the role deployer")
	}
	for _, workspace := range g.Workspaces {
		if len(validation.IsDNS1123Label(workspace)) > 0 {
			return fmt.Errorf("workspaces: %q cannot name a workspace: use at most 63 lower-case letters, digits and dashes", workspace)
		}
	}
	for _, glob := range g.Sources {
		if !sourceGlob.MatchString(glob) {
			return fmt.Errorf("sources: %q cannot match a source: use lower-case letters, digits, dashes and dots, with * and ? as wildcards", glob)
		}
	}
	return nil
}

func (g Grant) holdsIn(workspace string) bool {
	return g.AllWorkspaces || slices.Contains(g.Workspaces, workspace)
}

func (g Grant) holdsFor(source string) bool {
	return len(g.Sources) == 0 || slices.ContainsFunc(g.Sources, func(glob string) bool {
		matched, _ := path.Match(glob, source) // A glob that is not valid matches nothing.
		return matched
	})
}

// String reads like "deployer of shop-* in default".
func (g Grant) String() string {
	text := string(g.Role)
	if len(g.Sources) > 0 {
		text += " of " + strings.Join(g.Sources, ", ")
	}
	if g.AllWorkspaces {
		return text + " in all workspaces"
	}
	return text + " in " + strings.Join(g.Workspaces, ", ")
}

// Grants are all of one principal's. Each answer rests on a single grant, so two never combine into a third.
type Grants []Grant

// OnSource reports whether a role is held for one source.
func (gs Grants) OnSource(role Role, workspace, source string) bool {
	return gs.any(role, func(g Grant) bool { return g.holdsIn(workspace) && g.holdsFor(source) })
}

// OnSomeSource reports whether a role is held in a workspace, if only for some of its sources.
func (gs Grants) OnSomeSource(role Role, workspace string) bool {
	return gs.any(role, func(g Grant) bool { return g.holdsIn(workspace) })
}

// OnWorkspace reports whether a role is held for all of a workspace.
func (gs Grants) OnWorkspace(role Role, workspace string) bool {
	return gs.any(role, func(g Grant) bool { return g.holdsIn(workspace) && len(g.Sources) == 0 })
}

// Everywhere reports whether a role is held for all of every workspace.
func (gs Grants) Everywhere(role Role) bool {
	return gs.any(role, func(g Grant) bool { return g.AllWorkspaces && len(g.Sources) == 0 })
}

// Somewhere reports whether a role is held at all.
func (gs Grants) Somewhere(role Role) bool {
	return gs.any(role, func(Grant) bool { return true })
}

func (gs Grants) any(role Role, holds func(Grant) bool) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool { return g.Role.Includes(role) && holds(g) })
}

// String reads like "viewer in all workspaces; deployer of shop in default".
func (gs Grants) String() string {
	phrases := make([]string, len(gs))
	for i, g := range gs {
		phrases[i] = g.String()
	}
	return strings.Join(phrases, "; ")
}

// Kind is a kind of principal. It is stored.
type Kind string

// The kinds.
const (
	Token  Kind = "token"
	Person Kind = "person"
	// Job is one run of a CI system's.
	Job Kind = "job"
)

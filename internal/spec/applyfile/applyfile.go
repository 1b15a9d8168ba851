// Package applyfile reads what `slipway apply` takes: Slipway's Source and Policy, and
// Fleet's resources as kubectl prints them. It does no I/O. Whatever it does not
// act on it names in a warning, and no problem quotes a Secret's data.
package applyfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// File is YAML or JSON, with any number of documents.
type File struct {
	Name string
	Data []byte
}

const (
	slipwayVersion = "slipway.dev/v1" //nolint:gosec // The "pw" in the name is no password.
	fleetVersion   = "fleet.cattle.io/v1alpha1"
)

// kind is a kind of object that is acted on.
type kind struct {
	apiVersion, name string
	// stored is what it becomes. Two objects that become one thing clash.
	stored string
	read   func(*entry) api.Object
}

var kinds = []kind{
	{slipwayVersion, "Source", "source", readSource},
	{fleetVersion, "GitRepo", "source", readGitRepo},
	{fleetVersion, "HelmOp", "source", readHelmOp},
	{fleetVersion, "Cluster", "cluster", readCluster},
	{fleetVersion, "ClusterGroup", "group", readGroup},
	{fleetVersion, "Schedule", "schedule", readSchedule},
	{slipwayVersion, "Policy", "policy", readPolicy},
	{fleetVersion, "Policy", "Fleet policy", readFleetPolicy},
	{fleetVersion, "GitRepoRestriction", "restriction", readRestriction},
	{"v1", "Secret", "Secret", readSecret},
	{"v1", "ConfigMap", "ConfigMap", readConfigMap},
}

// Parse returns the files' objects in order, and all that is wrong with them.
// If any problem is an error, there are no objects. An object that has no
// namespace is in the given workspace.
func Parse(files []File, workspace string) ([]api.Object, []problem.Problem) {
	var entries []*entry
	for _, file := range files {
		entries = append(entries, split(file)...)
	}
	return objectsOf(entries, workspace)
}

// ParseRendered is Parse for objects that were rendered, whose lines are in no file.
func ParseRendered(docs []yamlfile.Document, workspace string) ([]api.Object, []problem.Problem) {
	var entries []*entry
	for _, doc := range docs {
		entries = append(entries, split(File{Name: doc.File, Data: doc.Data})...)
	}
	for _, e := range entries {
		e.doc.Line, e.listed = 0, true
	}
	return objectsOf(entries, workspace)
}

func objectsOf(entries []*entry, workspace string) ([]api.Object, []problem.Problem) {
	origins := map[[3]string]string{}
	for _, e := range entries {
		k, ok := e.identify()
		if !ok {
			continue
		}
		e.object = k.read(e)
		e.object.Origin, e.object.Workspace = strings.TrimSuffix(fmt.Sprintf("%s:%d", e.doc.File, e.doc.Line), ":0"), e.namespace
		if e.namespace == "" {
			e.object.Workspace = workspace
		}
		key := [3]string{e.object.Workspace, k.stored, e.name}
		if first, clash := origins[key]; clash {
			e.fail("metadata.name", fmt.Sprintf("workspace %s already has a %s of this name, at %s", e.object.Workspace, k.stored, first), "rename or remove one")
		}
		origins[key] = e.object.Origin
	}

	var objects []api.Object
	var problems []problem.Problem
	knownHosts := knownHostsOf(entries)
	for _, e := range entries {
		if e.object.Origin != "" {
			objects = append(objects, e.object)
		}
		if c := credentialOf(e, knownHosts); c != nil {
			objects = append(objects, api.Object{Origin: e.object.Origin, Workspace: e.object.Workspace, Credential: c})
		}
		problems = append(problems, e.problems...)
	}
	if problem.FirstError(problems) != nil {
		return nil, problems
	}
	return objects, problems
}

// identify finds the entry's kind, or says why it is not acted on.
func (e *entry) identify() (kind, bool) {
	if e.failed() {
		return kind{}, false
	}
	if e.apiVersion == "" || e.kind == "" {
		e.fail("", "the object has no apiVersion or no kind", "give both; to roll out a folder with a fleet.yaml, use 'slipway deploy'")
		return kind{}, false
	}
	var names []string
	for _, k := range kinds {
		switch {
		case k.name != e.kind:
			names = append(names, k.name)
		case k.apiVersion != e.apiVersion && e.ours() && !slices.ContainsFunc(kinds, e.is):
			e.fail("apiVersion", fmt.Sprintf("a %s is in %s, not %s", k.name, k.apiVersion, e.apiVersion), "")
			return k, false
		case k.apiVersion != e.apiVersion:
		case e.name == "":
			e.fail("metadata.name", "the object has no name", "give one")
			return k, false
		default:
			return k, true
		}
	}
	if fix := problem.Suggest(e.kind, names); e.ours() && fix != "" || e.apiVersion == slipwayVersion {
		e.fail("kind", e.apiVersion+" has no such kind", fix)
	} else {
		e.warn("kind", "this kind of "+e.apiVersion+" is not acted on", "")
	}
	return kind{}, false
}

func (e *entry) is(k kind) bool { return k.apiVersion == e.apiVersion && k.name == e.kind }

// ours tells a mistyped version from another project's kind of the same name,
// such as Rancher's own Cluster.
func (e *entry) ours() bool {
	group, _, _ := strings.Cut(e.apiVersion, "/")
	return assignment.ForHub(group)
}

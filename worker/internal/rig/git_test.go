package rig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	"github.com/slipway-cd/slipway/internal/build/git"
)

// bundles gives the version of each bundle in a commit. A version is any word.
// One that ends in "!" never gets healthy, and one such as "v2!prod" not on the cluster prod.
type bundles map[string]string

const (
	// absent is the version of a bundle that is not there.
	absent = ""
	// unplannable is a version whose values cannot be worked out for any cluster. The rules do not allow for it.
	unplannable = "${ .ClusterValues.missing.key }"
)

func breaks(version, cluster string) bool {
	_, where, broken := strings.Cut(version, "!")
	return broken && (where == "" || where == cluster)
}

// input is one thing that a bundle's assignment is made from.
type input string

const (
	inVersion input = "version"
	// inValue is a template value of the cluster, and inLabel one of its labels.
	inValue input = "value"
	inLabel input = "label"
	// inSecret is a Secret of the workspace, by downstreamResources.
	inSecret input = "secret"
)

// own reports whether each cluster has its own.
func (in input) own() bool { return in == inValue || in == inLabel }

// inputsOf returns what a bundle reads, which its name decides.
func inputsOf(bundle string) []input {
	switch bundle {
	case "web":
		return []input{inVersion, inValue, inLabel}
	case "db":
		return []input{inVersion, inValue, inSecret}
	default:
		return []input{inVersion}
	}
}

// fleetYAML puts each input in the assignment, where an agent can read it.
func fleetYAML(bundle, version string) string {
	text := fmt.Sprintf("name: %s\ndefaultNamespace: shop\nhelm:\n  releaseName: %[1]s\n  values:\n", bundle)
	lines := map[input]string{
		inVersion: fmt.Sprintf("    version: %q\n", version),
		inValue:   "    value: ${ .ClusterValues.value }\n",
		inLabel:   "    label: ${ .ClusterLabels.label }\n",
		inSecret:  "downstreamResources: [{kind: Secret, name: " + secretName + "}]\n",
	}
	for _, in := range inputsOf(bundle) {
		text += lines[in]
	}
	return text
}

type commit struct {
	hash    string
	bundles bundles
}

// repository is a Git remote in memory, with one branch.
type repository struct {
	mu sync.Mutex
	// strategy ends each fleet.yaml.
	strategy string
	commits  []commit
	down     bool
	// slow is how long a fetch takes.
	slow time.Duration
}

var errGitDown = errors.New("the Git server does not answer")

// push adds a commit that changes the README and some bundles.
func (g *repository) push(changes bundles) commit {
	g.mu.Lock()
	defer g.mu.Unlock()
	number := len(g.commits) + 1
	sum := sha256.Sum256(fmt.Append(nil, number))
	c := commit{hash: fmt.Sprintf("c%03d%x", number, sum[:18]), bundles: bundles{}}
	if number > 1 {
		maps.Copy(c.bundles, g.commits[number-2].bundles)
	}
	maps.Copy(c.bundles, changes)
	maps.DeleteFunc(c.bundles, func(_, version string) bool { return version == absent })
	g.commits = append(g.commits, c)
	return c
}

func (g *repository) setDown(down bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.down = down
}

func (g *repository) head() commit { return g.commits[len(g.commits)-1] }

// index returns a commit's place on the branch, or -1.
func (g *repository) index(hash string) int {
	return slices.IndexFunc(g.commits, func(c commit) bool { return hash != "" && strings.HasPrefix(c.hash, hash) })
}

func (g *repository) Head(context.Context, git.Request) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.down {
		return "", errGitDown
	}
	return g.head().hash, nil
}

func (g *repository) Fetch(ctx context.Context, _ git.Request) (*git.Checkout, error) {
	woke()
	if g.slow > 0 && !sleep(ctx, g.slow) {
		return nil, ctx.Err()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.down {
		return nil, errGitDown
	}
	head := g.head()
	files := fstest.MapFS{"README.md": {Data: []byte(head.hash)}}
	for bundle, version := range head.bundles {
		dir := "apps/" + bundle
		files[dir+"/fleet.yaml"] = &fstest.MapFile{Data: []byte(fleetYAML(bundle, version) + g.strategy)}
		files[dir+"/Chart.yaml"] = &fstest.MapFile{Data: []byte("apiVersion: v2\nversion: 1.0.0\nname: " + bundle)}
		files[dir+"/templates/map.yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + bundle + "}}")}
	}
	return &git.Checkout{Commit: head.hash, Subject: "Commit " + head.hash[:4], FS: files}, nil
}

func (g *repository) Contains(_ context.Context, _ git.Request, ancestor, commit string) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.down {
		return false, errGitDown
	}
	return g.index(ancestor) >= 0 && g.index(ancestor) <= g.index(commit), nil
}

// Log is only ever shown, so the rig keeps none.
func (*repository) Log(context.Context, git.Request, string, string) ([]git.Commit, error) {
	return nil, nil
}

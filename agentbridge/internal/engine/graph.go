package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Fleet's names for states, in which acceptedStates is written.
const (
	fleetReady       = "Ready"
	fleetModified    = "Modified"
	fleetNotReady    = "NotReady"
	fleetWaitApplied = "WaitApplied"
	fleetErrApplied  = "ErrApplied"
	fleetOutOfSync   = "OutOfSync"
	fleetPending     = "Pending"
)

// node is a bundle as other bundles see it.
type node struct {
	source, bundle string
	labels         map[string]string
	broken         bool
	standing       standing
	// waitsFor has the nodes that hold this one up.
	waitsFor []*node
}

// standing is how far a bundle has got with the latest delivery.
type standing struct {
	// current is false until its owner has looked at that delivery.
	current bool
	// settled means that nobody should wait for it any longer.
	settled bool
	// delivered means that its objects, healthy or not, are the ones it will keep.
	delivered bool
	// awaitsKind means that it waits for a sibling to bring a CRD.
	awaitsKind bool
	// deletions is as in wire.Failure.
	deletions digest.Digest
	// state is its state by Fleet's name.
	state string
}

// absentNode is a bundle that is broken or paused, and has never been assigned.
func absentNode(source, bundle string, broken bool) *node {
	return &node{source: source, bundle: bundle, broken: broken, standing: standing{current: true, settled: true, state: fleetPending}}
}

// graph is the bundles of a cluster. Each of its lists keeps their order.
type graph struct {
	all      []*node
	named    map[string][]*node
	labelled map[label][]*node
}

type label struct{ key, value string }

func newGraph(nodes []*node) *graph {
	g := &graph{all: nodes, named: make(map[string][]*node, len(nodes)), labelled: map[label][]*node{}}
	for _, n := range nodes {
		g.named[n.bundle] = append(g.named[n.bundle], n)
		for key, value := range n.labels {
			g.labelled[label{key, value}] = append(g.labelled[label{key, value}], n)
		}
	}
	return g
}

// candidates returns few nodes, among which are all that a dependency matches.
func (g *graph) candidates(dependency assignment.Dependency) []*node {
	if dependency.Name != "" {
		return g.named[dependency.Name]
	}
	fewest := g.all
	if dependency.Selector != nil {
		for key, value := range dependency.Selector.MatchLabels {
			if nodes := g.labelled[label{key, value}]; len(nodes) < len(fewest) {
				fewest = nodes
			}
		}
	}
	return fewest
}

// supplier is a bundle that renders or owns an object that another reads values from.
type supplier struct {
	*node
	object kube.Ref
}

type gateState int

const (
	gateOpen gateState = iota
	// gateSibling waits only for bundles of the same delivery, which settle in their own time.
	gateSibling
	// gateOutside waits for something that may never come.
	gateOutside
	// gateFailed waits for a bundle that has settled short of what is needed.
	gateFailed
	gateCycle
)

// gate says whether a bundle may change, and if not, what holds it most firmly.
type gate struct {
	state    gateState
	message  string
	waitsFor []*node
}

func (g gate) pending() bool { return g.state == gateSibling || g.state == gateOutside }

func (g *gate) hold(state gateState, message string) {
	if state > g.state {
		g.state, g.message = state, message
	}
}

func (g *gate) holdFor(self, other *node, why string) {
	g.waitsFor = append(g.waitsFor, other)
	subject := other.bundle + why
	switch {
	case other.broken:
		g.hold(gateFailed, "waiting for "+subject+", which could not be planned")
	case other.standing.settled:
		g.hold(gateFailed, "waiting for "+subject+", which is not ready")
	case other.source == self.source:
		g.hold(gateSibling, "waiting for "+subject)
	default:
		g.hold(gateOutside, fmt.Sprintf("waiting for %s, of source %s", subject, other.source))
	}
}

// gateOf resolves a bundle's edges. Nodes and suppliers are in a fixed order, so the answer is too.
func gateOf(self *node, dependencies []assignment.Dependency, suppliers []supplier, nodes *graph) gate {
	var g gate
	for _, dependency := range dependencies {
		matches, err := matching(self, dependency, nodes)
		switch {
		case err != nil:
			g.hold(gateFailed, "dependsOn has a bad selector: "+err.Error())
		case len(matches) == 0:
			g.hold(gateOutside, "waiting for "+describe(dependency)+": no such bundle is assigned to this cluster")
		}
		for _, other := range matches {
			if other == self || !accepts(dependency, other) {
				g.holdFor(self, other, "")
			}
		}
	}
	for _, s := range suppliers {
		if s.broken || !s.standing.delivered {
			g.holdFor(self, s.node, fmt.Sprintf(" (it delivers %s)", s.object))
		}
	}
	if cycle := cycleThrough(self, g.waitsFor, map[*node]bool{}); cycle != nil {
		g.hold(gateCycle, "these bundles wait for each other: "+self.bundle+" -> "+strings.Join(cycle, " -> "))
	}
	return g
}

// matching leaves a bundle out of its own selector's matches.
func matching(self *node, dependency assignment.Dependency, nodes *graph) ([]*node, error) {
	selector := labels.Everything()
	if dependency.Selector != nil {
		var err error
		if selector, err = metav1.LabelSelectorAsSelector(dependency.Selector); err != nil {
			return nil, err
		}
	}
	var matches []*node
	for _, other := range nodes.candidates(dependency) {
		named := other.bundle == dependency.Name || dependency.Name == "" && other != self
		if named && selector.Matches(labels.Set(other.labels)) {
			matches = append(matches, other)
		}
	}
	return matches, nil
}

func accepts(dependency assignment.Dependency, other *node) bool {
	if other.broken || !other.standing.current {
		return false
	}
	accepted := dependency.AcceptedStates
	if len(accepted) == 0 {
		accepted = []string{fleetReady}
	}
	state := other.standing.state
	return slices.Contains(accepted, state) || state == fleetModified && slices.Contains(accepted, fleetReady)
}

func describe(dependency assignment.Dependency) string {
	text := cmp.Or(dependency.Name, "a bundle")
	if dependency.Selector != nil {
		text += " with the labels " + metav1.FormatLabelSelector(dependency.Selector)
	}
	return text
}

// cycleThrough returns the bundles on a path of waits that ends at self, or nil.
func cycleThrough(self *node, next []*node, visited map[*node]bool) []string {
	for _, other := range next {
		if other == self {
			return []string{self.bundle}
		}
		if !visited[other] {
			visited[other] = true
			if rest := cycleThrough(self, other.waitsFor, visited); rest != nil {
				return append([]string{other.bundle}, rest...)
			}
		}
	}
	return nil
}

// siblingsBusy reports whether another bundle of the source may yet bring a CRD.
// One that waits counts only through those it waits for.
func siblingsBusy(self *node, nodes []*node) bool {
	return slices.ContainsFunc(nodes, func(other *node) bool {
		held := slices.ContainsFunc(other.waitsFor, func(n *node) bool { return n.source == self.source && !n.standing.settled })
		return other != self && other.source == self.source && !other.standing.settled && !other.standing.awaitsKind && !held
	})
}

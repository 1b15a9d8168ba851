// Package health tells whether a live object is ready, and if not, why.
//
// The first of these that applies decides: the user's rule for the kind, a
// status of an older generation, the rule for a built-in kind, the table of
// popular kinds, and the general rules for conditions and fields.
package health

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
)

// State is how an object is doing. A higher one is worse.
type State int

const (
	// Healthy means that the object has reached what its spec asks for.
	Healthy State = iota
	// Progressing means that it has not, and may yet.
	Progressing
	// Failed means that its controller has given up.
	Failed
)

func (s State) String() string { return [...]string{"Healthy", "Progressing", "Failed"}[s] }

// Decider names the rule that gave a verdict.
type Decider string

// The deciders, in the order in which they are asked.
const (
	ByUser       Decider = "healthCheckExprs"
	ByDeletion   Decider = "deletion"
	ByGeneration Decider = "generation"
	ByShape      Decider = "unreadable"
	ByBuiltIn    Decider = "built-in"
	ByTable      Decider = "table"
	ByConditions Decider = "conditions"
	ByFields     Decider = "fields"
	ByDefault    Decider = "default"
)

// Verdict is an object's state, the rule that decided it, and why.
type Verdict struct {
	State   State
	By      Decider
	Message string
}

func verdict(state State, by Decider, format string, args ...any) Verdict {
	return Verdict{State: state, By: by, Message: fmt.Sprintf(format, args...)}
}

// worse returns the worse of two verdicts, or the first if they are alike.
func worse(a, b Verdict) Verdict {
	if b.State > a.State {
		return b
	}
	return a
}

// Options are a bundle's say in what counts as healthy, and what an object cannot tell of itself.
type Options struct {
	// Rules replace the built-in verdict on their kinds.
	Rules rule.Set
	// IgnoreConditions drops each status condition that holds all the pairs of one entry.
	IgnoreConditions []map[string]string
	// WaitForJobs holds a Job to be Progressing until it completes.
	WaitForJobs bool
	// BindsLate reports whether a StorageClass waits for a claim's first consumer. If it is nil, none does.
	BindsLate func(class string) (bool, error)
}

// Of is Judge for a caller that reports only trouble: the message is empty for a healthy object.
func Of(object *unstructured.Unstructured, options Options) (State, string) {
	v := Judge(object, options)
	if v.State == Healthy {
		return Healthy, ""
	}
	return v.State, v.Message
}

// Judge returns the verdict on an object, which it does not change. What cannot be read is never healthy.
func Judge(object *unstructured.Unstructured, options Options) Verdict {
	kind := object.GroupVersionKind().GroupKind()
	if own := options.Rules[kind]; own != nil {
		return byUser(own, withoutConditions(object, options.IgnoreConditions))
	}
	// A Job that expires is judged by its end, also while its pods are deleted.
	if expired := kind == JobKind && EndOf(object) != Unfinished; object.GetDeletionTimestamp() != nil && !expired {
		return verdict(Progressing, ByDeletion, "it is being deleted")
	}

	known := entryOf(object)
	s, err := readStatus(withoutConditions(object, append(known.ignored(), options.IgnoreConditions...)))
	if why := s.outdated(); why != "" {
		return verdict(Progressing, ByGeneration, "%s", why)
	}
	if err != nil {
		return verdict(Progressing, ByShape, "its status cannot be read: %v", err)
	}
	if v, ok := builtIn(s, options); ok {
		return v
	}
	if known != nil {
		return known.judge(s, object)
	}
	return general(s)
}

// byUser leaves the generation to a rule that looks at it, and to one that reads no status, such as an exemption.
func byUser(own *rule.Rule, object *unstructured.Unstructured) Verdict {
	if own.Mentions("status") && !own.Mentions("observedGeneration") {
		s, _ := readStatus(object) // The rule may well understand a status of another shape.
		if why := s.outdated(); why != "" {
			return verdict(Progressing, ByGeneration, "%s", why)
		}
	}
	outcome, err := own.Run(object.Object)
	switch {
	case err != nil:
		return verdict(Progressing, ByUser, "the rule's %v", err)
	case outcome == rule.None:
		return verdict(Progressing, ByUser, "the rule's current is false: %s", own.Text(rule.Current))
	}
	return verdict(stateOf[outcome], ByUser, "the rule's %s is true: %s", outcome, own.Text(outcome))
}

var stateOf = map[rule.Outcome]State{rule.InProgress: Progressing, rule.Failed: Failed, rule.Current: Healthy, rule.None: Progressing}

// general judges a kind by what most controllers' conditions and fields mean.
func general(s status) Verdict {
	if v := worse(byConditions(s), byFields(s)); v.State != Healthy {
		return v
	}
	if len(s.fields) == 0 {
		return verdict(Healthy, ByDefault, "it has no status, and its kind is not known to need one")
	}
	if s.isTrue("Ready") {
		return verdict(Healthy, ByConditions, "Ready is True")
	}
	return verdict(Healthy, ByDefault, "nothing in its status shows trouble")
}

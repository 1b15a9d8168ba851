// Package rule checks and runs health rules that are written in CEL. Their cost
// is bounded, and no error quotes the object, which may be a Secret.
package rule

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// maxRules bounds one list of rules.
const maxRules = 100

// Outcome is the first of a rule's expressions that is true.
type Outcome string

// The outcomes, in the order in which they are tried.
const (
	InProgress Outcome = "inProgress"
	Failed     Outcome = "failed"
	Current    Outcome = "current"
	None       Outcome = ""
)

// Rule is a rule that is ready to run. It is safe for concurrent use.
type Rule struct {
	assignment.HealthRule

	// compiled compiles the rule when it is first needed: most releases lack most kinds.
	compiled func() ([]expression, error)
}

// New returns a rule. If Check would refuse it, every Run fails.
func New(text assignment.HealthRule) *Rule {
	return &Rule{HealthRule: text, compiled: sync.OnceValues(func() ([]expression, error) {
		var all []expression
		for _, e := range expressionsOf(text) {
			if err := e.compile(); err != nil {
				return nil, fmt.Errorf("%s does not compile: %w", e.outcome, err)
			}
			all = append(all, e)
		}
		return all, nil
	})}
}

// Set holds rules by the kind that they judge.
type Set map[schema.GroupKind]*Rule

// NewSet returns the set of some rules.
func NewSet(rules []assignment.HealthRule) Set {
	set := make(Set, len(rules))
	for _, text := range rules {
		set[text.GroupKind()] = New(text)
	}
	return set
}

// Run returns the first expression that is true of an object. It stops at one that cannot be evaluated.
func (r *Rule) Run(object map[string]any) (Outcome, error) {
	expressions, err := r.compiled()
	if err != nil {
		return None, err
	}
	for _, e := range expressions {
		isTrue, err := e.evaluate(object)
		if err != nil {
			return None, fmt.Errorf("%s cannot be evaluated: %w", e.outcome, err)
		}
		if isTrue {
			return e.outcome, nil
		}
	}
	return None, nil
}

// Text returns the expression for an outcome, on one line.
func (r *Rule) Text(outcome Outcome) string {
	for _, e := range expressionsOf(r.HealthRule) {
		if e.outcome == outcome {
			return strings.Join(strings.Fields(e.text), " ")
		}
	}
	return ""
}

// Mentions reports whether any of the rule's expressions holds a field's name.
func (r *Rule) Mentions(field string) bool {
	return strings.Contains(r.InProgress+"\n"+r.Failed+"\n"+r.Current, field)
}

func expressionsOf(r assignment.HealthRule) []expression {
	var given []expression
	for _, e := range []expression{{outcome: InProgress, text: r.InProgress}, {outcome: Failed, text: r.Failed}, {outcome: Current, text: r.Current}} {
		if strings.TrimSpace(e.text) != "" {
			given = append(given, e)
		}
	}
	return given
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// Check returns every fault of a healthCheckExprs list. Each has its field, and no file.
func Check(rules []assignment.HealthRule) []problem.Problem {
	const list = "healthCheckExprs"
	var problems []problem.Problem
	fail := func(field, message, fix string) {
		problems = append(problems, problem.Problem{Severity: problem.Error, Field: field, Message: message, Fix: fix})
	}
	if len(rules) > maxRules {
		fail(list, fmt.Sprintf("there are %d rules", len(rules)), fmt.Sprintf("keep at most %d", maxRules))
		return problems
	}
	seen := map[schema.GroupKind]bool{}
	for i, r := range rules {
		field := fmt.Sprintf("%s[%d]", list, i)
		kind := r.GroupKind()
		if r.APIVersion == "" || kind.Group != "" && len(validation.IsDNS1123Subdomain(kind.Group)) > 0 {
			fail(field+".apiVersion", fmt.Sprintf("%q names no API group", r.APIVersion), "write it as the objects do, such as example.com/v1")
		}
		if !kindName.MatchString(r.Kind) {
			fail(field+".kind", fmt.Sprintf("%q is not a kind", r.Kind), "write it as the objects do, such as Certificate")
		} else if seen[kind] {
			fail(field, fmt.Sprintf("an earlier rule judges %s too", kind), "keep one: a rule covers every version of its kind")
		}
		seen[kind] = true
		if strings.TrimSpace(r.Current) == "" {
			fail(field, "the rule has no current, so nothing would ever be healthy", `add one; current: "true" exempts the kind`)
		}
		for _, e := range expressionsOf(r) {
			if err := e.compile(); err != nil {
				fault := problem.From(err)
				fail(field+"."+string(e.outcome), fault.Message, fault.Fix)
			}
		}
	}
	return problems
}

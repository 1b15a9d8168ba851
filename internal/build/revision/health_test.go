package revision_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestTheNearestHealthRuleForAKindWins(t *testing.T) {
	rule := func(kind, current string) assignment.HealthRule {
		return assignment.HealthRule{APIVersion: "x.test/v1", Kind: kind, Current: current}
	}
	src := everywhere(func(s *source.Spec) {
		s.HealthCheckExprs = []assignment.HealthRule{rule("A", "spec.source"), rule("B", "spec.source")}
	})
	config := "healthCheckExprs: [{apiVersion: x.test/v1, kind: B, current: spec.root}, {apiVersion: x.test/v1, kind: C, current: spec.root}]" +
		forProd("healthCheckExprs: [{apiVersion: x.test/v1, kind: C, current: spec.prod}]")
	r := build(t, repo{"fleet.yaml": config, "a.yaml": configMap("a")}, src)
	assert.Equal(t, []assignment.HealthRule{rule("A", "spec.source"), rule("B", "spec.root"), rule("C", "spec.root")}, only(t, r, dev).spec.HealthRules)
	assert.Equal(t, []assignment.HealthRule{rule("A", "spec.source"), rule("B", "spec.root"), rule("C", "spec.prod")}, only(t, r, prod).spec.HealthRules)
}

func TestAnAssignmentWithNoHealthRulesDoesNotMentionThem(t *testing.T) {
	r := build(t, repo{"fleet.yaml": "healthCheckExprs: []", "a.yaml": configMap("a")}, everywhere())
	assert.NotContains(t, string(only(t, r, dev).Assignment.Spec), "health")
}

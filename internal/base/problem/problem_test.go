package problem_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

func TestError(t *testing.T) {
	for want, p := range map[string]problem.Problem{
		"a.yaml:3: helm.chart: is missing; add it": {File: "a.yaml", Line: 3, Field: "helm.chart", Message: "is missing", Fix: "add it"},
		"a.yaml: is empty":                         {File: "a.yaml", Message: "is empty"},
		"paths: matches nothing":                   {Line: 3, Field: "paths", Message: "matches nothing"},
	} {
		assert.EqualError(t, p, want)
	}
}

func TestSuggest(t *testing.T) {
	known := []string{"namespace", "defaultNamespace", "helm", "valuesFiles", "valuesFrom", "name"}
	for word, want := range map[string]string{
		"namepsace": "namespace", "default_namespace": "defaultNamespace", "valueFile": "valuesFiles", "hlem": "helm", "NAME": "name",
	} {
		assert.Equal(t, fmt.Sprintf("did you mean %q?", want), problem.Suggest(word, known))
	}
	for _, word := range []string{"", "chart", "values"} {
		assert.Empty(t, problem.Suggest(word, known))
	}
}

func TestProblemsInErrors(t *testing.T) {
	a := problem.Problem{Severity: problem.Warning, File: "b", Line: 10, Message: "a"}
	b := problem.Problem{Severity: problem.Error, File: "b", Line: 9, Message: "b"}
	other := errors.New("other")
	err := fmt.Errorf("build: %w", errors.Join(a, other, fmt.Errorf("inner: %w", b)))

	assert.Equal(t, []problem.Problem{a, b}, problem.All(err))
	assert.Empty(t, problem.All(other))
	assert.Equal(t, a, problem.From(err))
	assert.Equal(t, problem.Problem{Severity: problem.Error, Message: "other"}, problem.From(other))
	assert.Equal(t, &b, problem.FirstError([]problem.Problem{a, b}))
	assert.Nil(t, problem.FirstError([]problem.Problem{a}))
	assert.Equal(t, []problem.Problem{b, a}, problem.Sort([]problem.Problem{a, b, a}))
}

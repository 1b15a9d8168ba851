package rule_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

func current(expression string) assignment.HealthRule {
	return assignment.HealthRule{APIVersion: "x.test/v1", Kind: "Widget", Current: expression}
}

func TestCheckNamesTheFieldAndTheFault(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	for want, rules := range map[string][]assignment.HealthRule{
		"[0].current: not valid CEL at 1:16":                      {current("status.phase ==")},
		"(did you mean 'status'?); the variables are":             {current("staus.ready")},
		"has(self.status)":                                        {current("has(status)")},
		"[0].current: the expression gives a string":              {current("'Ready'")},
		"[0].current: the expression has 5004 bytes":              {current(strings.Repeat(" ", 5000) + "true")},
		"[0].current: it exceeds the cost limit":                  {current(strings.Repeat(ten+".all(x, ", 8) + "true" + strings.Repeat(")", 8))},
		"[0].current: replace() is not available":                 {current("kind.replace('', kind) == ''")},
		"invalid matches argument":                                {current("kind.matches('(')")},
		"[0]: the rule has no current":                            {current(" ")},
		"[1]: an earlier rule judges Widget.x.test too":           {current("true"), {APIVersion: "x.test/v2", Kind: "Widget", Current: "true"}},
		`[0].apiVersion: "" names no API group`:                   {{Kind: "Widget", Current: "true"}},
		`[0].kind: "*" is not a kind`:                             {{APIVersion: "v1", Kind: "*", Current: "true"}},
		"[0].failed: not valid CEL":                               {{APIVersion: "v1", Kind: "Pod", Failed: "a = b", Current: "true"}},
		"healthCheckExprs: there are 101 rules; keep at most 100": make([]assignment.HealthRule, 101),
	} {
		problems := rule.Check(rules)
		require.Len(t, problems, 1, want)
		assert.Contains(t, problems[0].Error(), want)
	}
}

func TestWhatRulesCanUse(t *testing.T) {
	object := map[string]any{
		"kind": "Widget", "metadata": map[string]any{"generation": int64(2)}, "report": map[string]any{"sizes": []any{int64(1), int64(2)}},
		"status": map[string]any{"seen": "2", "share": 0.5, "conditions": []any{map[string]any{"type": "Up", "status": "True"}}},
	}
	for _, expression := range []string{
		"status.conditions.filter(c, c.type == 'Up').all(c, c.status == 'True')",
		"status.seen == string(metadata.generation)",
		"status.share < 1 && kind.lowerAscii() == 'widget'",
		"!has(spec.size) && !has(self.spec) && spec.?size.orValue(3) == self.report.sizes.sum()",
	} {
		assert.Empty(t, rule.Check([]assignment.HealthRule{current(expression)}))
		outcome, err := rule.New(current(expression)).Run(object)
		assert.NoError(t, err)
		assert.Equal(t, rule.Current, outcome, expression)
	}
}

func TestCostIsBoundedWhateverTheObject(t *testing.T) {
	object := map[string]any{"spec": map[string]any{"items": make([]any, 5000), "text": strings.Repeat("a", 1<<20)}}
	for _, expression := range []string{
		"spec.items.all(a, spec.items.all(b, spec.items.all(c, true)))",
		"spec.items.all(a, spec.items.all(b, has(self.spec)))",
		"size([spec.text]" + strings.Repeat(".map(s, s + s)", 30) + ") > 0",
		"size([spec.items]" + strings.Repeat(".map(s, s + s)", 30) + "[0].map(a, a)) > 0",
	} {
		_, err := rule.New(current(expression)).Run(object)
		assert.EqualError(t, err, "current cannot be evaluated: it exceeds the cost limit", expression)
	}
}

func TestErrorsQuoteNothingOfTheObject(t *testing.T) {
	const secret = "hunter2("
	object := map[string]any{"data": map[string]any{"password": secret}}
	for _, expression := range []string{
		"data[data.password] == ''", "int(data.password) > 0", "timestamp(data.password) > timestamp(0)", "duration(data.password) > duration('1s')",
		"kind.matches(data.password)", "data.password", "data.password.deeper", "timestamp(0).getHours(data.password) > 0", "bool(data.password)",
	} {
		_, err := rule.New(current(expression)).Run(object)
		require.ErrorContains(t, err, "current cannot be evaluated", expression)
		assert.NotContains(t, err.Error(), "hunter", expression)
	}
	_, err := rule.New(current("status.phase == 'Up'")).Run(object)
	assert.EqualError(t, err, "current cannot be evaluated: the object has no field phase")
}

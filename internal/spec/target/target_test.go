package target_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestMatches(t *testing.T) {
	grouped := target.Cluster{
		Name:   "c-x7",
		Labels: map[string]string{"env": "prod", "management.cattle.io/cluster-display-name": "paris"},
		Groups: []target.Group{{Name: "eu", Labels: map[string]string{"ring": "1"}}, {Name: "big", Labels: map[string]string{"ring": "2"}}},
	}
	lone := target.Cluster{Name: "lone"}
	for criteria, want := range map[string][2]bool{
		"{}":                       {false, false},
		"clusterSelector: null":    {false, false},
		"clusterSelector: {}":      {true, true},
		"clusterGroupSelector: {}": {true, true},
		"clusterName: c-x7":        {true, false},
		"clusterName: paris":       {true, false},
		"clusterGroup: big":        {true, false},
		"clusterGroup: default":    {false, false},
		"clusterSelector: {matchLabels: {env: prod}}":                          {true, false},
		"clusterSelector: {matchLabels: {env: ''}}":                            {false, false},
		"{clusterName: lone, clusterSelector: {matchLabels: {env: prod}}}":     {false, false},
		"{clusterGroup: eu, clusterGroupSelector: {matchLabels: {ring: '1'}}}": {true, false},
		"{clusterGroup: eu, clusterGroupSelector: {matchLabels: {ring: '2'}}}": {false, false},
	} {
		var c target.Criteria
		require.NoError(t, yaml.UnmarshalStrict([]byte(criteria), &c))
		require.NoError(t, c.Validate())
		assert.Equal(t, want, [2]bool{c.Matches(grouped), c.Matches(lone)}, criteria)
	}
	assert.True(t, target.Any([]target.Target{{}, {Criteria: target.All()}}, lone))
	assert.False(t, target.Any(nil, lone))
}

func TestValidateNamesTheSelector(t *testing.T) {
	bad := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "env", Operator: metav1.LabelSelectorOpIn}}}
	assert.ErrorContains(t, target.Criteria{ClusterSelector: bad}.Validate(), "clusterSelector: ")
	assert.ErrorContains(t, target.Criteria{ClusterGroupSelector: bad}.Validate(), "clusterGroupSelector: ")
}

func TestGroupsOf(t *testing.T) {
	groups := []target.Group{
		{Name: "none"},
		{Name: "all", Selector: &metav1.LabelSelector{}},
		{Name: "prod", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"env": "prod"}}},
	}
	assert.Equal(t, groups[1:], target.GroupsOf(map[string]string{"env": "prod"}, groups))
	assert.Equal(t, groups[1:2], target.GroupsOf(nil, groups))
}

func TestSelectsAgreesWithKubernetes(t *testing.T) {
	key, value := rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"", "x", "y"})
	requirement := rapid.Custom(func(t *rapid.T) metav1.LabelSelectorRequirement {
		r := metav1.LabelSelectorRequirement{Key: key.Draw(t, "key"), Values: rapid.SliceOfN(value, 0, 2).Draw(t, "values")}
		operators := []metav1.LabelSelectorOperator{metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn}
		if len(r.Values) == 0 {
			operators = []metav1.LabelSelectorOperator{metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist}
		}
		r.Operator = rapid.SampledFrom(operators).Draw(t, "operator")
		return r
	})
	selectors := rapid.Custom(func(t *rapid.T) *metav1.LabelSelector {
		return &metav1.LabelSelector{
			MatchLabels:      rapid.MapOfN(key, value, 0, 1).Draw(t, "labels"),
			MatchExpressions: rapid.SliceOfN(requirement, 0, 2).Draw(t, "expressions"),
		}
	})
	for seed := range 1000 {
		selector, set := selectors.Example(seed), labels.Set(rapid.MapOfN(key, value, 0, 3).Example(seed+1000))
		compiled, err := metav1.LabelSelectorAsSelector(selector)
		require.NoError(t, err)
		require.Equal(t, compiled.Matches(set), target.Selects(selector, set), "%s on %s", compiled, set)
	}
}

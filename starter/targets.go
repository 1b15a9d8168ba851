package starter

import (
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// targetFlags choose a source's clusters, in exactly one way.
type targetFlags struct {
	all      bool
	selector string
	clusters []string
}

func (t *targetFlags) bind(a *app, cmd *cobra.Command) {
	cmd.Flags().BoolVar(&t.all, "all", false, "target every cluster of the workspace")
	cmd.Flags().StringVarP(&t.selector, "selector", "l", "", "target the clusters whose labels match a `SELECTOR`, such as env=prod")
	cmd.Flags().StringSliceVar(&t.clusters, "cluster", nil, "target the cluster with this `NAME` (repeatable)")
	program.Alternatives(cmd, "all", "selector", "cluster")
	completeFlag(cmd, "cluster", a.complete(clusterNames))
}

func (t *targetFlags) given() int {
	ways := []bool{t.all, t.selector != "", len(t.clusters) > 0}
	return len(slices.DeleteFunc(ways, func(given bool) bool { return !given }))
}

func (t *targetFlags) resolve() ([]target.Target, error) {
	switch {
	case t.given() == 0:
		return nil, usagef("say which clusters to target, with one of --all, --selector and --cluster")
	case t.given() > 1:
		return nil, usagef("give only one of --all, --selector and --cluster")
	case t.all:
		return []target.Target{{Criteria: target.All()}}, nil
	case t.selector != "":
		selector, err := parseSelector(t.selector)
		return []target.Target{{Criteria: target.Criteria{ClusterSelector: selector}}}, err
	}
	var targets []target.Target
	for _, name := range t.clusters {
		targets = append(targets, target.Target{Criteria: target.Criteria{ClusterName: name}})
	}
	return targets, nil
}

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals:       metav1.LabelSelectorOpIn,
	selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// parseSelector reads a selector as kubectl does. metav1.ParseToLabelSelector
// would refuse !=, and keep only the last of two conditions on one key.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	bad := usagef("--selector %q is not a label selector: write it like env=prod,region!=us or 'ring in (a,b)'", text)
	requirements, err := labels.ParseToRequirements(text)
	if err != nil || len(requirements) == 0 {
		return nil, bad
	}
	selector := &metav1.LabelSelector{}
	for _, r := range requirements {
		operator, ok := selectorOperators[r.Operator()]
		if !ok {
			return nil, bad
		}
		selector.MatchExpressions = append(selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: r.ValuesUnsorted()})
	}
	return selector, nil
}

package manifest

import (
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/slipway-cd/slipway/internal/build/values"
)

// dropNullDefaults takes from the defaults of a chart and its subcharts the nulls
// that Helm 4 hides from templates and schemas, so that Helm 3's library merges
// them with given as Helm 4 would. It replaces their maps, and writes to none.
//
// It spares a null that removes a subchart's default, which Helm 4.2 overlooks
// unless the subchart is given a value. It returns the paths of those nulls.
func dropNullDefaults(c *chart.Chart, given map[string]any) (spared []string) {
	defaults := make(map[string]any, len(c.Values))
	for key, value := range c.Values {
		over, isGiven := given[key]
		table, isTable := value.(map[string]any)
		sub := subchartNamed(c, key)
		switch {
		case isGiven && over == nil:
			// The default stays, because a given null removes its key only if the defaults have it.
		case value == nil:
			continue
		case isTable && sub == nil:
			value, _ = withoutNulls(table, nil)
		case isTable && !isGiven:
			var paths []string
			value, paths = withoutNulls(table, defaultsOf(sub, nil))
			spared = append(spared, under(key, paths)...)
		}
		defaults[key] = value
	}
	c.Values = defaults

	merged := values.Merge(defaults, given)
	for _, sub := range c.Dependencies() {
		passed, _ := merged[sub.Name()].(map[string]any)
		spared = append(spared, under(sub.Name(), dropNullDefaults(sub, passed))...)
	}
	slices.Sort(spared)
	return slices.Compact(spared)
}

// withoutNulls copies a map less its nulls, at every depth. It spares those that
// remove a value of below, and returns their paths.
func withoutNulls(table, below map[string]any) (kept map[string]any, spared []string) {
	kept = make(map[string]any, len(table))
	for key, value := range table {
		switch value := value.(type) {
		case nil:
			if below[key] != nil {
				kept[key], spared = nil, append(spared, key)
			}
		case map[string]any:
			var paths []string
			inner, _ := below[key].(map[string]any)
			kept[key], paths = withoutNulls(value, inner)
			spared = append(spared, under(key, paths)...)
		default:
			kept[key] = value
		}
	}
	return kept, spared
}

// defaultsOf returns over laid on the defaults of a chart and its subcharts. It leaves
// out the globals, since a parent's null among those is aimed at no one subchart.
func defaultsOf(c *chart.Chart, over map[string]any) map[string]any {
	defaults := values.Merge(c.Values, over)
	delete(defaults, chartutil.GlobalKey)
	for _, sub := range c.Dependencies() {
		inner, _ := defaults[sub.Name()].(map[string]any)
		defaults[sub.Name()] = defaultsOf(sub, inner)
	}
	return defaults
}

func subchartNamed(c *chart.Chart, name string) *chart.Chart {
	for _, sub := range c.Dependencies() {
		if sub.Name() == name {
			return sub
		}
	}
	return nil
}

func under(key string, paths []string) []string {
	for i, path := range paths {
		paths[i] = key + "." + path
	}
	return paths
}

package manifest

import (
	"reflect"
	"runtime"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
)

// helm4Version is the Helm whose rendering Slipway gives.
const helm4Version = "v4.2.0"

// helm4Capabilities is .Capabilities as Helm 4 has it.
type helm4Capabilities struct {
	KubeVersion chartutil.KubeVersion
	APIVersions chartutil.VersionSet
	HelmVersion helm4Build
}

type helm4Build struct {
	Version           string `json:"version,omitempty"`
	GitCommit         string `json:"git_commit,omitempty"`
	GitTreeState      string `json:"git_tree_state,omitempty"`
	GoVersion         string `json:"go_version,omitempty"`
	KubeClientVersion string `json:"kube_client_version"`
}

// firstTemplate runs before a chart's own, because the engine starts with the deepest path. It prints nothing.
var firstTemplate = &chart.File{Name: "templates/" + strings.Repeat("_/", 32) + "slipway", Data: []byte("{{ call .Release.setUp . }}")}

// useHelm4Builtins has templates see .Capabilities and .Chart as in Helm 4, where .Chart is a map.
// The engine makes .Chart itself, so only a template can reach it to replace it.
func useHelm4Builtins(c *chart.Chart, scope chartutil.Values, caps *chartutil.Capabilities) {
	scope["Capabilities"] = &helm4Capabilities{
		KubeVersion: caps.KubeVersion, APIVersions: caps.APIVersions,
		HelmVersion: helm4Build{
			Version: helm4Version, GoVersion: runtime.Version(),
			KubeClientVersion: "v" + offlineVersion.Major + "." + offlineVersion.Minor,
		},
	}
	release, _ := scope["Release"].(map[string]any)
	release["setUp"] = func(top map[string]any) string {
		delete(release, "setUp")
		makeChartsMaps(top)
		return ""
	}
	c.Templates = append(c.Templates, firstTemplate)
}

func makeChartsMaps(scope map[string]any) {
	scope["Chart"] = plain(reflect.ValueOf(scope["Chart"]))
	subcharts, _ := scope["Subcharts"].(map[string]any)
	for _, sub := range subcharts {
		if inner, ok := sub.(map[string]any); ok {
			makeChartsMaps(inner)
		}
	}
}

// plain turns structs into maps by the Go names of their fields, and slices into []any.
func plain(value reflect.Value) any {
	switch value.Kind() {
	case reflect.Pointer:
		return plain(value.Elem())
	case reflect.Struct:
		fields := make(map[string]any, value.NumField())
		addFields(fields, value)
		return fields
	case reflect.Slice:
		items := make([]any, value.Len())
		for i := range items {
			items[i] = plain(value.Index(i))
		}
		return items
	default:
		return value.Interface()
	}
}

func addFields(fields map[string]any, value reflect.Value) {
	for i := range value.NumField() {
		if field := value.Type().Field(i); field.Anonymous {
			addFields(fields, value.Field(i))
		} else {
			fields[field.Name] = plain(value.Field(i))
		}
	}
}

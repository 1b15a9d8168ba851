// Package crd keeps a CustomResourceDefinition from going backwards. An older
// definition costs every object of its kind the fields that it does not know.
package crd

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Advance returns the definition to write over live. If desired is the older of
// the two it returns nil, and says why.
//
// A version that objects are stored in decides first, then a release number in
// the labels or annotations, then the API versions, then the schemas. With none
// of these, no field is taken away.
func Advance(live, desired *unstructured.Unstructured) (next *unstructured.Unstructured, older string) {
	have, want := versionsOf(live), versionsOf(desired)
	if len(have) == 0 || len(want) == 0 {
		return desired, ""
	}
	marker, byMarker := compareMarkers(desired, live)
	byVersion := compareVersions(newest(want), newest(have))
	lost, gained := missingFrom(want, have), missingFrom(have, want)
	onlyGains := len(lost) == 0 && len(gained) > 0
	switch {
	case compareVersions(newest(want), stored(have)) < 0:
		return nil, "lacks the version " + stored(have)
	case byMarker < 0:
		return nil, "has a lower " + marker
	case byMarker > 0:
		return desired, ""
	case compareVersions(stored(want), stored(have)) < 0:
		return nil, "does not store the version " + stored(have)
	case byVersion < 0 && !onlyGains:
		return nil, "lacks the version " + newest(have)
	case len(lost) == 0, byVersion > 0, newerGenerator(desired, live):
		return desired, ""
	case len(gained) == 0, newerGenerator(live, desired):
		return nil, "lacks " + lost[0]
	}
	next = desired.DeepCopy()
	for name, version := range versionsOf(next) {
		keepFields(version.schema, have[name].schema)
	}
	return next, ""
}

type version struct {
	storage              bool
	schema, subresources map[string]any
}

// versionsOf shares the schemas with the definition.
func versionsOf(definition *unstructured.Unstructured) map[string]version {
	listed, _, _ := unstructured.NestedFieldNoCopy(definition.Object, "spec", "versions")
	entries, _ := listed.([]any)
	versions := map[string]version{}
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		name, _ := fields["name"].(string)
		storage, _ := fields["storage"].(bool)
		versions[name] = version{storage: storage, schema: child(child(fields, "schema"), "openAPIV3Schema"), subresources: child(fields, "subresources")}
	}
	return versions
}

func newest(versions map[string]version) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(versions)), compareVersions)
}

func stored(versions map[string]version) string {
	for name, v := range versions {
		if v.storage {
			return name
		}
	}
	return ""
}

var versionName = regexp.MustCompile(`^v(\d+)(?:(alpha|beta)(\d+))?$`)

// compareVersions orders API versions as they are published: v1alpha1, v1beta1,
// v1, v2alpha1. Kubernetes's own order is one of preference, which puts v1 last of these.
func compareVersions(a, b string) int {
	x, y := versionName.FindStringSubmatch(a), versionName.FindStringSubmatch(b)
	if x == nil || y == nil {
		return 0
	}
	number := func(text string) int {
		n, _ := strconv.Atoi(text)
		return n
	}
	stage := func(text string) int { return slices.Index([]string{"alpha", "beta", ""}, text) }
	return cmp.Or(number(x[1])-number(y[1]), stage(x[2])-stage(y[2]), number(x[3])-number(y[3]))
}

// compareMarkers compares the labels and annotations, such as app.kubernetes.io/version,
// in which both definitions name a version. The order is zero unless all that differ agree.
func compareMarkers(a, b *unstructured.Unstructured) (marker string, order int) {
	ours, theirs := markersOf(a), markersOf(b)
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		if theirs[key] == nil || key == generator {
			continue
		}
		switch this := ours[key].Compare(theirs[key]); {
		case this*order < 0:
			return "", 0
		case this != 0:
			marker, order = key, this
		}
	}
	return marker, order
}

// generator has the version of the tool that wrote a definition. A project may go back to an older one.
const generator = "controller-gen.kubebuilder.io/version"

func newerGenerator(a, b *unstructured.Unstructured) bool {
	ours, theirs := markersOf(a)[generator], markersOf(b)[generator]
	return ours != nil && theirs != nil && ours.GreaterThan(theirs)
}

// chartLabel is Helm's convention for a chart's name and version.
var chartLabel = regexp.MustCompile(`^(.+?)-(v?\d+\.\d+\.\d+.*)$`)

func markersOf(definition *unstructured.Unstructured) map[string]*semver.Version {
	markers := map[string]*semver.Version{}
	for _, entries := range []map[string]string{definition.GetLabels(), definition.GetAnnotations()} {
		for key, text := range entries {
			if parts := chartLabel.FindStringSubmatch(text); key == "helm.sh/chart" && parts != nil {
				key, text = "version of the chart "+parts[1], strings.ReplaceAll(parts[2], "_", "+")
			} else if !strings.HasSuffix(key, "version") {
				continue
			}
			// A bare number may be the start of a commit's hash.
			if parsed, err := semver.NewVersion(text); err == nil && strings.Contains(text, ".") {
				markers[key] = parsed
			}
		}
	}
	return markers
}

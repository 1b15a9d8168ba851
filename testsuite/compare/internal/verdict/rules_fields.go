package verdict

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"
)

func asHelm3(e evidence) bool { return e.Slipway == e.Helm3 }

// Siding with Helm 4 is right only in what is rendered, and not in how it is written.
func rendersAsHelm4(e evidence) bool {
	if e.Slipway != e.Helm4 || e.Object == Release {
		return false
	}
	helm3, helm4 := e.manifest(), e.now().Helm4.Manifest[e.Object]
	if e.now().Helm4.ranAsHook(e.Object) || (helm3 == nil) != (helm4 == nil) || helm3[e.Field] != helm4[e.Field] {
		return true
	}
	// The field may be a default within something that only one of them renders.
	for i, character := range e.Field {
		if parent := e.Field[:i]; (character == '.' || character == '[') && helm3.has(parent) != helm4.has(parent) {
			return true
		}
	}
	return false
}

// Helm 3 patches a custom resource with what changed between two manifests, and does not look at the live one.
func customResourceIsReset(e evidence) bool {
	if scheme.Scheme.IsGroupRegistered(e.Object.Group) || !e.edited() || e.manifest() == nil {
		return false
	}
	if e.Slipway != "" {
		return e.Slipway == e.manifest()[e.Field]
	}
	// A list is set as a whole.
	list, _, isItem := strings.Cut(e.Field, "[")
	return isItem && e.manifest().has(list) && !e.manifest().has(e.Field)
}

// collections matches the end of each list's path, and of each map's whose keys are free.
var collections = regexp.MustCompile(`\[|(\.labels|\.annotations|^data|^binaryData)\.`)

func othersEntriesStay(e evidence) bool {
	if e.manifest() == nil {
		return false
	}
	former := e.before().Helm3.Manifest[e.Object]
	for _, match := range collections.FindAllStringIndex(e.Field, -1) {
		collection := e.Field[:match[1]-1]
		dropped := former.has(collection) && !e.manifest().has(collection)
		if dropped && e.Helm3 == "" && e.keptBySlipway() && !former.has(e.Field) {
			return true
		}
		// An entry that Slipway has kept is in a later merge on its side alone.
		entry := entryOf(e.Field, collection)
		keptEarlier := slices.ContainsFunc(e.earlier, func(d Difference) bool {
			return d.Intended == othersEntries && d.Object == e.Object && under(d.Field, entry)
		})
		if _, set := e.manifest()[e.Field]; keptEarlier && (!set || isOrder(e.Field)) {
			return true
		}
	}
	return false
}

// entryOf returns the path of the entry of a collection that a field is in. The order belongs to all entries.
func entryOf(field, collection string) string {
	if field == collection+orderSuffix {
		return collection
	}
	if label, _, isItem := strings.Cut(field[len(collection):], "]"); isItem {
		return collection + label + "]"
	}
	return field
}

func nullIsSent(e evidence) bool {
	for path, value := range e.manifest() {
		if value == "null" && under(e.Field, path) {
			return e.Slipway == ""
		}
	}
	return false
}

func enlargedClaimStays(e evidence) bool {
	return e.onlyHelmFailed("field can not be less than") && e.edited()
}

func invalidAdditionsAreRemoved(e evidence) bool {
	return e.onlyHelmFailed("is invalid") && e.before().Step == Edit
}

func ignoredFieldIsKept(e evidence) bool {
	ignored := e.life.Ignored[e.Object.Kind+"/"+e.Object.Name]
	return slices.ContainsFunc(ignored, func(path string) bool { return under(e.Field, path) }) && e.keptBySlipway() && e.sameInGit()
}

func caBundleIsKept(e evidence) bool {
	return strings.HasSuffix(e.Field, ".caBundle") && e.Slipway != "" && e.keptBySlipway() && e.sameInGit()
}

func autoscaledReplicasAreKept(e evidence) bool {
	if e.Field != "spec.replicas" || !e.keptBySlipway() {
		return false
	}
	for key, fields := range e.now().Slipway.Objects {
		target := Key{
			Group: e.Object.Group, Namespace: key.Namespace,
			Kind: plain(fields["spec.scaleTargetRef.kind"]), Name: plain(fields["spec.scaleTargetRef.name"]),
		}
		if key.Kind == "HorizontalPodAutoscaler" && target == e.Object {
			return true
		}
	}
	return false
}

// The API server fills serviceAccountName in again from the alias that Helm leaves behind.
func accountAliasIsDropped(e evidence) bool {
	name := strings.TrimSuffix(e.Field, "Name") + "Name"
	return strings.HasSuffix(name, "spec.serviceAccountName") && e.Slipway == "" && !e.manifest().has(name)
}

// Helm goes on to the other objects after a patch is refused, and fails at the end.
func writingStopsAtARefusal(e evidence) bool {
	now := e.now()
	if !now.Slipway.Failed || !strings.Contains(now.Helm3.Output, "cannot patch") {
		return false
	}
	return !e.Object.AsRun && now.Helm3.wrote(e.Object) && !now.Slipway.wrote(e.Object)
}

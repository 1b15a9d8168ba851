package verdict

import (
	"slices"
	"strings"
)

// Helm leaves the files of crds/ out of its manifest, and writes them only at the install.
func crdFileIsUpgraded(e evidence) bool {
	if !e.Object.isCRD() || e.manifest() != nil || e.Step != Upgrade || !e.now().Slipway.wrote(e.Object) {
		return false
	}
	if e.Field == FieldExists {
		return e.Slipway != ""
	}
	return e.Helm3 == e.before().Helm3.Objects[e.Object][e.Field] && e.Field != fieldUID
}

func crdStaysNewer(e evidence) bool {
	if e.Step != Rollback && e.Step != Revert {
		return false
	}
	return e.onlyHelmFailed("storedVersions") || e.Object.isCRD() && e.Field != FieldExists && e.keptBySlipway()
}

func crdIsCreatedFirst(e evidence) bool { return e.Field == fieldHooksBefore && e.Slipway == "0" }

func dataIsKept(e evidence) bool {
	kinds := []string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition"}
	return slices.Contains(kinds, e.Object.Kind) && (e.deletedByHelmAlone() || e.cameBack(dataKept))
}

// A prune that is only late is over before the comparison. This one waits for a workload that still names the object.
func usedObjectIsKept(e evidence) bool {
	if !e.deletedByHelmAlone() {
		return e.cameBack(latePrune)
	}
	references := map[string][]string{
		"ConfigMap":      {"configMap.name", "configMapRef.name", "configMapKeyRef.name"},
		"Secret":         {"secretName", "secret.name", "secretRef.name", "secretKeyRef.name"},
		"ServiceAccount": {"serviceAccountName"},
	}[e.Object.Kind]
	for key, fields := range e.now().Slipway.Objects {
		if key.Group != "apps" || key.Namespace != e.Object.Namespace {
			continue
		}
		for field, value := range fields {
			isReference := slices.ContainsFunc(references, func(suffix string) bool { return strings.HasSuffix(field, suffix) })
			if isReference && plain(value) == e.Object.Name {
				return true
			}
		}
	}
	return false
}

// The controller that aggregates rules can create a role again just after Helm has deleted it.
func aggregatedRoleIsGone(e evidence) bool {
	return e.Field == FieldExists && e.Slipway == "" && e.manifest() == nil && e.before().Helm3.Manifest[e.Object].has("aggregationRule")
}

package verdict

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"
)

// Rule is one intended difference from Helm. Its reason is in docs/helm.md, under its ID.
type Rule struct {
	ID string
	// covers is nil for a difference that the comparison's steps do not bring out. It then excuses nothing.
	covers func(evidence) bool
}

// Compared reports whether the comparison can meet the difference.
func (r Rule) Compared() bool { return r.covers != nil }

// Intended is every intended difference, in the order of docs/helm.md. The first that covers a difference explains it.
var Intended = []Rule{
	{"as-helm-3", asHelm3},
	{"custom-resources", customResourceIsReset},
	{"dropped-fields", droppedFieldIsGone},
	{"invalid-additions", invalidAdditionsAreRemoved},
	{"ignored-fields", ignoredFieldIsKept},
	{"ca-bundles", caBundleIsKept},
	{"autoscaled-replicas", autoscaledReplicasAreKept},
	{"aggregated-rules", nil},
	{"account-alias", accountAliasIsDropped},
	{"unknown-fields", nil},

	{"crds-upgraded", crdFileIsUpgraded},
	{"crds-forward", crdStaysNewer},
	{"crds-first", crdIsCreatedFirst},

	{"data-kept", dataIsKept},
	{"no-cascade", nil},
	{"late-prune", nil},
	{"finalizers", nil},
	{"aggregated-roles", aggregatedRoleIsGone},

	{"going-back", goingBackIsAnUpgrade},
	{"retries", nil},
	{"failed-install", nil},
	{"vanished-hook", nil},
	{"slow-hook", nil},
	{"delete-hook-timeout", nil},
	{"renamed-release", nil},
	{"history", historyIsShorter},
	{"render-limits", nil},
}

func asHelm3(e evidence) bool { return e.Slipway == e.Helm3 }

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

func droppedFieldIsGone(e evidence) bool {
	if e.Slipway != "" || e.manifest() == nil || e.manifest().has(e.Field) {
		return false
	}
	return slices.ContainsFunc(e.life.Rounds, func(r Round) bool { return r.Helm3.Manifest[e.Object].has(e.Field) })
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
	if !slices.Contains(kinds, e.Object.Kind) {
		return false
	}
	if e.Field == FieldExists {
		return e.Slipway != "" && e.before().Slipway.Objects[e.Object] != nil
	}
	// When the object comes back, Helm's is a new one.
	return e.explainedEarlier("data-kept") && e.keptBySlipway() && strings.HasPrefix(e.Helm3, randomPrefix)
}

// The controller that aggregates rules can create a role again just after Helm has deleted it.
func aggregatedRoleIsGone(e evidence) bool {
	return e.Field == FieldExists && e.Slipway == "" && e.manifest() == nil && e.before().Helm3.Manifest[e.Object].has("aggregationRule")
}

var digits = regexp.MustCompile(`\d+`)

// Slipway renders the chart again and runs the hooks that Helm ran to upgrade to it. Helm writes a stored manifest.
func goingBackIsAnUpgrade(e evidence) bool {
	if e.Step != Rollback {
		return false
	}
	upgrade := e.round(Upgrade)
	if e.Field == fieldHooks {
		// A hook's name may hold the revision's number.
		return digits.ReplaceAllString(hooksAlone(e.now().Slipway), "") == digits.ReplaceAllString(hooksAlone(upgrade.Helm3), "")
	}
	ranAsHook := e.Object
	ranAsHook.AsRun = true
	if e.now().Slipway.Objects[ranAsHook] != nil || e.now().Helm3.Objects[ranAsHook] != nil {
		return true
	}
	// What is left is a value that every rendering changes, such as a new certificate.
	first, second := upgrade.Helm3.Objects[e.Object][e.Field], e.before().Helm3.Objects[e.Object][e.Field]
	return e.Helm3 == first && first != second && alikeOrRandom(first, second) && e.Slipway != "" && !e.keptBySlipway()
}

func alikeOrRandom(a, b string) bool {
	return strings.HasPrefix(a, randomPrefix) && strings.HasPrefix(b, randomPrefix) ||
		digits.ReplaceAllString(a, "") == digits.ReplaceAllString(b, "")
}

func historyIsShorter(e evidence) bool {
	const kept = 2
	slipway, helm := strings.Fields(e.Slipway), strings.Fields(e.Helm3)
	return e.Object == Release && e.Field == FieldHistory && len(helm) > kept && slices.Equal(slipway, helm[len(helm)-kept:])
}

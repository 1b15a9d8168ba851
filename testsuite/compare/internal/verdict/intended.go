package verdict

// Rule is one intended difference from Helm. Its reason is in docs/helm.md, under its ID.
type Rule struct {
	ID string
	// covers is nil for a difference that the comparison's steps do not bring out. It then excuses nothing.
	covers func(evidence) bool
}

// Compared reports whether the comparison can meet the difference.
func (r Rule) Compared() bool { return r.covers != nil }

// The IDs of the rules whose differences have consequences in later steps.
const (
	asHelm4       = "as-helm-4"
	othersEntries = "others-entries"
	dataKept      = "data-kept"
	latePrune     = "late-prune"
)

// Intended is every intended difference, in the order of docs/helm.md. The first that covers a difference explains it.
var Intended = []Rule{
	{"as-helm-3", asHelm3},
	{"custom-resources", customResourceIsReset},
	{"dropped-fields", nil},
	{othersEntries, othersEntriesStay},
	{"explicit-nulls", nullIsSent},
	{"lasting-edits", enlargedClaimStays},
	{"invalid-additions", invalidAdditionsAreRemoved},
	{"ignored-fields", ignoredFieldIsKept},
	{"ca-bundles", caBundleIsKept},
	{"autoscaled-replicas", autoscaledReplicasAreKept},
	{"aggregated-rules", nil},
	{"account-alias", accountAliasIsDropped},
	{"unknown-fields", nil},
	{"first-refusal", writingStopsAtARefusal},

	{"crds-upgraded", crdFileIsUpgraded},
	{"crds-forward", crdStaysNewer},
	{"crds-first", crdIsCreatedFirst},

	{dataKept, dataIsKept},
	{"no-cascade", nil},
	{"held-deletions", nil},
	{latePrune, usedObjectIsKept},
	{"finalizers", nil},
	{"aggregated-roles", aggregatedRoleIsGone},

	{"going-back", goingBackIsAnUpgrade},
	{"retries", nil},
	{"failed-install", nil},
	{"vanished-hook", nil},
	{"slow-hook", nil},
	{"leftover-hook", leftoverHookIsReplaced},
	{"hook-data", hookDataIsKept},
	{"generated-names", generatedHookIsDeleted},
	{"list-hooks", listItemIsMarkedAsHook},
	{"delete-hook-timeout", nil},
	{"renamed-release", nil},
	{"history", historyIsShorter},
	{"running-helm", nil},

	{asHelm4, rendersAsHelm4},
	{"helmignore", nil},
	{"render-limits", nil},
}

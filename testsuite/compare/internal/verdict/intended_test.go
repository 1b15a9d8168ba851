package verdict

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A rule that is too wide would hide bugs. Each case has a last round that it covers, and others like it that nothing may.
func TestRulesCoverNoMoreThanTheySay(t *testing.T) {
	const (
		env     = `spec.template.spec.containers["web"].env`
		account = "spec.template.spec.serviceAccountName"
		volume  = `spec.template.spec.volumes["config"].configMap.name`
	)
	small, anything := Fields{"spec.size": `"small"`}, Fields{"kind": "x"}
	autoscaler := Key{Kind: "HorizontalPodAutoscaler", Namespace: "shop", Name: "web"}
	scaled := func(r *Round) {
		live(autoscaler, "spec.scaleTargetRef.kind", "Deployment")(r)
		live(autoscaler, "spec.scaleTargetRef.name", "web")(r)
	}
	history := func(slipway string) with {
		return func(r *Round) {
			helm := Fields{FieldHistory: "1:superseded 2:deployed 3:failed"}
			r.Slipway.Objects[Release], r.Helm3.Objects[Release], r.Helm4.Objects[Release] = Fields{FieldHistory: slipway}, helm, helm
		}
	}
	slipwayWrites := func(r *Round) { r.Slipway.Writes = []Write{{Object: crates}} }

	tests := []struct {
		id      string
		past    []Round
		covered Round
		faulty  []Round
	}{
		{
			id:      "custom-resources",
			past:    []Round{round(Edit, live(crate, "spec.size", "huge"))},
			covered: round(Upgrade, rendered(crate, small), live(crate, "spec.size", "small", "huge")),
			faulty: []Round{
				round(Upgrade, rendered(crate, small), live(crate, "spec.size", "tiny", "huge")),
				round(Upgrade, rendered(crate, small), live(crate, "spec.size", "", "huge")),
			},
		},
		{
			id: othersEntries,
			past: []Round{round(Edit, rendered(web, Fields{env + `["GIT"].value`: `"1"`}),
				live(web, env+`["GIT"].value`, "1"), live(web, env+`["HAND"].value`, "1"))},
			covered: round(Upgrade, rendered(web, anything), live(web, env+`["HAND"].value`, "1", "")),
			faulty:  []Round{round(Upgrade, rendered(web, anything), live(web, env+`["GIT"].value`, "1", ""))},
		},
		{
			id:      "explicit-nulls",
			covered: round(Upgrade, rendered(web, Fields{"spec.a": "null"}), live(web, "spec.a.b", "", "1")),
			faulty:  []Round{round(Upgrade, rendered(web, Fields{"spec.a": "null"}), live(web, "spec.ab", "", "1"))},
		},
		{
			id:      "lasting-edits",
			past:    []Round{round(Edit)},
			covered: round(Upgrade, helmsFail("field can not be less than status.capacity")),
			faulty:  []Round{round(Upgrade, helmsFail("hook failed"))},
		},
		{
			id:      "ignored-fields",
			past:    []Round{round(Edit, rendered(settings, Fields{"data.limit": `"10"`}), live(settings, "data.limit", "99"))},
			covered: round(Upgrade, rendered(settings, Fields{"data.limit": `"10"`}), live(settings, "data.limit", "99", "10")),
			faulty:  []Round{round(Upgrade, rendered(settings, Fields{"data.limit": `"20"`}), live(settings, "data.limit", "99", "20"))},
		},
		{
			id:      "autoscaled-replicas",
			past:    []Round{round(Install, live(web, "spec.replicas", "3"))},
			covered: round(Upgrade, scaled, live(web, "spec.replicas", "3", "1")),
			faulty:  []Round{round(Upgrade, live(web, "spec.replicas", "3", "1")), round(Upgrade, scaled, live(web, "spec.replicas", "2", "1"))},
		},
		{
			id:      "account-alias",
			covered: round(Upgrade, rendered(web, anything), live(web, account, "", "web")),
			faulty:  []Round{round(Upgrade, rendered(web, Fields{account: `"web"`}), live(web, account, "", "web"))},
		},
		{
			id:      "crds-upgraded",
			past:    []Round{round(Install, live(crates, "schema", "1"))},
			covered: round(Upgrade, slipwayWrites, live(crates, "schema", "2", "1")),
			faulty:  []Round{round(Upgrade, slipwayWrites, rendered(crates, anything), live(crates, "schema", "2", "1"))},
		},
		{
			id:      "crds-forward",
			past:    []Round{round(Install, live(crates, "schema", "2"))},
			covered: round(Revert, live(crates, "schema", "2", "1")),
			faulty:  []Round{round(Upgrade, live(crates, "schema", "2", "3")), round(Revert, live(crates, "schema", "0", "1"))},
		},
		{
			id:      dataKept,
			past:    []Round{round(Install, live(uploads, "a", "1"), live(settings, "a", "1"))},
			covered: round(Uninstall, slipwayAloneHas(uploads)),
			faulty:  []Round{round(Uninstall, slipwayAloneHas(settings)), round(Uninstall, slipwayAloneHas(crates))},
		},
		{
			id:      latePrune,
			past:    []Round{round(Install, live(settings, "a", "1"))},
			covered: round(Upgrade, slipwayAloneHas(settings), live(web, volume, "settings")),
			faulty:  []Round{round(Upgrade, slipwayAloneHas(settings), live(web, volume, "other"))},
		},
		{
			id:      "aggregated-roles",
			past:    []Round{round(Install, rendered(crate, Fields{"aggregationRule.selectors": "[]"}), live(crate, "a", "1"))},
			covered: round(Uninstall, func(r *Round) { r.Helm3.Objects[crate] = anything }),
			faulty:  []Round{round(Uninstall, slipwayAloneHas(crate))},
		},
		{
			id:      "going-back",
			past:    []Round{round(Upgrade, writes("backup migrate-2"))},
			covered: round(Rollback, writes("backup migrate-4", "restore")),
			faulty:  []Round{round(Rollback, writes("migrate-4 backup", "restore")), round(Rollback, writes("", "restore"))},
		},
		{
			id: "going-back",
			past: []Round{
				round(Upgrade, live(settings, "revision", "2"), live(settings, "mode", "safe")),
				round(FailedUpgrade, live(settings, "revision", "3"), live(settings, "mode", "fast")),
			},
			covered: round(Rollback, live(settings, "revision", "4", "2")),
			faulty:  []Round{round(Rollback, live(settings, "revision", "3", "2")), round(Rollback, live(settings, "mode", "other", "safe"))},
		},
		{
			id: asHelm4,
			covered: round(Install, live(settings, "a", "4", "3", "4"), rendered(settings, Fields{"a": `"3"`}),
				func(r *Round) { r.Helm4.Manifest[settings] = Fields{"a": `"4"`} }),
			faulty: []Round{round(Install, live(settings, "a", "4", "3", "4"), rendered(settings, anything),
				func(r *Round) { r.Helm4.Manifest[settings] = anything })},
		},
		{
			id:      "leftover-hook",
			covered: round(Upgrade, helmsFail(`pre-upgrade hooks failed: jobs.batch "migrate" already exists`)),
			faulty:  []Round{round(Upgrade, helmsFail("pre-upgrade hooks failed: job migrate failed"))},
		},
		{
			id:      "history",
			covered: round(FailedUpgrade, history("2:deployed 3:failed")),
			faulty:  []Round{round(FailedUpgrade, history("2:superseded 3:failed")), round(FailedUpgrade, history("2:deployed 4:failed"))},
		},
	}
	for _, test := range tests {
		t.Run(test.id, func(t *testing.T) {
			life := func(last Round) Life {
				return Life{Rounds: append(slices.Clone(test.past), last), Ignored: map[string][]string{"ConfigMap/settings": {"data.limit"}}}
			}
			var ids []string
			for _, d := range Judge(life(test.covered)).Differences {
				ids = append(ids, d.Intended)
			}
			assert.Equal(t, []string{test.id}, slices.Compact(ids))
			for i, last := range test.faulty {
				assert.NotEmpty(t, faults(life(last)), "faulty round %d", i)
			}
		})
	}
}

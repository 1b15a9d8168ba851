package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestOnlyWeakerApproversAreALoss(t *testing.T) {
	asking := func(count int) source.Spec {
		return source.Spec{Rollout: source.Rollout{Waves: []source.Wave{{Name: "all", Approval: true, Approvers: source.Approvers{Count: count}}}}}
	}
	for count, loses := range map[int]bool{0: true, 1: true, 3: false} {
		changes := source.Changes(asking(2), asking(count))
		require.Len(t, changes, 1)
		assert.Equal(t, loses, changes[0].Loses, count)
	}
}

func TestWhichChangesLoseSomething(t *testing.T) {
	const guarded = `
repo: https://user:hunter2@git.invalid/acme/shop.git
serviceAccount: team
pollingInterval: 1m
keepResources: true
healthCheckExprs: [{apiVersion: example.com/v1, kind: Widget, current: status.ready}]
rollout:
  onFailure: undo
  undoExempt: [db]
  removals: {maxReleases: 0}
  freezes: [{from: '2030-01-01', to: '2030-01-02'}]
  notify: [{slack: {credential: chat}}, {webhook: {url: 'https://hooks.invalid/hunter2', credential: hook}}]
  waves:
    - {name: canary, clusterName: one, soak: 10m, maxFailed: 1, checks: [{name: a, http: {url: 'https://a.invalid/?key=hunter2'}}, {name: b, http: {url: 'https://b.invalid'}}]}
    - {name: production, approval: true}
`
	parse := func(text string) (spec source.Spec) {
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &spec))
		return spec
	}
	for _, tc := range []struct {
		old, new, setting string
		loses             bool
	}{
		{"acme/shop.git", "acme/billing.git", "from", true},
		{"https://user:hunter2@git.invalid/acme/shop.git", "git@git.invalid:acme/shop", "", false},
		{"serviceAccount: team", "", "serviceAccount", true},
		{"serviceAccount: team", "serviceAccount: admin", "serviceAccount", true},
		{"pollingInterval: 1m", "", "pollingInterval", false},
		{"keepResources: true", "", "keepResources", true},
		{"[{apiVersion: example.com/v1, kind: Widget, current: status.ready}]", "[]", "healthCheckExprs[Widget.example.com]", true},
		{"status.ready", "status.done", "healthCheckExprs[Widget.example.com]", false},
		{"onFailure: undo", "", "rollout.onFailure", true},
		{"[db]", "[]", "rollout.undoExempt[db]", true},
		{"{maxReleases: 0}", "{}", "rollout.removals.maxReleases", true},
		{"freezes: [{from: '2030-01-01', to: '2030-01-02'}]", "", "rollout.freezes[0]", true},
		{"{slack: {credential: chat}}, ", "", "rollout.notify[chat]", true},
		{"hooks.invalid/hunter2", "hooks.invalid/hunter2/more", "rollout.notify[hook]", false},
		{"approval: true", "approvers: {count: 2}", "rollout.waves[production].approvers", false},
		{"soak: 10m", "soak: 5m", "rollout.waves[canary].soak", false},
		{" soak: 10m,", "", "rollout.waves[canary].soak", true},
		{" maxFailed: 1,", "", "rollout.waves[canary].maxFailed", false},
		{"{name: a, http: {url: 'https://a.invalid/?key=hunter2'}}, ", "", "rollout.waves[canary].checks[a]", true},
		{"approval: true", "approval: false", "rollout.waves[production].approval", true},
	} {
		require.Contains(t, guarded, tc.old)
		changes := source.Changes(parse(guarded), parse(strings.Replace(guarded, tc.old, tc.new, 1)))
		assert.NotContains(t, fmt.Sprint(changes), "hunter2")
		if tc.setting == "" {
			assert.Empty(t, changes)
			continue
		}
		require.Len(t, changes, 1, tc.old)
		assert.Equal(t, tc.setting, changes[0].Setting)
		assert.Equal(t, tc.loses, changes[0].Loses, tc.setting)
	}
	for _, added := range source.Changes(source.Spec{Repo: "https://git.invalid/acme/shop"}, parse(guarded)) {
		assert.False(t, added.Loses, added.Setting)
	}
}

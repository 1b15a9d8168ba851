package source_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestValidateNamesEachFieldThatIsWrong(t *testing.T) {
	const badSelector = `clusterSelector: {matchExpressions: [{key: a, operator: Near}]}`
	rollout := func(fields string) string { return `{repo: r, rollout: {` + fields + `}}` }
	wave := func(fields string) string { return rollout(`waves: [{name: a, ` + fields + `}]`) }
	for spec, want := range map[string][]string{
		`{repo: r, branch: main, follow: true, pollingInterval: 1m}`:          nil,
		rollout(`waves: [{name: a, clusterName: a}, {name: rest}]`):           nil,
		wave(`maxConcurrent: 20%, maxFailed: 0, minReady: 100%, soak: 10m`):   nil,
		rollout(`onFailure: undo, removals: {maxReleases: 0, maxPercent: 0}`): nil,

		`{}`:                              {"repo"},
		`{repo: r, chart: {}}`:            {"repo"},
		`{chart: {helm: {version: 1.2}}}`: {"chart.helm"},
		`{chart: {}, branch: main}`:       {"revision"},
		`{upload: u, follow: true}`:       {"follow"},
		`{repo: r, pollingInterval: 1ms, targetNamespace: A_, helmRepoURLRegex: "("}`: {"pollingInterval", "targetNamespace", "helmRepoURLRegex"},
		`{repo: r, targets: [{clusterName: a}, {` + badSelector + `}]}`:               {"targets[1].clusterSelector"},

		rollout(`onFailure: rollback, onNewRevision: wait`): {"rollout.onFailure", "rollout.onNewRevision"},
		rollout(`removals: {maxObjects: -1, maxObjectPercent: 101, maxStateful: -1}`): {
			"rollout.removals.maxObjects", "rollout.removals.maxObjectPercent", "rollout.removals.maxStateful",
		},
		rollout(`removals: {maxReleases: -1, maxPercent: 101}`):  {"rollout.removals.maxReleases", "rollout.removals.maxPercent"},
		rollout(`windows: [{from: noon, to: "17:00"}]`):          {"rollout.windows[0].from"},
		rollout(`freezes: [{from: 2026-12-24, to: 2026-12-01}]`): {"rollout.freezes[0].to"},
		rollout(`waves: [{}]`):                                   {"rollout.waves[0].name"},
		rollout(`waves: [{name: a, clusterName: a}, {name: a}]`): {"rollout.waves[1].name"},
		rollout(`waves: [{name: rest, clusterName: a}]`):         {"rollout.waves[0].name"},
		rollout(`waves: [{name: a}, {name: b, clusterName: b}]`): {"rollout.waves[0]"},
		wave(badSelector): {"rollout.waves[0].clusterSelector"},
		wave(`maxConcurrent: 0, maxFailed: 101%, minReady: most`): {"rollout.waves[0].maxConcurrent", "rollout.waves[0].maxFailed", "rollout.waves[0].minReady"},
	} {
		t.Run(spec, func(t *testing.T) {
			var s source.Spec
			require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &s))
			var fields []string
			if err := s.Validate(); err != nil {
				for line := range strings.Lines(err.Error()) {
					field, _, _ := strings.Cut(line, ": ")
					fields = append(fields, field)
				}
			}
			assert.Equal(t, want, fields)
		})
	}
}

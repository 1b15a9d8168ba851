package starter

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestAReleasesTextStaysText(t *testing.T) {
	object := json.RawMessage(`{"a": "x\u001b[2J\u202e\u009b", "b": "y` + "\u202e\u009b" + `", "n": 9007199254740993}`)
	h := newFakeHub(t)
	h.on(api.GetManifest, api.ReleaseDetail{Objects: []json.RawMessage{object}, Note: "More is masked."})
	for _, line := range []string{"release manifest eu web", "release manifest eu web -o json"} {
		got := runLine(t, line)
		assert.Contains(t, got.stdout, "9007199254740993")
		assert.Contains(t, got.stdout+got.stderr, "More is masked.")
		assert.NotRegexp(t, "[\x1b\u202e\u009b]", got.stdout)
	}
}

func TestARepairThatLeavesWorkFails(t *testing.T) {
	some := []wire.ObjectStatus{{Kind: "ConfigMap", Name: "web", Message: "it is missing"}}
	for summary, tt := range map[string]struct {
		repair wire.ReleaseRepair
		code   int
	}{
		"Nothing has drifted in 1 release on eu.":     {wire.ReleaseRepair{}, 0},
		"Put back 1 object on eu; 1 exempt.":          {wire.ReleaseRepair{Repaired: some, Exempt: some}, 0},
		"Put back 0 objects on eu; 1 failed.":         {wire.ReleaseRepair{Failed: some}, 1},
		"Put back 0 objects on eu; 1 release skipped": {wire.ReleaseRepair{Skipped: "it is Paused"}, 1},
	} {
		newFakeHub(t).on(api.RepairCluster, api.Repaired{Cluster: "eu", Releases: []wire.ReleaseRepair{tt.repair}})
		got := runLine(t, "repair eu")
		assert.Contains(t, got.stdout, summary)
		assert.Equal(t, tt.code, got.code, summary)
	}
}

func TestASearchForAnImageNamesWhatItCannotRuleOut(t *testing.T) {
	running := func(name string, images ...string) api.ClusterStatus {
		c := clusterWith(name, api.ClusterOnline, wire.StateReady)
		c.Releases[0].Software = &wire.Software{Images: images}
		return c
	}
	failed := running("failed", "web:0")
	failed.Releases[0].State = wire.StateFailed
	status := statusOf(failed, running("has", "db:1", "web:1"), running("lacks", "web:2"), running("masked", "***"), clusterWith("old", api.ClusterOnline, wire.StateReady))
	newFakeHub(t).on(api.GetStatus, status)
	assert.Equal(t, "CLUSTER  BUNDLE  IMAGES\nhas      web     web:1\n"+
		"? Not all images are known on failed, masked, old: some are masked, a release has failed or is being applied, or the agent is too old to report them.\n",
		runLine(t, "status --image web:1").stdout)
	assert.Contains(t, runLine(t, "status --versions").stdout, "(not reported)  1 cluster: old")
	assert.Equal(t, 2, runLine(t, "status --image web:").code)
}

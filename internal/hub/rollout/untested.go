package rollout

import (
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Trial is what a version would put to the test on one cluster.
type Trial struct {
	cluster target.Cluster
	// kept are the bundles that anchors keep from the cluster, tried its other ones, and altered those that change.
	kept, tried, altered []string
}

// Trial returns that of the change, which is to a new version.
func (c *Change) Trial(cluster target.Cluster) Trial {
	t := Trial{cluster: cluster, kept: c.intent.Want.Anchored}
	for _, w := range c.intent.Want.Bundles {
		if !slices.Contains(t.kept, w.Bundle) {
			t.tried = append(t.tried, w.Bundle)
		}
	}
	for _, w := range c.Altered() {
		t.altered = append(t.altered, w.Bundle)
	}
	return t
}

// Untested names the bundles that change in a wave, though anchors keep them from all of an earlier one. That wave's gate says nothing of them.
func (v Version) Untested(trials []Trial) []string {
	byWave := make([][]Trial, len(v.Waves)+1)
	for _, t := range trials {
		wave := v.WaveOf(t.cluster)
		byWave[wave] = append(byWave[wave], t)
	}
	var skipped, untested []string
	for _, wave := range byWave {
		for _, t := range wave {
			for _, bundle := range t.altered {
				if slices.Contains(skipped, bundle) && !slices.Contains(untested, bundle) {
					untested = append(untested, bundle)
				}
			}
		}
		skipped = append(skipped, Untried(wave)...)
	}
	slices.Sort(untested)
	return untested
}

// Untried names the bundles that anchors keep from some clusters, and that none of the others runs.
func Untried(trials []Trial) []string {
	kept := map[string]bool{}
	for _, t := range trials {
		for _, bundle := range t.kept {
			kept[bundle] = true
		}
	}
	for _, t := range trials {
		for _, bundle := range t.tried {
			delete(kept, bundle)
		}
	}
	return slices.Sorted(maps.Keys(kept))
}

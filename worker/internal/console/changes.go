package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

const (
	// listedChanges bounds the changes of one wave, and diffBytes the diffs of all.
	listedChanges = 40
	diffBytes     = 64 << 10
	// openDiffs is how many diffs of the next wave are unfolded.
	openDiffs = 2
)

// waveChanges is what a wave would get, by release and not by cluster: clusters that differ in one release are alike in the rest.
type waveChanges struct {
	api.WaveChanges
	Changes []change
	More    int
}

type change struct {
	api.PlanRelease
	Software []string
	Clusters []string
	// Open means that its diff is unfolded, and Cut that there was no room for it.
	Open, Cut bool
}

func arrangeChanges(waves []api.WaveChanges) []waveChanges {
	out, room, open := make([]waveChanges, len(waves)), diffBytes, openDiffs
	for i, wave := range waves {
		changes := alike(wave.Groups)
		slices.SortStableFunc(changes, func(a, b change) int { return cmp.Or(a.rank()-b.rank(), len(b.Clusters)-len(a.Clusters)) })
		out[i] = waveChanges{WaveChanges: wave, Changes: changes[:min(len(changes), listedChanges)], More: max(len(changes)-listedChanges, 0)}
		for j := range out[i].Changes {
			c := &out[i].Changes[j]
			if c.Diff == "" {
				continue
			}
			if room -= min(len(c.Diff), listingBytes/8); room < 0 {
				c.Diff, c.Cut = "", true
			}
			c.Open, open = open > 0 && i == 0, open-1
		}
	}
	return out
}

// rank puts first what an approver must not miss. Among equals, the change on most clusters comes first.
func (c change) rank() int {
	switch {
	case c.Action == "remove" || c.NeedsApproval != "":
		return 0
	case c.Error != "":
		return 1
	default:
		return 2
	}
}

func alike(groups []api.PlanGroup) []change {
	type key struct {
		api.PlanRelease
		software string
	}
	var changes []change
	index := map[key]int{}
	for _, group := range groups {
		for _, r := range group.Releases {
			software := r.SoftwareChanges()
			k := key{r, fmt.Sprint(software)}
			k.From, k.To = nil, nil
			i, known := index[k]
			if !known {
				i, index[k], changes = len(changes), len(changes), append(changes, change{PlanRelease: r, Software: software})
			}
			changes[i].Clusters = append(changes[i].Clusters, group.Clusters...)
		}
	}
	return changes
}

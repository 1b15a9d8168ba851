package verdict

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// renamer gives one name to the objects that a chart names at random, as with randAlphaNum or generateName.
// It maps each cluster's keys, less AsRun, to the shared names.
type renamer struct{ slipway, helm3, helm4 map[Key]string }

func newRenamer() renamer { return renamer{map[Key]string{}, map[Key]string{}, map[Key]string{}} }

// label returns the round with the shared names. A name is random if each tool
// wrote one that the others did not, and the three differ only in their last parts.
func (r renamer) label(round Round) Round {
	slipway := writtenAlone(round.Slipway, r.slipway, round.Helm3, round.Helm4)
	helm4 := writtenAlone(round.Helm4, r.helm4, round.Helm3, round.Slipway)
	for n, key := range writtenAlone(round.Helm3, r.helm3, round.Helm4, round.Slipway) {
		sibling := func(other Key) bool { return pattern(other) == pattern(key) }
		i, j := slices.IndexFunc(slipway, sibling), slices.IndexFunc(helm4, sibling)
		if i < 0 || j < 0 && !round.Helm3.generated(key) {
			continue
		}
		name := labelled(key, fmt.Sprintf("%s, name %d", round.Step, n+1))
		r.helm3[key], r.slipway[slipway[i]] = name, name
		slipway = slices.Delete(slipway, i, i+1)
		if j >= 0 {
			r.helm4[helm4[j]] = name
			helm4 = slices.Delete(helm4, j, j+1)
		}
	}
	// In a rollback Slipway alone renders, and draws the names that are known to be random.
	for n, key := range slipway {
		if slices.ContainsFunc(slices.Collect(maps.Keys(r.helm3)), func(known Key) bool { return pattern(known) == pattern(key) }) {
			r.slipway[key] = labelled(key, fmt.Sprintf("%s, Slipway's name %d", round.Step, n+1))
		}
	}
	round.Slipway = round.Slipway.renamed(using(r.slipway))
	round.Helm3 = round.Helm3.renamed(using(r.helm3))
	round.Helm4 = round.Helm4.renamed(using(r.helm4))
	return round
}

// generated reports whether a hook has its name from a generateName. Helm 4 refuses those, so it is no control.
func (s State) generated(hook Key) bool {
	hook.AsRun = true
	return s.Objects[hook]["metadata.generateName"] != ""
}

// writtenAlone returns the objects that only this tool created, and that have no shared name yet.
func writtenAlone(state State, shared map[Key]string, others ...State) []Key {
	var keys []Key
	for _, write := range state.Writes {
		elsewhere := slices.ContainsFunc(others, func(other State) bool { return other.wrote(write.Object) })
		if write.Created && !elsewhere && shared[write.Object] == "" {
			keys = append(keys, write.Object)
		}
	}
	return keys
}

// pattern returns a key with question marks for the last part of its name.
func pattern(key Key) Key {
	start := strings.LastIndexAny(key.Name, "-.") + 1
	key.Name = key.Name[:start] + strings.Repeat("?", len(key.Name)-start)
	return key
}

func labelled(key Key, label string) string {
	return strings.TrimRight(pattern(key).Name, "?") + randomPrefix + label + ">"
}

func using(shared map[Key]string) func(Key) Key {
	return func(key Key) Key {
		live := key
		live.AsRun = false
		if name := shared[live]; name != "" {
			key.Name = name
		}
		return key
	}
}

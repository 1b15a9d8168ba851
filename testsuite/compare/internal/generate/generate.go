// Package generate draws an input for the comparison from a seed: two versions
// of a chart, and edits that other field managers make in between.
package generate

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
)

// Name returns the name of a seed's input, which is also its namespace. No name is a part of another.
func Name(seed uint64) string { return fmt.Sprintf("seed-%d-x", seed) }

// Files returns the contents of an input's folder, by path. One seed always gives the same.
func Files(seed uint64) map[string]string {
	files := map[string]string{}
	for i, version := range []string{"v1", "v2"} {
		files[version+"/Chart.yaml"] = fmt.Sprintf("{apiVersion: v2, name: drawn, version: %d.0.0}\n", i+1)
		files[version+"/crds/gadgets.yaml"] = documents(gadgetDefinition(Name(seed)))
		files[version+"/templates/objects.yaml"] = documents(variant{seed, version}.objects()...)
	}

	before := map[string][][]string{}
	for step, running := range map[string]string{"upgrade": "v1", "revert": "v2"} {
		for i := range 2 {
			editor := variant{seed, fmt.Sprintf("%s-%d", step, i)}
			before[step] = append(before[step], editor.edit(variant{seed, running}, files))
		}
	}
	files["compare.yaml"] = documents(object{"before": before})
	return files
}

// edit returns a kubectl command that writes this variant over some running objects, and adds the file that it reads.
func (v variant) edit(running variant, files map[string]string) []string {
	var targets []object
	for _, kind := range kinds {
		if running.has(kind) && (kind.always || v.own(kind.name).IntN(2) == 0) {
			targets = append(targets, kind.draw(v))
		}
	}
	file := "edits/" + v.name + ".yaml"
	files[file] = documents(targets...)

	random := v.own("command")
	manager := []string{"kustomize-controller", "argocd-controller", "kubectl"}[random.IntN(3)]
	switch random.IntN(4) {
	case 0:
		return []string{"apply", "--filename", file}
	case 1:
		target := targets[random.IntN(len(targets))]
		files[file] = documents(target)
		style := "strategic"
		if target["kind"] == "Gadget" || random.IntN(3) == 0 {
			style = "merge"
		}
		return []string{"patch", "--filename", file, "--patch-file", file, "--type", style}
	default:
		return []string{"apply", "--filename", file, "--server-side", "--force-conflicts", "--field-manager", manager}
	}
}

// variant is one writer's idea of the objects. The variants of a seed agree on about half of their choices.
type variant struct {
	seed uint64
	name string
}

// own returns a source that no other variant shares.
func (v variant) own(topic string) *rand.Rand {
	hash := fnv.New64a()
	fmt.Fprint(hash, v.name, "/", topic)
	return rand.New(rand.NewPCG(v.seed, hash.Sum64()))
}

// choose returns a number below n.
func (v variant) choose(topic string, n int) int {
	if random := v.own(topic); random.IntN(3) == 0 {
		return random.IntN(n)
	}
	return variant{seed: v.seed}.own(topic).IntN(n)
}

// maybe sets a member to one of the values, or leaves it out.
func (v variant) maybe(o object, topic, member string, values ...any) {
	if i := v.choose(topic+"."+member, len(values)+1); i < len(values) {
		o[member] = values[i]
	}
}

// texts returns a map with some of the keys.
func (v variant) texts(topic string, keys ...string) object {
	o := object{}
	for _, key := range keys {
		v.maybe(o, topic, key, "red", "blue")
	}
	return o
}

// some returns a list with some of the items.
func (v variant) some(topic string, items ...any) []any {
	chosen := []any{}
	for i, item := range items {
		if v.choose(fmt.Sprint(topic, i), 3) > 0 {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

func documents(objects ...object) string {
	var out []string
	for _, o := range objects {
		text, _ := json.MarshalIndent(o, "", "  ") // It holds only maps, lists, texts and numbers.
		out = append(out, string(text)+"\n")
	}
	// The first marker keeps readers from taking the file for a stream of JSON.
	return "---\n" + strings.Join(out, "---\n")
}

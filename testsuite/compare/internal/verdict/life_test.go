package verdict

import (
	"fmt"
	"maps"
	"strings"
)

var (
	settings = Key{Kind: "ConfigMap", Namespace: "shop", Name: "settings"}
	web      = Key{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	crate    = Key{Group: "example.com", Kind: "Crate", Namespace: "shop", Name: "first"}
	crates   = Key{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition", Name: "crates.example.com"}
	uploads  = Key{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "uploads"}
)

// with changes a round that a test builds.
type with func(*Round)

func (r *Round) states() []*State { return []*State{&r.Slipway, &r.Helm3, &r.Helm4} }

func round(step Step, changes ...with) Round {
	r := Round{Step: step}
	for _, state := range r.states() {
		state.Objects, state.Manifest = map[Key]Fields{}, map[Key]Fields{}
	}
	for _, change := range changes {
		change(&r)
	}
	return r
}

// each returns what Slipway, Helm 3 and Helm 4 have. The last value given stands for the rest.
func each(values []string, i int) string { return values[min(i, len(values)-1)] }

// live gives an object a text field in each cluster, where the value is not empty.
func live(key Key, field string, values ...string) with {
	return func(r *Round) {
		for i, state := range r.states() {
			fields := Fields{"kind": key.Kind}
			maps.Copy(fields, state.Objects[key])
			if value := each(values, i); value != "" {
				fields[field] = encode(value)
			}
			state.Objects[key] = fields
		}
	}
}

func slipwayAloneHas(key Key) with {
	return func(r *Round) { r.Slipway.Objects[key] = Fields{"kind": key.Kind} }
}

func rendered(key Key, fields Fields) with {
	return func(r *Round) { r.Helm3.Manifest[key] = fields }
}

// writes has each tool write ConfigMaps of these names in order. All but "settings" are hooks.
func writes(names ...string) with {
	return func(r *Round) {
		for i, state := range r.states() {
			for name := range strings.FieldsSeq(each(names, i)) {
				key := Key{Kind: "ConfigMap", Namespace: "shop", Name: name}
				state.Writes = append(state.Writes, Write{Object: key, Hook: key != settings, Created: true})
			}
		}
	}
}

func helmsFail(output string) with {
	return func(r *Round) { r.Helm3.Failed, r.Helm3.Output, r.Helm4.Failed = true, output, true }
}

// faults names the unexplained differences of a life.
func faults(life Life) []string {
	var names []string
	for _, d := range Judge(life).Unexplained() {
		names = append(names, fmt.Sprintf("%s %s", d.Step, d.Field))
	}
	return names
}

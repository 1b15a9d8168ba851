package applyfile

import (
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// A policy's unknown key is an error in Fleet's kinds too: it may be a limit that would go unenforced.

func readPolicy(e *entry) api.Object {
	var o withSpec[policy.Spec]
	e.decodeStrictly(&o)
	for _, field := range e.emptyKeys("spec") {
		e.fail(inSpec(field), "it has no value, which would lift the limit", "write [] to allow nothing, or leave the key out to allow all")
	}
	p := &policy.Policy{Name: e.name, Spec: &o.Spec}
	e.validate(inSpec, p.Validate())
	return api.Object{Policy: p}
}

func readFleetPolicy(e *entry) api.Object {
	var o struct {
		header
		policy.FleetPolicy
	}
	e.decodeStrictly(&o)
	p := &policy.Policy{Name: e.name, Fleet: &o.FleetPolicy}
	e.validate(atTop, p.Validate())
	return api.Object{Policy: p}
}

func readRestriction(e *entry) api.Object {
	var o struct {
		header
		policy.FleetRestriction
	}
	e.decodeStrictly(&o)
	p := &policy.Policy{Name: e.name, Restriction: &o.FleetRestriction}
	e.validate(atTop, p.Validate())
	return api.Object{Policy: p}
}

func atTop(field string) string { return field }

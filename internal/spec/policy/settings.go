package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Settle returns a source's settings with the policies' defaults filled in, and refuses those that are not allowed.
// Bundles can ask for more than the settings show, so what they ask for is judged too, by CheckAssignment.
func (r Rules) Settle(spec source.Spec) (source.Spec, error) {
	spec = r.fleet.withDefaults(spec)
	faults := []error{r.fleet.checkSettings(spec)}
	for _, rule := range r.all {
		faults = append(faults, rule.checkSettings(spec)...)
	}
	return spec, errors.Join(faults...)
}

func (r rule) checkSettings(spec source.Spec) (faults []error) {
	if spec.From == nil {
		faults = append(faults, r.checkOrigin("repo", OriginOf(spec)))
	}
	if spec.Upload != "" && r.Signatures != nil {
		faults = append(faults, r.forbids("repo", "an uploaded folder, since it requires signatures"))
	}
	for i, image := range spec.Images {
		if !r.bound().AllowsImage(image.Repository) {
			faults = append(faults, r.forbids(fmt.Sprintf("images[%d]", i), "images from %s", image.Repository))
		}
	}
	if spec.TargetNamespace != "" {
		faults = append(faults, r.checkNamespace("targetNamespace", spec.TargetNamespace))
	}
	if spec.ServiceAccount != "" {
		faults = append(faults, r.checkAccount(spec.ServiceAccount))
	}
	named := spec.Credentials()
	for _, field := range slices.Sorted(maps.Keys(named)) {
		if !assignment.Listed(r.Credentials, named[field]) {
			faults = append(faults, r.forbids(field, "the credential %s", named[field]))
		}
	}
	return append(faults, r.checkCalls(spec.Rollout)...)
}

// checkCalls leaves the URLs that depend on a cluster to the moment of the check.
func (r rule) checkCalls(rollout source.Rollout) (faults []error) {
	for i, receiver := range rollout.Notify {
		if receiver.Webhook != nil {
			faults = append(faults, r.checkURL(fmt.Sprintf("rollout.notify[%d].webhook.url", i), receiver.Webhook.URL))
		}
	}
	for i, wave := range rollout.Waves {
		for j, c := range wave.Checks {
			if url, fixed := c.FixedURL(); fixed {
				faults = append(faults, r.checkURL(fmt.Sprintf("rollout.waves[%d].checks[%d]", i, j), url))
			}
		}
	}
	return faults
}

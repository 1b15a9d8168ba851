package source

import (
	"reflect"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/duration"
)

// Upstream is the source from which another takes the versions that have succeeded there.
type Upstream struct {
	// Source names the source to promote from.
	Source string `json:"source"`
	// Auto promotes the newest version that has succeeded there, with no command.
	Auto bool `json:"auto,omitempty"`
	// Soak is how long a version must have run there before Auto promotes it.
	Soak duration.Duration `json:"soak,omitempty"`
}

// validateUpstream also refuses what says how to fetch: a promoted version is as its upstream fetched it.
func (s Spec) validateUpstream(f *faults) {
	if len(validation.IsDNS1123Subdomain(s.From.Source)) > 0 {
		f.add("from.source", "give the name of the source to promote from")
	}
	if s.From.Soak != 0 && !s.From.Auto {
		f.add("from.soak", "only automatic promotion waits for it: set auto: true, or remove it")
	}
	fetching := []struct {
		field string
		value any
	}{
		{"follow", s.Follow}, {"paths", s.Paths}, {"bundles", s.Bundles}, {"images", s.Images}, {"pollingInterval", s.PollingInterval},
		{"clientSecretName", s.ClientSecretName}, {"helmSecretName", s.HelmSecretName}, {"webhookSecret", s.WebhookSecret},
	}
	for _, setting := range fetching {
		if !reflect.ValueOf(setting.value).IsZero() {
			f.add(setting.field, "a source with from fetches nothing: set this on %s", s.From.Source)
		}
	}
}

package incident

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/notify"
)

// Subscriptions are a workspace's, by the digest of the receiver's address and credential.
type Subscriptions map[digest.Digest]*Subscription

// Subscription is all that a workspace's sources ask one receiver to be told of incidents.
type Subscription struct {
	// Receiver has the events of every source.
	Receiver notify.Receiver
	// Sources are those that name it.
	Sources []string
	delays  map[topic]time.Duration
}

type topic struct {
	kind   notify.Kind
	source string
}

// Add adds what a source's receivers ask for. Where two ask for the same, the shorter delay counts.
func (all Subscriptions) Add(source string, receivers []notify.Receiver) {
	for _, r := range receivers {
		for _, kind := range r.Events {
			if kind.Incident() {
				all.of(r).add(topic{kind, source}, r.Delay())
			}
		}
	}
}

func (all Subscriptions) of(r notify.Receiver) *Subscription {
	r.Events, r.After = nil, nil
	address, _ := json.Marshal(r) // It came from JSON.
	id := digest.Of(address)
	if all[id] == nil {
		all[id] = &Subscription{Receiver: r, delays: map[topic]time.Duration{}}
	}
	return all[id]
}

func (s *Subscription) add(t topic, delay time.Duration) {
	if known, ok := s.delays[t]; !ok || delay < known {
		s.delays[t] = delay
	}
	if !slices.Contains(s.Receiver.Events, t.kind) {
		s.Receiver.Events = append(s.Receiver.Events, t.kind)
	}
	if !slices.Contains(s.Sources, t.source) {
		s.Sources = append(s.Sources, t.source)
	}
}

// delay returns the shortest that any of some sources asks for, if one asks for the kind at all.
func (s *Subscription) delay(kind notify.Kind, sources ...string) (shortest time.Duration, asked bool) {
	for _, source := range sources {
		if delay, ok := s.delays[topic{kind, source}]; ok && (!asked || delay < shortest) {
			shortest, asked = delay, true
		}
	}
	return shortest, asked
}

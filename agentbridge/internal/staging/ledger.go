package staging

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// ledgerName is the ConfigMap that holds the Ledger.
	ledgerName = "slipway-agent-ledger"
	ledgerKey  = "ledger.json"
)

// Ledger is what an agent must know after a restart, with or without its hub.
type Ledger struct {
	Sources map[string]Entry `json:"sources,omitempty"`
	// Releases has, by source, what this agent was assigned and may still run. It
	// tells them from those of another agent's source of the same name.
	Releases map[string][]assignment.Release `json:"releases,omitempty"`
	// Runs has, by release, the Jobs and Pods that are not known to have succeeded, and other objects that have failed.
	Runs map[string][]Run `json:"runs,omitempty"`
	// Halts has, by release, the Helm runs that a failed Job ended.
	Halts map[string]Halt `json:"halts,omitempty"`
	// Paused and PausedSources are the hub's last word on pauses.
	Paused        bool     `json:"paused,omitempty"`
	PausedSources []string `json:"pausedSources,omitempty"`
}

// Entry is a source's highest generation, and the set that came with it. It is never deleted.
type Entry struct {
	Generation int64         `json:"generation"`
	Set        digest.Digest `json:"set"`
	// Request names the activity that delivered it. Temporal's retries keep that name.
	Request string `json:"request,omitempty"`
	// The rest is as in wire.Delivery.
	Limits   *wire.DeletionLimits `json:"limits,omitempty"`
	Approved []string             `json:"approved,omitempty"`
	Undone   []string             `json:"undone,omitempty"`
	Unproven []string             `json:"unproven,omitempty"`
}

// Run is what is known of a Job, a Pod or a failed object, which may be deleted before its release is.
type Run struct {
	Object kube.Ref  `json:"object"`
	UID    types.UID `json:"uid,omitempty"`
	// Version is a resource version at which the object existed.
	Version string     `json:"version,omitempty"`
	End     health.End `json:"end"`
	// Gone means that the object was deleted, and that End is all that could be found out.
	Gone bool `json:"gone,omitempty"`
}

// Halt is a Helm run that a failed Job or Pod ended. Running Helm again would run that again.
type Halt struct {
	// Generation, Request and Hash are those that Helm ran with.
	Generation int64         `json:"generation"`
	Request    string        `json:"request,omitempty"`
	Hash       digest.Digest `json:"hash"`
	Object     kube.Ref      `json:"object"`
}

// Equal reports whether two entries say the same, whichever requests brought them.
func (e Entry) Equal(other Entry) bool {
	return e.Generation == other.Generation && e.Set == other.Set && reflect.DeepEqual(e.Limits, other.Limits) &&
		slices.Equal(e.Approved, other.Approved) && slices.Equal(e.Undone, other.Undone) && slices.Equal(e.Unproven, other.Unproven)
}

// With returns a copy of the ledger that has a new entry for a source.
func (l Ledger) With(source string, entry Entry, releases []assignment.Release) Ledger {
	l.Sources, l.Releases = with(l.Sources, source, entry), with(l.Releases, source, releases)
	l.Runs, l.Halts = ofReleases(l.Runs, l.Releases), ofReleases(l.Halts, l.Releases)
	return l
}

// ofReleases returns the notes of the releases that may still run.
func ofReleases[V any](notes map[string]V, bySource map[string][]assignment.Release) map[string]V {
	kept := map[string]V{}
	for _, releases := range bySource {
		for _, release := range releases {
			if note, ok := notes[release.String()]; ok {
				kept[release.String()] = note
			}
		}
	}
	return kept
}

// WithHalt returns a copy of the ledger that has a release's halt, or none for the zero one.
func (l Ledger) WithHalt(release assignment.Release, halt Halt) Ledger {
	l.Halts = with(l.Halts, release.String(), halt)
	if halt == (Halt{}) {
		delete(l.Halts, release.String())
	}
	return l
}

// WithRuns returns a copy of the ledger that has these runs for a release, and no others.
func (l Ledger) WithRuns(release assignment.Release, runs []Run) Ledger {
	l.Runs = with(l.Runs, release.String(), runs)
	if len(runs) == 0 {
		delete(l.Runs, release.String())
	}
	return l
}

func with[V any](old map[string]V, key string, value V) map[string]V {
	fresh := make(map[string]V, len(old)+1)
	maps.Copy(fresh, old)
	fresh[key] = value
	return fresh
}

// ReadLedger returns the ledger, which is empty in a new cluster.
func (s *Store) ReadLedger(ctx context.Context) (Ledger, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var ledger Ledger
	stored, err := s.core.ConfigMaps(s.namespace).Get(ctx, ledgerName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ledger, nil
	} else if err != nil {
		return ledger, fmt.Errorf("read the ledger: %w", err)
	}
	if err := json.Unmarshal([]byte(stored.Data[ledgerKey]), &ledger); err != nil {
		return Ledger{}, fmt.Errorf("ConfigMap %s/%s is damaged (delete it, and the hub delivers everything again): %w", s.namespace, ledgerName, err)
	}
	return ledger, nil
}

// WriteLedger replaces the ledger, in one request.
func (s *Store) WriteLedger(ctx context.Context, ledger Ledger) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := json.Marshal(ledger)
	if err != nil {
		return fmt.Errorf("encode the ledger: %w", err)
	}
	configMap := applycore.ConfigMap(ledgerName, s.namespace).WithData(map[string]string{ledgerKey: string(data)})
	if _, err := s.core.ConfigMaps(s.namespace).Apply(ctx, configMap, metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true}); err != nil {
		return fmt.Errorf("write the ledger: %w", err)
	}
	return nil
}

// Package assignment defines what a cluster must run. The hub writes these
// types and agents of any age read them, so their encoding is a stored format.
package assignment

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// ErrNotUnderstood means that a newer hub wrote something that this program
// cannot fully read. Acting on the rest could deploy the wrong thing.
var ErrNotUnderstood = errors.New("written by a newer version of Slipway")

// ErrCorrupt means that bytes do not match the digest they were named by.
var ErrCorrupt = errors.New("does not match its digest")

// Release names a Helm release on a cluster.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r Release) String() string { return r.Namespace + "/" + r.Name }

// Assignment is what one cluster must run for one bundle.
type Assignment struct {
	Bundle string `json:"bundle"`
	// Dir is the bundle's folder in its repository.
	Dir string `json:"dir,omitempty"`
	// Labels are the bundle's, for other bundles' dependsOn selectors.
	Labels  map[string]string `json:"labels,omitempty"`
	Release Release           `json:"release"`
	// Digest covers Release and Spec, and so the content, values and options.
	Digest digest.Digest `json:"digest"`
	// Spec stays encoded, so that an agent can refuse one assignment and still
	// run the others. Open decodes it.
	Spec json.RawMessage `json:"spec"`
}

// New encodes spec and takes its digest.
func New(bundle string, release Release, spec Spec) (Assignment, error) {
	raw, err := json.Marshal(spec)
	if err != nil {
		return Assignment{}, fmt.Errorf("encode the assignment of %s: %w", bundle, err)
	}
	return Assignment{Bundle: bundle, Release: release, Digest: digestOf(release, raw), Spec: raw}, nil
}

// Open verifies and decodes the spec. It fails with ErrCorrupt or ErrNotUnderstood.
func (a Assignment) Open() (Spec, error) {
	if digestOf(a.Release, a.Spec) != a.Digest {
		return Spec{}, fmt.Errorf("the assignment of %s %w", a.Bundle, ErrCorrupt)
	}
	var spec Spec
	if err := decodeStrict(a.Spec, &spec); err != nil {
		return Spec{}, fmt.Errorf("the assignment of %s was %w", a.Bundle, err)
	}
	return spec, nil
}

func digestOf(release Release, spec []byte) digest.Digest {
	return digest.Of([]byte("slipway/assignment/1\n"+release.String()+"\n"), spec)
}

// decodeStrict refuses unknown fields. New behaviour therefore always comes as
// a new field that is left out when unused: only the agents that would get it
// wrong refuse it, and no other digest changes.
func decodeStrict(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%w (%w)", ErrNotUnderstood, err)
	}
	return nil
}

// encode and decode move a value in and out of the bytes that its digest names.
func encode(what string, value any) ([]byte, digest.Digest, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, "", fmt.Errorf("encode %s: %w", what, err)
	}
	return data, digest.Of(data), nil
}

func decode(what string, data []byte, want digest.Digest, into any) error {
	if digest.Of(data) != want {
		return fmt.Errorf("%s %s %w", what, want.Short(), ErrCorrupt)
	}
	if err := decodeStrict(data, into); err != nil {
		return fmt.Errorf("%s %s was %w", what, want.Short(), err)
	}
	return nil
}

// Package verdict decides how what Slipway did differs from what Helm did, and
// which of the differences are intended. It is pure: its input is what was seen
// in three clusters after each step.
//
// Helm 3 is the referee. Helm 4 is compared too, and is the control that shows
// which values are random.
package verdict

import (
	"path"
	"slices"
	"strings"
	"time"
)

// Step is one thing that is done to a release.
type Step string

// The steps of a release's life.
const (
	Install Step = "install"
	// Edit is a change by hand or by another tool, between two of the other steps.
	Edit          Step = "edit"
	Upgrade       Step = "upgrade"
	FailedUpgrade Step = "failed upgrade"
	// Rollback takes back the failed upgrade.
	Rollback Step = "rollback"
	// Revert deploys the first version again.
	Revert    Step = "revert"
	Uninstall Step = "uninstall"
)

// Key names an object.
type Key struct {
	Group, Kind, Namespace, Name string
	// AsRun marks a hook as it was created in this step, for it may be gone since.
	AsRun bool
}

// Release is the key of Helm's record of the release, and of all that concerns no one object.
var Release = Key{Kind: "release"}

func (k Key) String() string {
	text := strings.TrimSpace(k.Kind + " " + path.Join(k.Namespace, k.Name))
	if k.AsRun {
		return "hook " + text
	}
	return text
}

func (k Key) isCRD() bool { return k.Kind == "CustomResourceDefinition" }

// Write is a request that created or changed an object.
type Write struct {
	Object        Key
	Hook, Created bool
}

// State is what one tool left in its cluster after a step.
type State struct {
	Failed bool
	// Output is what the tool printed.
	Output  string
	Objects map[Key]Fields
	// Manifest holds the objects of the release's newest revision, as they were rendered.
	Manifest map[Key]Fields
	// Writes are the tool's in this step, in order.
	Writes []Write
}

// Round is one step, as each tool took it.
type Round struct {
	Step                  Step
	Slipway, Helm3, Helm4 State
}

// Life is all that was seen of one release.
type Life struct {
	Started time.Time
	Rounds  []Round
	// Ignored holds the fields that the bundle's comparePatches name, by "Kind/name".
	Ignored map[string][]string
}

// renamed returns the state with other keys for its objects.
func (s State) renamed(rename func(Key) Key) State {
	rekey := func(objects map[Key]Fields) map[Key]Fields {
		out := make(map[Key]Fields, len(objects))
		for key, fields := range objects {
			out[rename(key)] = fields
		}
		return out
	}
	s.Objects, s.Manifest = rekey(s.Objects), rekey(s.Manifest)
	s.Writes = slices.Clone(s.Writes)
	for i := range s.Writes {
		s.Writes[i].Object = rename(s.Writes[i].Object)
	}
	return s
}

// Terminating reports whether an object is on its way out.
func (s State) Terminating() bool {
	for _, fields := range s.Objects {
		if fields[fieldTerminating] != "" {
			return true
		}
	}
	return false
}

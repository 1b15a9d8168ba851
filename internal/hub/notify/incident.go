package notify

import (
	"fmt"
	"time"
)

const defaultAfter = 5 * time.Minute

// The events of incidents. A receiver asks for the first three, and then gets their ends too.
const (
	Offline       Kind = "offline"
	Drifted       Kind = "drifted"
	ReleaseFailed Kind = "releaseFailed"

	Online           Kind = "online"
	DriftEnded       Kind = "driftEnded"
	ReleaseRecovered Kind = "releaseRecovered"
)

// incidentKinds says how each is asked for, what ends it, and how it is put to webhooks and to people.
var incidentKinds = map[Kind]struct {
	askedAs, end           Kind
	webhookType, one, many string
}{
	Offline:          {Offline, Online, "cluster.offline", "cluster is offline", "clusters are offline"},
	Online:           {Offline, "", "cluster.online", "cluster is back online", "clusters are back online"},
	Drifted:          {Drifted, DriftEnded, "release.drifted", "release has drifted", "releases have drifted"},
	DriftEnded:       {Drifted, "", "release.driftEnded", "release is no longer drifted", "releases are no longer drifted"},
	ReleaseFailed:    {ReleaseFailed, ReleaseRecovered, "release.failed", "release has failed", "releases have failed"},
	ReleaseRecovered: {ReleaseFailed, "", "release.recovered", "release is no longer failing", "releases are no longer failing"},
}

// Incident reports whether the kind begins an incident.
func (k Kind) Incident() bool { return k.End() != "" }

// End returns the kind that ends an incident of this kind.
func (k Kind) End() Kind { return incidentKinds[k].end }

// Delay returns how long an incident must last before the receiver is told.
func (r Receiver) Delay() time.Duration {
	if r.After == nil {
		return defaultAfter
	}
	return r.After.Std()
}

// IncidentEvent returns the one event that tells of many incidents of a kind, or of their ends.
func IncidentEvent(kind Kind, workspace string, now time.Time, all []Affected) Event {
	words := incidentKinds[kind].many
	if len(all) == 1 {
		words = incidentKinds[kind].one
	}
	e := Event{Kind: kind, Workspace: workspace, Time: now.UTC(), Summary: fmt.Sprint(len(all), " ", words)}
	return e.Naming(all)
}

package incident

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Facts is a workspace at one moment.
type Facts struct {
	Workspace string
	Now       time.Time
	Timing    wire.Timing
	// Listening is since when the hub has been able to record check-ins. Silence before that is no cluster's fault.
	Listening time.Time
	// Clusters are those that have an agent, by ID.
	Clusters map[string]Cluster
	// Releases are the incidents that clusters have reported.
	Releases []Incident
}

// Cluster is how a cluster stands.
type Cluster struct {
	Name     string
	LastSeen time.Time
	Online   bool
	// Expected means that it is offline, but has not had the time to reconnect.
	Expected bool
	// Runs names the sources that have something on it, if it is offline.
	Runs []string
	// RollingOut names the sources whose rollouts are at work on it.
	RollingOut []string
}

// open is an incident that a receiver has asked for. Due means that it may be told now.
type open struct {
	Incident
	due bool
}

func (f Facts) openFor(s *Subscription) map[Key]open {
	all := map[Key]open{}
	for id, c := range f.Clusters {
		delay, asked := s.delay(notify.Offline, c.Runs...)
		if c.Online || !asked {
			continue
		}
		key := Key{Kind: notify.Offline, ClusterID: id}
		lasted := min(f.Now.Sub(c.LastSeen), f.Now.Sub(f.Listening))
		all[key] = open{Incident{Key: key, Since: c.LastSeen}, lasted >= delay && !c.Expected}
	}
	for _, in := range f.Releases {
		delay, asked := s.delay(in.Kind, in.Source)
		c, joined := f.Clusters[in.ClusterID]
		if !asked || !joined {
			continue
		}
		// What an offline cluster last said may no longer hold.
		sure := c.Online && !in.Unsure
		ofRollout := in.OfRollout || slices.Contains(c.RollingOut, in.Source)
		all[in.Key] = open{in, f.Now.Sub(in.Since) >= delay && sure && !ofRollout}
	}
	return all
}

// ended reports whether an incident that is no longer open is over. If not,
// its cluster was removed or revoked, or the receiver has stopped asking.
func (f Facts) ended(s *Subscription, key Key) bool {
	c, joined := f.Clusters[key.ClusterID]
	if key.Kind == notify.Offline {
		return c.Online && slices.Contains(s.Receiver.Events, notify.Offline)
	}
	_, asked := s.delay(key.Kind, key.Source)
	return joined && asked
}

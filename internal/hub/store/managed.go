package store

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// ManagedObjects has an entry, in the object's own workspace, for each object that a source has applied to the hub.
const ManagedObjects Kind[Managed] = "managed"

// Managed says which source has applied an object.
type Managed struct {
	Kind string           `json:"kind"`
	Name string           `json:"name"`
	By   rollout.SourceID `json:"by"`
	// State is a digest of the object as that source left it. Another one means that a person has changed it.
	State digest.Digest `json:"state"`
	// Left is when the source was first fetched without it, and LeftIn that commit.
	Left   time.Time `json:"left,omitzero"`
	LeftIn string    `json:"leftIn,omitempty"`
}

// Key is its name among ManagedObjects.
func (m Managed) Key() string { return m.Kind + "/" + m.Name }

// Managing is how far a source has come in applying its objects to the hub.
type Managing struct {
	// Rollout is the last whose objects were applied or held. An older one's fetch may end later, and must not follow it.
	Rollout int   `json:"rollout,omitempty"`
	Held    *Held `json:"held,omitempty"`
}

// Held is a commit whose objects wait for an admin to agree to what they would lose.
type Held struct {
	// ID covers the commit and its losses, so that an agreement holds for nothing else.
	ID       string   `json:"id"`
	Commit   string   `json:"commit,omitempty"`
	Losses   []string `json:"losses"`
	AgreedBy string   `json:"agreedBy,omitempty"`
}

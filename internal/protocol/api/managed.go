package api

import "time"

// ManagedObject is an object that a source has applied to the hub.
type ManagedObject struct {
	Workspace string `json:"workspace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// By is that source, such as fleet-local/root.
	By string `json:"by"`
	// Left is set if the source no longer holds it, and LeftIn is the first commit without it. It stays in force.
	Left   time.Time `json:"left,omitzero"`
	LeftIn string    `json:"leftIn,omitempty"`
}

// Held is a commit of which nothing is applied to the hub until an admin agrees to its losses.
type Held struct {
	ID     string   `json:"id"`
	Commit string   `json:"commit,omitempty"`
	Losses []string `json:"losses"`
}

// Agree agrees to a source's Held, and fetches the source again.
type Agree struct {
	ID string `json:"id"`
}

// HubPlan is what a source would apply to the hub.
type HubPlan struct {
	Objects  []AppliedObject `json:"objects"`
	Settings []SettingChange `json:"settings,omitempty"`
	// Leaving are the objects that it would no longer hold.
	Leaving []ManagedObject `json:"leaving,omitempty"`
	// Losses are what an admin would have to agree to.
	Losses []string `json:"losses,omitempty"`
}

package api

import (
	"cmp"
	"net/http"
)

// StatusNeedsAgreement answers a request that would lose something, and is not Agreed. The error lists the losses.
const StatusNeedsAgreement = http.StatusPreconditionRequired

// SettingChange is one setting of a source that a request changes, or would. It holds no secret.
type SettingChange struct {
	Workspace string `json:"workspace"`
	Source    string `json:"source"`
	// Setting is a path, such as rollout.waves[production].approval.
	Setting string `json:"setting"`
	// From and To are empty where the setting is not given.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Loses means that it drops a gate, a receiver or an account, or points the source at other content.
	Loses bool `json:"loses,omitempty"`
}

// String reads like "rollout.onFailure: undo → (none)".
func (c SettingChange) String() string {
	if c.From == c.To {
		return c.Setting + ": " + c.From + " is changed"
	}
	return c.Setting + ": " + cmp.Or(c.From, "(none)") + " → " + cmp.Or(c.To, "(none)")
}

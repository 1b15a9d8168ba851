package api

import "time"

// AuditEntry says who asked for a change, and what came of it. It holds no secret and no value.
type AuditEntry struct {
	// ID sorts by time.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// By names a token, a person or a job, or in brackets what is none of these, such as "(webhook)".
	By string `json:"by"`
	// Address is where the request came from, as the hub saw it.
	Address string `json:"address,omitempty"`
	// Workspace is empty for a change that belongs to no one workspace.
	Workspace string `json:"workspace,omitempty"`
	// Action is in the CLI's words, such as "rollout approve", and Subject is what it acts on, such as "shop/7".
	Action  string      `json:"action"`
	Subject string      `json:"subject,omitempty"`
	Detail  string      `json:"detail,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	Result  AuditResult `json:"result"`
}

// AuditResult is how a request ended.
type AuditResult string

// The results.
const (
	// AuditStarted means that it is under way, or that its worker died: the change may have been made.
	AuditStarted AuditResult = "Started"
	AuditDone    AuditResult = "Done"
	AuditRefused AuditResult = "Refused"
	// AuditFailed means that the hub failed or the caller left: the change may have been made.
	AuditFailed AuditResult = "Failed"
)

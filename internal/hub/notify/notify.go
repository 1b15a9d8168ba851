// Package notify tells other systems of rollouts and incidents: a signed JSON
// webhook, Slack, and commit statuses on GitHub and GitLab.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Timeout bounds one attempt to send.
const Timeout = 30 * time.Second

const maxAnswer = 1 << 20

// Kind is what happened.
type Kind string

// The events of a rollout.
const (
	Started            Kind = "started"
	WaitingForApproval Kind = "waitingForApproval"
	Succeeded          Kind = "succeeded"
	Failed             Kind = "failed"
	Undone             Kind = "undone"
	Superseded         Kind = "superseded"
)

// kinds says how each is put to people, to GitHub and to GitLab, which lets nothing go from running back to pending.
var kinds = map[Kind]struct{ phrase, gitHub, gitLab string }{
	Started:            {"started", "pending", "running"},
	WaitingForApproval: {"is waiting for approval", "pending", "running"},
	Succeeded:          {"succeeded", "success", "success"},
	Failed:             {"failed", "failure", "failed"},
	Undone:             {"was undone", "failure", "failed"},
	Superseded:         {"was stopped", "error", "canceled"},
}

// Event is one thing that happened. It leaves the hub, so it must hold no values.
type Event struct {
	Kind      Kind   `json:"kind"`
	Workspace string `json:"workspace"`
	// Source and Rollout are empty in the event of an incident, which may concern many sources.
	Source  string `json:"source,omitempty"`
	Rollout int64  `json:"rollout,omitempty"`
	// Commit is a full hash. It and Repo are empty for a source that is not in Git.
	Commit  string `json:"commit,omitempty"`
	Repo    string `json:"repo,omitempty"`
	Summary string `json:"summary,omitempty"`
	Link    string `json:"link,omitempty"`
	// Changes are what a wave would get if it were approved: commits, releases, charts and images, a line each.
	Changes []string `json:"changes,omitempty"`
	// ApprovedBy names those who have approved the gate that a rollout waits at, or any gate of one that has succeeded.
	ApprovedBy []string `json:"approvedBy,omitempty"`
	// MissingApprovals is how many more a gate that names its approvers takes.
	MissingApprovals int `json:"missingApprovals,omitempty"`
	// Time tells an incident's event from an earlier one that reads the same.
	Time time.Time `json:"time,omitzero"`
	// Affected holds the first maxAffected of Count.
	Count    int        `json:"count,omitempty"`
	Affected []Affected `json:"affected,omitempty"`
}

// Receiver has exactly one of Webhook, Slack, GitHub and GitLab.
type Receiver struct {
	// Events are the kinds to send. Empty means all those of rollouts, and no incident.
	Events []Kind `json:"events,omitempty"`
	// After is how long an incident must last before it is sent. Nil means 5 minutes.
	After *duration.Duration `json:"after,omitempty"`

	Webhook *Webhook      `json:"webhook,omitempty"`
	Slack   *Slack        `json:"slack,omitempty"`
	GitHub  *CommitStatus `json:"github,omitempty"`
	GitLab  *CommitStatus `json:"gitlab,omitempty"`
}

// channel is one of a Receiver's choices.
type channel struct {
	field, credential string
	send              func(context.Context, Event, credential.Credential) error
}

func (r Receiver) channels() []channel {
	var all []channel
	if r.Webhook != nil {
		all = append(all, channel{"webhook", r.Webhook.Credential, r.Webhook.send})
	}
	if r.Slack != nil {
		all = append(all, channel{"slack", r.Slack.Credential, sendToSlack})
	}
	if r.GitHub != nil {
		all = append(all, channel{"github", r.GitHub.Credential, r.GitHub.sendToGitHub})
	}
	if r.GitLab != nil {
		all = append(all, channel{"gitlab", r.GitLab.Credential, r.GitLab.sendToGitLab})
	}
	return all
}

// Credential names the one that a valid receiver sends with.
func (r Receiver) Credential() string {
	if channels := r.channels(); len(channels) > 0 {
		return channels[0].credential
	}
	return ""
}

// String reads like "slack with the credential chat". It has no URL, which may hold a token.
func (r Receiver) String() string {
	if channels := r.channels(); len(channels) > 0 {
		return channels[0].field + " with the credential " + channels[0].credential
	}
	return "no receiver"
}

// Validate reports the first fault as a problem.Problem, whose Field is relative to the receiver.
func (r Receiver) Validate() error {
	for _, kind := range r.Events {
		switch _, ofRollout := kinds[kind]; {
		case !ofRollout && !kind.Incident():
			return invalid("events", fmt.Sprintf("%q is not a kind of event to ask for", kind),
				"use started, waitingForApproval, succeeded, failed, undone, superseded, offline, drifted or releaseFailed")
		case kind.Incident() && r.SetsStatus():
			return invalid("events", fmt.Sprintf("%s is about no commit, so it cannot be a commit status", kind), "send it to a webhook or to slack")
		}
	}
	if r.After != nil && !slices.ContainsFunc(r.Events, Kind.Incident) {
		return invalid("after", "applies to none of the receiver's events", "add offline, drifted or releaseFailed to events")
	}
	switch channels := r.channels(); {
	case len(channels) != 1:
		return invalid("", "a receiver needs exactly one of webhook, slack, github and gitlab", "")
	case channels[0].credential == "" || strings.Contains(channels[0].credential, "/"):
		return invalid(channels[0].field+".credential", "is not the name of a credential", "store the secret with `slipway credential set`, and give its name here")
	case r.Webhook != nil:
		return r.Webhook.validate()
	}
	return nil
}

// SetsStatus reports whether the receiver is a commit status.
func (r Receiver) SetsStatus() bool { return r.GitHub != nil || r.GitLab != nil }

// Wants reports whether Send would send the event. A commit status needs a commit.
func (r Receiver) Wants(e Event) bool {
	if words, ok := incidentKinds[e.Kind]; ok {
		return slices.Contains(r.Events, words.askedAs)
	}
	if r.SetsStatus() && (e.Commit == "" || e.Repo == "") {
		return false
	}
	return len(r.Events) == 0 || slices.Contains(r.Events, e.Kind)
}

// Send makes one attempt, of at most Timeout, to deliver an event that the
// receiver wants. An error quotes no secret, and is a problem.Problem if
// retrying cannot help.
func Send(ctx context.Context, r Receiver, e Event, creds credential.Set) error {
	if err := r.Validate(); err != nil || !r.Wants(e) {
		return err
	}
	if e.Kind.webhookType() == "" {
		return invalid("", fmt.Sprintf("%q is not a kind of event", e.Kind), "")
	}
	ch := r.channels()[0]
	c, ok := creds.Named(ch.credential)
	if !ok {
		return invalid(ch.field+".credential", fmt.Sprintf("there is no credential %q", ch.credential), "add it with `slipway credential set`")
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	e.Repo = credential.Redact(e.Repo)
	return outbound.About(ch.field, ch.send(ctx, e, c))
}

// sentence is a rollout's event in one line, with subject standing for the rollout.
func (e Event) sentence(subject string) string {
	text := subject + " " + kinds[e.Kind].phrase
	if e.Summary != "" {
		text += ": " + e.Summary
	}
	return oneLine(text)
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

func cut(text string, runes int) string {
	if all := []rune(text); len(all) > runes {
		return string(all[:runes-1]) + "…"
	}
	return text
}

func newPost(ctx context.Context, url string, message any) (*http.Request, []byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, nil, invalid("", "the URL is not valid", "")
	}
	req.Header.Set("Content-Type", "application/json")
	return req, body, nil
}

// deliver trusts the CA of c. login may be nil.
func deliver(req *http.Request, c credential.Credential, login credential.Lookup) error {
	resp, err := outbound.Do(outbound.Client(c, login), req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func lacks(c credential.Credential, what string) error {
	return invalid("", fmt.Sprintf("%s has no %s", c, what), "add it with `slipway credential set`")
}

func invalid(field, message, fix string) error {
	return problem.Problem{Severity: problem.Error, Field: field, Message: message, Fix: fix}
}

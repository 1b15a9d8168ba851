package notify

import (
	"context"
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Slack receives a line of text through an incoming webhook.
type Slack struct {
	// Credential holds the slackURL.
	Credential string `json:"credential"`
}

// slackMessage spells out the switches that must be off.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
}

// slackText disarms mentions and links, which Slack writes within angle brackets.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func sendToSlack(ctx context.Context, e Event, c credential.Credential) error {
	if c.SlackURL == "" {
		return lacks(c, "slackURL")
	}
	text := slackText.Replace(cut(slackLine(e), 3000))
	for _, line := range e.Changes {
		text += "\n• " + slackText.Replace(cut(oneLine(line), 500))
	}
	if e.Link != "" {
		text += "\n<" + slackText.Replace(e.Link) + ">"
	}
	req, _, err := newPost(ctx, c.SlackURL, slackMessage{Text: text})
	if err != nil {
		return err
	}
	return deliver(req, c, nil)
}

func slackLine(e Event) string {
	if _, ok := incidentKinds[e.Kind]; ok {
		return oneLine("In the workspace " + e.Workspace + ", " + e.Summary)
	}
	subject := fmt.Sprintf("Rollout %d of %s/%s", e.Rollout, e.Workspace, e.Source)
	if e.Commit != "" {
		subject += fmt.Sprintf(" (%.7s)", e.Commit)
	}
	return e.sentence(subject)
}

package operators

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/worker/internal/web"
	"github.com/slipway-cd/slipway/worker/internal/webhook"
)

const (
	// fleetWebhookSecret is the Secret that Fleet uses for a GitRepo that names none.
	fleetWebhookSecret = "gitjob-webhook" //nolint:gosec // A name, not a secret.
	// fleetNamespace is where Fleet keeps it. From there it serves every workspace.
	fleetNamespace = "cattle-fleet-system"

	byWebhook = "(webhook)"
)

var webhookLimits = web.Limits{Bytes: webhook.MaxBody, Time: 30 * time.Second, Large: 4}

// webhook makes the sources that a push concerns due for a poll. The push is
// only a hint: what is rolled out is what the remote then says.
func (a *API) webhook(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	body, err := web.Body(r)
	if err != nil {
		return err
	}
	sources, err := a.proven(ctx, func(secret credential.Webhook) bool { return webhook.Verify(r.Header, body, secret) })
	if err != nil {
		return err
	}
	if len(sources) == 0 {
		return web.Refuse(http.StatusUnauthorized, "no source that follows has this webhook's secret: set one with `slipway credential set`")
	}
	push, err := webhook.Parse(r.Header, body)
	if err != nil && !errors.Is(err, webhook.ErrNotPush) {
		return bad("%v", err)
	}
	sources = slices.DeleteFunc(sources, func(s store.Source) bool { return s.Spec.Paused || !push.Matches(s.Spec.Repo, s.Spec.Ref()) })

	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		for _, src := range sources {
			if err := tx.ChangeSource(ctx, src.ID, func(s *store.Source) error { s.PollAt = time.Now(); return nil }); err != nil {
				return err
			}
			entry := store.AuditEntry{
				By: byWebhook, Address: web.Address(r).String(), Workspace: src.ID.Workspace,
				Action: "source poll", Subject: src.Name, Result: store.AuditDone,
			}
			if err := tx.Audit(ctx, &entry); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.Loops.Poll()
	return web.Encode(w, struct {
		Sources int `json:"sources"`
	}{len(sources)})
}

// proven returns the sources, of any workspace, that follow Git and whose webhook secret the sender knows.
func (a *API) proven(ctx context.Context, knows func(credential.Webhook) bool) ([]store.Source, error) {
	workspaces, err := a.Store.Workspaces(ctx)
	if err != nil {
		return nil, err
	}
	fleets, err := store.Credentials.Get(ctx, &a.Store.Queries, fleetNamespace, fleetWebhookSecret)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	var proven []store.Source
	for _, workspace := range workspaces {
		credentials, err := store.Credentials.List(ctx, &a.Store.Queries, workspace)
		if err != nil {
			return nil, err
		}
		if _, own := credential.Set(credentials).Named(fleetWebhookSecret); !own {
			credentials = append(credentials, fleets)
		}
		known := slices.DeleteFunc(credentials, func(c credential.Credential) bool { return !knows(c.Webhook) })
		if len(known) == 0 {
			continue
		}
		sources, err := a.Store.Sources(ctx, workspace)
		if err != nil {
			return nil, err
		}
		for _, src := range sources {
			guards := func(c credential.Credential) bool {
				if src.Spec.WebhookSecret != "" {
					return c.Name == src.Spec.WebhookSecret
				}
				return c.Serves(src.Spec.Repo) || (c.URL == "" && c.Name == fleetWebhookSecret)
			}
			if src.Spec.Follow && src.Spec.Repo != "" && !src.Removed && slices.ContainsFunc(known, guards) {
				proven = append(proven, src)
			}
		}
	}
	return proven, nil
}

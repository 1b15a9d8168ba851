package uplink

import (
	"context"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Client calls the hub as one cluster, and keeps its credential and its pin
// current. Each change is saved before it is acted on, so the agent may die at
// any point. Its own methods are for whoever holds the Link's turn.
type Client struct {
	*transport.Client

	joiner Joiner
	saved  credential
	// next is the bearer of a renewal that the hub has not confirmed. It stays the
	// same from one attempt to the next, as a save that timed out may yet be made.
	next string
}

// checkIn sends a check-in. A hub that does not know the credential may know a former one.
func (c *Client) checkIn(ctx context.Context, in wire.CheckIn) (welcome wire.Welcome, err error) {
	err = c.Call(ctx, http.MethodPost, wire.PathCheckIn, in, &welcome)
	if transport.StatusOf(err) == http.StatusUnauthorized && len(c.saved.Former) > 0 {
		if err = c.announce(ctx); err == nil {
			err = c.Call(ctx, http.MethodPost, wire.PathCheckIn, in, &welcome)
		}
	}
	return welcome, err
}

// follow does what a welcome asks. The next welcome asks again for whatever fails.
func (c *Client) follow(ctx context.Context, welcome wire.Welcome) {
	if welcome.CA != "" && welcome.CA != c.saved.CA {
		if err := c.trust(ctx, welcome.CA); err != nil {
			c.joiner.Log.Warn("cannot save the hub's new CA: trying again", zap.Error(err))
		}
	}
	if welcome.Renew || c.next != "" {
		if err := c.renew(ctx); err != nil {
			c.joiner.Log.Warn("cannot renew the credential: trying again", zap.Error(err))
		}
	}
}

func (c *Client) trust(ctx context.Context, pin digest.Digest) error {
	if err := c.save(ctx, c.saved.repinned(pin)); err != nil {
		return err
	}
	c.SetPin(pin)
	c.joiner.Log.Info("saved the hub's new CA", zap.String("ca", pin.Short()))
	return nil
}

func (c *Client) renew(ctx context.Context) error {
	if c.next == "" {
		c.next = transport.NewSecret()
	}
	if c.saved.Bearer != c.next {
		if err := c.save(ctx, c.saved.renewed(c.next)); err != nil {
			return fmt.Errorf("save it: %w", err)
		}
		c.ExpectToken(c.next)
	}
	return c.announce(ctx)
}

// announce has the hub take the saved credential in place of whichever it knows.
func (c *Client) announce(ctx context.Context) error {
	renewal := wire.Renewal{Credential: c.saved.Bearer, Former: c.saved.Former, ClusterUID: c.joiner.ClusterUID}
	if err := c.Call(ctx, http.MethodPost, wire.PathRenew, renewal, nil); err != nil {
		return err
	}
	c.SetToken(c.saved.Bearer)
	c.next = ""
	c.joiner.Log.Info("renewed the credential")
	return nil
}

func (c *Client) save(ctx context.Context, changed credential) error {
	if err := c.joiner.write(ctx, keyring{Joined: &changed}); err != nil {
		return err
	}
	c.saved = changed
	return nil
}

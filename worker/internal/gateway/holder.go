package gateway

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// holder is who opened a connection. It reaches the handlers as the remote address.
type holder struct {
	clusterID                   string
	credentialHash, sessionHash digest.Digest
	tasks                       *tasks
}

func (holder) Network() string { return "websocket" }
func (holder) String() string  { return "agent" }

// cluster fails with store.ErrNotFound once the holder's credential is revoked or
// replaced. A renewal spares the connections of the very process that made it.
func (h holder) cluster(ctx context.Context, s *store.Store) (store.Cluster, error) {
	c, err := s.ClusterByID(ctx, h.clusterID)
	if err == nil && c.CredentialHash != h.credentialHash && (h.sessionHash == "" || c.SessionHash != h.sessionHash) {
		return store.Cluster{}, store.ErrNotFound
	}
	return c, err
}

type agentConn struct {
	net.Conn
	holder  holder
	gateway *Gateway
	// checked is the hash of the cluster's credential when Run last found the holder good.
	checked digest.Digest
}

func (c *agentConn) RemoteAddr() net.Addr { return c.holder }

func (c *agentConn) Close() error {
	if _, wasOpen := c.gateway.open.LoadAndDelete(c); wasOpen {
		c.gateway.service.noteClosed(c.holder)
	}
	return c.Conn.Close()
}

// Run closes the connections of revoked agents within an interval, until ctx
// ends. They can do nothing meanwhile, but a poll of theirs would make a task
// for the cluster's next agent time out.
func (g *Gateway) Run(ctx context.Context) {
	ticker := time.NewTicker(g.service.Timing.CheckIn.Std())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			g.dropRevoked(ctx)
		}
	}
}

// dropRevoked costs one query while no credential changes. If the store fails, so does every call.
func (g *Gateway) dropRevoked(ctx context.Context) {
	valid, err := g.service.Store.CredentialHashes(ctx)
	if err != nil {
		return
	}
	slices.Sort(valid)
	for key := range g.open.Range {
		conn := key.(*agentConn) //nolint:forcetypeassert // Attach stores nothing else.
		if _, found := slices.BinarySearch(valid, conn.checked); found {
			continue
		}
		if c, err := conn.holder.cluster(ctx, g.service.Store); err == nil {
			conn.checked = c.CredentialHash
		} else if errors.Is(err, store.ErrNotFound) {
			conn.Close()
		}
	}
}

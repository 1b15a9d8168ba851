package agents

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// renewAfter is the age at which an agent is asked to renew its credential.
// None expires: a machine that was off for longer renews when it is back.
const renewAfter = 30 * 24 * time.Hour

func (a *API) renew(_ http.ResponseWriter, r *http.Request) error {
	ctx, now := r.Context(), time.Now()
	var in wire.Renewal
	if err := web.Decode(r, &in, false); err != nil {
		return err
	}
	if len(in.Credential) < minCredential || len(in.Former) > wire.MaxFormer {
		return web.Refuse(http.StatusBadRequest, "a renewal needs a random credential, and at most %d former ones", wire.MaxFormer)
	}
	renewed := wire.Hash(in.Credential)
	// Tried on a reader first, so that a stranger cannot hold the store's writer.
	c, err := renewing(ctx, &a.store.Queries, in)
	if err != nil || c.CredentialHash == renewed {
		return err
	}
	err = a.store.Update(ctx, func(tx *store.Tx) error {
		c, err := renewing(ctx, &tx.Queries, in)
		if err != nil {
			return err
		}
		if a.planner.Online(c, now) {
			c.LastSeen = now // A check-in that Run has yet to write is under the old credential.
		}
		c.CredentialHash, c.CredentialIssued, c.SessionHash = renewed, now, sessionHash(r)
		return tx.PutCluster(ctx, c)
	})
	if err == nil {
		a.log.Info("An agent renewed its credential", zap.String("workspace", c.Workspace), zap.String("cluster", c.Name),
			zap.Stringer("address", web.Address(r)))
	}
	return err
}

// renewing returns the cluster that has one of a renewal's credentials.
func renewing(ctx context.Context, q *store.Queries, in wire.Renewal) (store.Cluster, error) {
	for _, credential := range append([]string{in.Credential}, in.Former...) {
		if c, err := q.ClusterByCredential(ctx, credential); !errors.Is(err, store.ErrNotFound) {
			return c, cmp.Or(err, sameCluster(c, in.ClusterUID))
		}
	}
	return store.Cluster{}, errRevoked
}

// sessionHash is empty for a session that could be guessed.
func sessionHash(r *http.Request) digest.Digest {
	if session := r.Header.Get(transport.SessionHeader); len(session) >= minCredential {
		return wire.Hash(session)
	}
	return ""
}

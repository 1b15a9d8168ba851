// Package agents serves the routes of package wire. An agent's credential
// decides which cluster a request is about; nothing that it sends does.
package agents

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/gateway"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

var (
	joinLimits   = web.Limits{Bytes: 4 << 10, Time: 30 * time.Second}
	reportLimits = web.Limits{Bytes: 16 << 20, Time: time.Minute}
	batchLimits  = web.Limits{Bytes: 32 << 10, Time: time.Minute}
	blobLimits   = web.Limits{Time: wire.BlobTimeout}
)

// API is the agents' side of the hub.
type API struct {
	store   *store.Store
	planner *planner.Planner
	gateway *gateway.Gateway
	ca      *identity.CA
	// sweep asks for a workspace's clusters to be looked at soon.
	sweep func(workspace string)
	log   *zap.Logger

	mu sync.Mutex
	// seen holds the check-ins that said nothing new, by credential, until Run writes them all at once.
	seen map[digest.Digest]time.Time
}

// New returns the API. Call Run too.
func New(p *planner.Planner, g *gateway.Gateway, ca *identity.CA, sweep func(workspace string), log *zap.Logger) *API {
	return &API{store: p.Store, planner: p, gateway: g, ca: ca, sweep: sweep, log: log, seen: map[digest.Digest]time.Time{}}
}

// Route adds the routes.
func (a *API) Route(mux *web.Mux) {
	mux.Handle("POST "+wire.PathJoin, web.Within(joinLimits, a.join))
	mux.Handle("POST "+wire.PathRenew, web.Within(joinLimits, a.renew))
	mux.Handle("POST "+wire.PathCheckIn, web.Within(reportLimits, a.checkIn))
	mux.Handle("POST "+wire.PathDiffs+"{id}", web.Within(reportLimits, a.authenticated(a.diff)))
	mux.Handle("GET "+wire.PathBlobs+"{digest}", web.Within(blobLimits, a.authenticated(a.blob)))
	mux.Handle("POST "+wire.PathBatch, web.Within(batchLimits, a.authenticated(a.batch)))
	mux.Handle("GET "+wire.PathGateway, a.authenticated(a.attach))
}

// maxField bounds each text that an agent gives of itself. A cluster's row is read by every sweep.
const maxField = 256

func checkFields(fields map[string]string) error {
	for name, text := range fields {
		if len(text) > maxField {
			return web.Refuse(http.StatusBadRequest, "%s is over the limit of %d bytes", name, maxField)
		}
	}
	return nil
}

var errRevoked = web.Refuse(http.StatusUnauthorized,
	"the hub does not know this agent's credential: restart the agent with --join and a token from `slipway cluster token NAME`")

// orRevoked words the failure to find a credential's cluster.
func orRevoked(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return errRevoked
	}
	return err
}

func (a *API) authenticated(h func(http.ResponseWriter, *http.Request, store.Cluster) error) web.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		c, err := a.store.ClusterByCredential(r.Context(), web.Bearer(r))
		if err != nil {
			return orRevoked(err)
		}
		return h(w, r, c)
	}
}

func (a *API) blob(w http.ResponseWriter, r *http.Request, c store.Cluster) error {
	data, err := a.store.GrantedBlob(r.Context(), c, digest.Digest(r.PathValue("digest")))
	if errors.Is(err, store.ErrNotFound) {
		return web.Refuse(http.StatusNotFound, "this is not assigned to the cluster %s", c.Name)
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(data) //nolint:gosec // It is not served as HTML. If the write fails, the agent asks again.
	return nil
}

func (a *API) batch(w http.ResponseWriter, r *http.Request, c store.Cluster) error {
	var wanted []digest.Digest
	if err := web.Decode(r, &wanted, false); err != nil {
		return err
	}
	if len(wanted) > wire.MaxBatch {
		return web.Refuse(http.StatusBadRequest, "a batch is over the limit of %d digests", wire.MaxBatch)
	}
	blobs, err := a.store.GrantedBatch(r.Context(), c, wanted)
	if err != nil {
		return err
	}
	return web.Encode(w, blobs)
}

func (a *API) diff(_ http.ResponseWriter, r *http.Request, c store.Cluster) error {
	var diffs wire.Diffs
	if err := web.Decode(r, &diffs, false); err != nil {
		return err
	}
	err := a.store.UpdateCluster(r.Context(), c.ID, func(tx *store.Tx) error { return tx.AnswerDiff(r.Context(), c.ID, r.PathValue("id"), diffs) })
	if errors.Is(err, store.ErrNotFound) {
		return web.Refuse(http.StatusNotFound, "nobody is waiting for this diff")
	}
	return err
}

func (a *API) attach(w http.ResponseWriter, r *http.Request, c store.Cluster) error {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		// Accept has answered.
		a.log.Warn("An agent's WebSocket was refused: a proxy may not be passing the upgrade", zap.String("cluster", c.Name), zap.Error(err))
		return nil
	}
	a.gateway.Attach(r.Context(), transport.Stream(socket), c, sessionHash(r))
	return nil
}

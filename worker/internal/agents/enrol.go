package agents

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// These bound what the holder of an enrolment token can make the hub store.
const (
	maxClaims   = 4
	maxClusters = 10_000
)

var (
	errUnknownToken = web.Refuse(http.StatusUnauthorized,
		"this join token is spent, replaced, revoked or from another hub: get one with `slipway cluster token NAME`")
	errExpired = web.Refuse(http.StatusUnauthorized, "this enrolment token has expired: get a new one with `slipway token rotate NAME`")
)

// enrol judges a join whose secret is no cluster's own.
func enrol(ctx context.Context, q *store.Queries, in applicant) (verdict, error) {
	token, err := q.TokenBySecret(ctx, in.Secret)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && (token.Role != access.Enrol || len(token.Workspaces) != 1):
		return verdict{}, errUnknownToken
	case err != nil:
		return verdict{}, err
	case in.Name == "":
		return verdict{}, web.Refuse(http.StatusBadRequest, "this is an enrolment token, which serves many clusters: name this one with --name")
	case len(validation.IsDNS1123Subdomain(in.Name)) > 0 || len(in.Name) > validation.LabelValueMaxLength:
		return verdict{}, web.Refuse(http.StatusBadRequest, "--name %q cannot name a cluster: use at most 63 lower-case letters, digits, dashes and dots", in.Name)
	}
	c, err := q.Cluster(ctx, token.Workspaces[0], in.Name)
	if errors.Is(err, store.ErrNotFound) {
		present, err := q.CountClusters(ctx, token.Workspaces[0])
		if err != nil {
			return verdict{}, err
		}
		return newcomer(token, in, present)
	}
	if err == nil {
		c.Claims, err = q.OpenClaims(ctx, c)
	}
	if err != nil {
		return verdict{}, err
	}
	return claim(c, token, in)
}

// newcomer makes a cluster of a name that is free, with the token's labels and nothing else.
func newcomer(token store.Token, in applicant, present int) (verdict, error) {
	switch {
	case in.Waiting:
		return verdict{}, turnedDown("the cluster " + in.Name + " was removed while this agent's claim to it waited")
	case token.Expired(in.now):
		return verdict{}, errExpired
	case present >= maxClusters:
		return verdict{}, web.Refuse(http.StatusConflict, "the workspace has %d clusters, and enrols no more: remove some, or use `slipway cluster add`", present)
	}
	c := store.Cluster{
		ID: transport.NewSecret(), Workspace: token.Workspaces[0], Name: in.Name,
		Labels: token.Labels, ChangedBy: token.Name, EnrolledWith: token.Name, JoinIssued: in.now,
	}
	c.Admit(in.ClusterUID, wire.Hash(in.Credential), in.now)
	return verdict{cluster: c, changed: true, created: true}, nil
}

// claim has a join wait for a cluster that exists. The UID decides nothing: it is no secret.
func claim(c store.Cluster, token store.Token, in applicant) (verdict, error) {
	mine := store.Claim{
		CredentialHash: wire.Hash(in.Credential), TokenHash: wire.Hash(in.Secret), TokenName: token.Name,
		UID: in.ClusterUID, Address: in.address, Since: in.now,
	}
	v := verdict{cluster: c, claim: mine.Code()}
	switch {
	case slices.ContainsFunc(c.Claims, func(other store.Claim) bool { return other.CredentialHash == mine.CredentialHash }):
		// One that was made in time outlives its token's expiry.
		return v, nil
	case token.Expired(in.now):
		return v, errExpired
	case c.Joined():
		return v, web.Refuse(http.StatusConflict, "the cluster %s has an agent already: choose another --name; "+
			"or, if this machine is that cluster and has lost its credential, run `slipway cluster revoke %[1]s` and approve its claim", c.Name)
	case slices.Contains(c.Denied, mine.CredentialHash):
		return v, turnedDown("this agent's claim to the cluster " + c.Name + " was denied")
	case len(c.Claims) >= maxClaims:
		return v, web.Refuse(http.StatusConflict, "%d machines claim the cluster %s already: turn them down with `slipway cluster deny %[2]s`", len(c.Claims), c.Name)
	}
	v.cluster.Claims, v.changed = append(slices.Clip(c.Claims), mine), true
	return v, nil
}

func turnedDown(why string) error {
	return web.Refuse(http.StatusForbidden, "%s: give it another --name or token, or delete its credential's Secret to have it ask anew", why)
}

package operators

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// maxDenied is how many denials a cluster remembers.
const maxDenied = 16

func claimViews(cluster string, claims ...store.Claim) []api.Claim {
	var views []api.Claim
	for _, c := range claims {
		views = append(views, api.Claim{Cluster: cluster, Code: c.Code(), UID: c.UID, EnrolledWith: c.TokenName, Address: c.Address, Since: c.Since})
	}
	return views
}

func (a *API) approveClaims(ctx context.Context, r request, in api.Admit) (out api.Admitted, err error) {
	named := len(in.Clusters) > 0
	if ways := slices.DeleteFunc([]bool{named, in.Selector != "", in.All}, func(given bool) bool { return !given }); len(ways) != 1 {
		return out, bad("say which clusters to approve in exactly one way: by name, with --selector or with --all")
	}
	if in.Claim != "" && len(in.Clusters) != 1 {
		return out, bad("--claim is for one cluster: give its name alone")
	}
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		out = api.Admitted{Approved: []api.Claim{}, Held: []api.Claim{}}
		clusters, err := matchingClusters(ctx, &tx.Queries, r.workspace, in.Clusters, in.Selector)
		if err != nil {
			return err
		}
		for _, c := range clusters {
			if c.Claims, err = tx.OpenClaims(ctx, c); err != nil {
				return err
			}
			claim, doubt := approvable(c, in.Claim)
			if doubt != nil && named {
				return doubt
			}
			if doubt != nil {
				out.Held = append(out.Held, claimViews(c.Name, c.Claims...)...)
				continue
			}
			now := time.Now()
			c.Admit(claim.UID, claim.CredentialHash, now)
			c.EnrolledWith, c.JoinIssued, c.ChangedBy = claim.TokenName, now, r.by
			if err := tx.PutCluster(ctx, c); err != nil {
				return err
			}
			out.Approved = append(out.Approved, claimViews(c.Name, claim)...)
		}
		return nil
	})
	return out, err
}

// approvable returns the claim that an approval means, or why that is in doubt.
func approvable(c store.Cluster, code string) (store.Claim, error) {
	const byCode = "find the code in the log of the right machine's agent, and run `slipway cluster approve %[1]s --claim CODE`"
	claims, err := claimsCoded(c, code)
	switch {
	case err != nil:
		return store.Claim{}, err
	case len(claims) > 1:
		return store.Claim{}, conflict("several machines claim the cluster %s: "+byCode, c.Name)
	case code == "" && !c.CredentialIssued.IsZero():
		// Whoever it was taken from may be the one that asks.
		return store.Claim{}, conflict("the cluster %s has had an agent before: "+byCode, c.Name)
	}
	return claims[0], nil
}

// claimsCoded returns the claims with a code, or all for none. It fails if there are none.
func claimsCoded(c store.Cluster, code string) ([]store.Claim, error) {
	claims := slices.DeleteFunc(slices.Clone(c.Claims), func(claim store.Claim) bool { return code != "" && claim.Code() != code })
	switch {
	case len(claims) > 0:
		return claims, nil
	case c.Joined():
		return nil, conflict("the cluster %s has joined already: `slipway cluster revoke %[1]s` cuts its agent off", c.Name)
	case code != "":
		return nil, conflict("the cluster %s has no claim %q: see `slipway cluster list`", c.Name, code)
	default:
		return nil, conflict("no machine claims the cluster %s: see `slipway cluster list`", c.Name)
	}
}

func (a *API) denyClaims(ctx context.Context, r request, in api.Deny) (out []api.Claim, err error) {
	err = a.changeCluster(ctx, r, func(tx *store.Tx, c *store.Cluster) (err error) {
		if c.Claims, err = tx.OpenClaims(ctx, *c); err != nil {
			return err
		}
		denied, err := claimsCoded(*c, in.Claim)
		for _, claim := range denied {
			c.Claims = slices.DeleteFunc(c.Claims, func(other store.Claim) bool { return other.CredentialHash == claim.CredentialHash })
			c.Denied = append(c.Denied, claim.CredentialHash)
		}
		c.Denied, out = c.Denied[max(0, len(c.Denied)-maxDenied):], claimViews(c.Name, denied...)
		return err
	})
	return out, err
}

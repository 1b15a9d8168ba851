package store

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// Claim is a join, made with an enrolment token, to a cluster that was there before it.
type Claim struct {
	// CredentialHash opens nothing until the claim is approved.
	CredentialHash digest.Digest `json:"credentialHash"`
	TokenHash      digest.Digest `json:"tokenHash"`
	TokenName      string        `json:"tokenName"`
	UID            string        `json:"uid"`
	Address        string        `json:"address"`
	Since          time.Time     `json:"since"`
}

// Code names a claim to people. Only the holder of its credential can make one with the same.
func (c Claim) Code() string { return c.CredentialHash.Short() }

// OpenClaims returns a cluster's claims, less those whose token has been
// revoked or rotated out, and those whose agent has become another cluster's.
func (q *Queries) OpenClaims(ctx context.Context, c Cluster) ([]Claim, error) {
	var open []Claim
	for _, claim := range c.Claims {
		_, err := first(collect(ctx, q, column[int],
			`SELECT 1 FROM tokens t
			WHERE (t.hash = $1 OR t.name IN (SELECT token FROM old_secrets WHERE hash = $1 AND expires_at > $3))
			AND NOT EXISTS (SELECT 1 FROM clusters WHERE credential_hash = $2)`,
			claim.TokenHash, claim.CredentialHash, time.Now().UnixMilli()))
		if err == nil {
			open = append(open, claim)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return open, nil
}

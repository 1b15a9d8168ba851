package identity

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// Spread is how long a rotation takes to reach every worker. A token that is made sooner may pin the old CA.
const Spread = 2 * ReloadEvery

// ErrDependents means that retiring the old CAs would lock something out.
var ErrDependents = errors.New("the old CA is still needed")

// Rotation is how far the hub is with replacing its CA.
type Rotation struct {
	// CA is the pin of the newest, and Old has those that are yet to be retired.
	CA  digest.Digest   `json:"ca"`
	Old []digest.Digest `json:"old"`
	// Dependents may know only an old CA.
	Dependents []Dependent `json:"dependents"`
}

// Dependent is something that retiring the old CAs may lock out.
type Dependent struct {
	// Kind is "agent", "join token", "enrolment token" or "token".
	Kind      string `json:"kind"`
	Workspace string `json:"workspace,omitempty"`
	Name      string `json:"name"`
	// Remedy says what ends the dependence.
	Remedy string `json:"remedy"`
}

// RotateCA makes a new CA, which tokens and agents pin from then on. The old ones stay in use.
func RotateCA(ctx context.Context, s *store.Store) error {
	return s.Update(ctx, func(tx *store.Tx) error {
		all, err := readAuthorities(ctx, &tx.Queries)
		if err != nil {
			return err
		}
		text, err := newAuthority(time.Now())
		if err != nil {
			return err
		}
		for _, a := range all {
			text = append(text, a.text...)
		}
		return putAuthorities(ctx, tx, text, "ca rotate")
	})
}

// RetireCAs deletes every CA but the newest, and returns how things stood.
// Unless force is set, it fails with ErrDependents if there are any.
func RetireCAs(ctx context.Context, s *store.Store, force bool) (before Rotation, err error) {
	err = s.Update(ctx, func(tx *store.Tx) error {
		all, err := readAuthorities(ctx, &tx.Queries)
		if err != nil {
			return err
		}
		switch before, err = rotation(ctx, &tx.Queries, all); {
		case err != nil || len(before.Old) == 0:
			return err
		case len(before.Dependents) > 0 && !force:
			return ErrDependents
		}
		return putAuthorities(ctx, tx, all[0].text, "ca retire")
	})
	return before, err
}

func putAuthorities(ctx context.Context, tx *store.Tx, text []byte, action string) error {
	if err := store.Settings.Put(ctx, tx, "", caSetting, text); err != nil {
		return err
	}
	return tx.Audit(ctx, &store.AuditEntry{By: store.ByWorker, Action: action, Result: store.AuditDone})
}

// Rotation says what still depends on an old CA.
func (ca *CA) Rotation(ctx context.Context) (Rotation, error) {
	return rotation(ctx, &ca.store.Queries, *ca.authorities.Load())
}

func rotation(ctx context.Context, q *store.Queries, all []authority) (Rotation, error) {
	r, now := Rotation{CA: all[0].pin, Old: []digest.Digest{}, Dependents: []Dependent{}}, time.Now()
	for _, a := range all[1:] {
		r.Old = append(r.Old, a.pin)
	}
	if len(r.Old) == 0 {
		return r, nil
	}
	workspaces, err := q.Workspaces(ctx)
	if err != nil {
		return r, err
	}
	slices.Sort(workspaces)
	for _, workspace := range workspaces {
		clusters, err := q.Clusters(ctx, workspace)
		if err != nil {
			return r, err
		}
		for _, c := range clusters {
			r.Dependents = append(r.Dependents, all[0].missedByCluster(c, now)...)
		}
	}
	tokens, err := q.Tokens(ctx)
	if err != nil {
		return r, err
	}
	overlaps, err := q.Overlaps(ctx, now)
	for _, t := range tokens {
		r.Dependents = append(r.Dependents, all[0].missedByToken(t, overlaps[t.Name], now)...)
	}
	return r, err
}

// predated reports whether a token that was issued at a given time may pin an older CA.
func (a authority) predated(issued time.Time) bool { return issued.Before(a.created.Add(Spread)) }

func (a authority) missedByCluster(c store.Cluster, now time.Time) (all []Dependent) {
	if c.Joined() && c.Agent.CA != a.pin {
		remedy := "wait for it to check in"
		if !c.LastSeen.IsZero() {
			remedy += "; last seen " + c.LastSeen.UTC().Format(time.RFC3339)
		}
		all = append(all, Dependent{"agent", c.Workspace, c.Name, remedy})
	}
	if c.JoinHash != "" && now.Before(c.JoinExpires) && a.predated(c.JoinIssued) {
		all = append(all, Dependent{"join token", c.Workspace, c.Name, "use it, or replace it with `slipway cluster token " + c.Name + "`"})
	}
	return all
}

// missedByToken passes over the tokens that a worker put in config files, whose CA can be replaced unseen.
func (a authority) missedByToken(t store.Token, overlapEnds, now time.Time) []Dependent {
	d := Dependent{Kind: "token", Name: t.Name}
	if t.Role == access.Enrol {
		d.Kind = "enrolment token"
	}
	switch {
	case t.Expired(now) || t.IssuedBy == store.ByWorker:
		return nil
	case a.predated(t.Issued):
		d.Remedy = "replace it with `slipway token rotate " + t.Name + "`"
	case !overlapEnds.IsZero():
		d.Remedy = "wait until its old secret ends, at " + overlapEnds.UTC().Format(time.RFC3339)
	default:
		return nil
	}
	return []Dependent{d}
}

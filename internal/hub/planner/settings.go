package planner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Deploy gives a source new settings, and adds the rollout of what they fetch.
func Deploy(ctx context.Context, tx *store.Tx, src store.Source, spec source.Spec, by string) (rollout.Rollout, error) {
	r := rollout.Rollout{Kind: rollout.KindDeploy, By: by, Insists: rollout.IfIdle, Asked: true}
	if !alike(src.Spec.Rollout, spec.Rollout) {
		r.Insists = rollout.Always
	}
	src.Source = source.Source{Name: src.ID.Name, Labels: src.Labels, Spec: spec}
	src.ChangedBy, src.Poll, src.PollAt = by, store.Poll{}, src.NextPoll(time.Now())
	r, err := request(ctx, tx, &src, r)
	if err != nil {
		return r, err
	}
	return r, tightenGates(ctx, tx, src)
}

// tightenGates keeps the rollouts under way from going on with fewer approvals than their source now asks for.
// A gated one gives way to the newest at once, whatever onNewRevision says, and even if that one's fetch will fail.
// Any other takes the new waves, of which it reads only the approvers. The source must have been stored.
func tightenGates(ctx context.Context, tx *store.Tx, src store.Source) error {
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return err
	}
	for _, r := range underWay {
		switch {
		case !src.Spec.Rollout.AsksMoreThan(r.Source.Spec.Rollout):
		case r.Traits().Gated:
			_, err = End(ctx, tx, r.ID, rollout.SupersededBy(src.ID.Rollout(src.LastRollout)))
		default:
			err = tx.ChangeRollout(ctx, r.ID, func(r *rollout.Rollout) error {
				r.Source.Spec.Rollout.Waves = src.Spec.Rollout.Waves
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Sync adds a rollout that fetches a source now.
func Sync(ctx context.Context, tx *store.Tx, src store.Source, by string) (rollout.Rollout, error) {
	if src.Spec.Paused {
		return rollout.Rollout{}, RefusePaused(src.ID)
	}
	return request(ctx, tx, &src, rollout.Rollout{Kind: rollout.KindFollow, By: by, Insists: rollout.IfUnfinished, Asked: true})
}

// request adds a rollout that a person asks for. One that fetches stands in for
// the older ones that have yet to, and so insists as much as any of them.
func request(ctx context.Context, tx *store.Tx, src *store.Source, r rollout.Rollout) (rollout.Rollout, error) {
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return r, err
	}
	for _, older := range underWay {
		if !r.Traits().Fetches || !older.Traits().Fetches || !older.AwaitsVersion() {
			continue
		}
		r.Insists, r.Asked = r.Insists.OrStronger(older.Insists), r.Asked || older.Asked
		if older.Begun {
			// Its fetch goes on until this one's has succeeded.
			continue
		}
		if _, err := End(ctx, tx, older.ID, rollout.SupersededBy(src.ID.Rollout(src.LastRollout+1))); err != nil {
			return r, err
		}
	}
	return tx.AddRollout(ctx, src, r)
}

// Configure gives a source new settings. It adds a rollout only if they may change what the
// source fetches or assigns, or if they have other waves than the rollout that is under way.
func Configure(ctx context.Context, tx *store.Tx, src store.Source, to source.Source, by string) error {
	refetch, err := needsFetch(ctx, tx, src, to)
	if err != nil {
		return err
	}
	next, err := restart(ctx, tx, src, to)
	if err != nil {
		return err
	}
	if refetch {
		// A source that is paused is found new by its first poll after it is resumed.
		src.Poll = store.Poll{}
	}
	if refetch && !to.Spec.Paused && next.Kind != rollout.KindFollow {
		next = rollout.Rollout{Kind: rollout.KindFollow, Insists: cmp.Or(next.Insists, rollout.IfUnplanned)}
	}

	wasPaused := src.Spec.Paused
	src.Source, src.ChangedBy = to, by
	src.PollAt = src.NextPoll(time.Now())
	if next.By = by; next.Kind != "" {
		if _, err := request(ctx, tx, &src, next); err != nil {
			return err
		}
	}
	if wasPaused || to.Spec.Paused {
		if err := PauseSource(ctx, tx, &src, to.Spec.Paused, by); err != nil {
			return err
		}
	}
	if err := tx.PutSource(ctx, src); err != nil {
		return err
	}
	return tightenGates(ctx, tx, src)
}

// restart returns the rollout that takes a version which is under way through new waves, or zero if none
// is needed. The version would otherwise go on past a gate that a person has just put in its way.
func restart(ctx context.Context, tx *store.Tx, src store.Source, to source.Source) (rollout.Rollout, error) {
	if alike(src.Spec.Rollout.Waves, to.Spec.Rollout.Waves) {
		return rollout.Rollout{}, nil
	}
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	var next rollout.Rollout
	for _, r := range underWay {
		switch {
		case !r.Traits().Gated:
		case r.AwaitsVersion() || src.History.Version(r.Version).HasRevision():
			return rollout.Rollout{Kind: rollout.KindFollow, Insists: rollout.Always}, nil
		default:
			next = rollout.Rollout{Kind: rollout.KindRetry, Of: r.ID.Number, Subject: r.Subject, Insists: rollout.Always}
		}
	}
	return next, err
}

// FetchAlike reports whether two settings differ at most in when and how their revision goes out.
func FetchAlike(a, b source.Source) bool {
	what := func(s source.Source) source.Source {
		s.Spec.Paused, s.Spec.PollingInterval, s.Spec.DisablePolling, s.Spec.WebhookSecret = false, 0, false, ""
		s.Spec.Rollout, s.Spec.From = source.Rollout{}, nil
		return s
	}
	return alike(what(a), what(b))
}

func needsFetch(ctx context.Context, tx *store.Tx, src store.Source, to source.Source) (bool, error) {
	if to.Spec.From != nil && src.History.Latest.Digest == "" {
		return false, nil // It has nothing to roll out before its first promotion.
	}
	if !FetchAlike(src.Source, to) {
		return true, nil
	}
	// A new policy may mend a plan that was refused.
	latest, err := tx.LatestRollouts(ctx, src.ID, 1)
	return len(latest) > 0 && latest[0].BadInput && !alike(src.Spec.Rollout, to.Spec.Rollout), err
}

// alike compares settings as they are stored.
func alike[T any](a, b T) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

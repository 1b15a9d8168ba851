package planner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// commit writes what a review has found, and returns the rollout that asked, or that it has started.
func (v *review) commit(ctx context.Context, tx *store.Tx, found finding) (rollout.Rollout, error) {
	r, asked := v.Rollout, v.Rollout.ID.Number != 0
	if asked {
		var err error
		if r, err = tx.Rollout(ctx, r.ID); err != nil || !r.AwaitsVersion() {
			return r, err
		}
	}
	underWay, err := tx.RolloutsUnderWay(ctx, v.Source.ID)
	if err != nil {
		return r, err
	}
	src, err := tx.Source(ctx, v.Source.ID)
	if err != nil {
		return r, err
	}
	if v.outdated(src, underWay) {
		return r, ErrMoved
	}

	src.History.Latest, src.History.Pins = v.history().Latest, v.history().Pins
	for _, number := range found.vouched {
		src.History.Change(number, func(old *rollout.Version) {
			old.Revision.Digest, old.Revision.Provenance = v.fetched.Revision.Digest, v.fetched.Revision.Provenance
		})
	}
	src.Reviewed = store.Reviewed{Stamp: v.fleet.changed.Stamp, PinChanges: src.History.PinChanges}
	if v.fetched != nil {
		src.Poll = store.Poll{Seen: v.fetched.Head()}
		if r.Asked {
			src.History.Asked = v.fetched.Revision.Fetched
		}
	} else if slices.ContainsFunc(underWay, func(older rollout.Rollout) bool { return older.ID.Number < r.ID.Number && unfetched(older) }) {
		// That rollout ends below, so the next poll must find its commit again.
		src.Poll.Seen = ""
	}
	if !asked && !found.needed {
		return r, tx.PutSource(ctx, src)
	}
	if !asked {
		if r, err = tx.AddRollout(ctx, &src, v.newRollout(found)); err != nil {
			return r, err
		}
	}
	if found.needed {
		if err := v.addVersion(ctx, tx, &src, r.ID.Number, found.revision); err != nil {
			return r, err
		}
	}
	if err := tx.PutSource(ctx, src); err != nil {
		return r, err
	}

	for _, older := range underWay {
		if older.Traits().Gated && older.ID.Number < r.ID.Number && (unfetched(older) || (found.needed && v.displaces(older))) {
			if _, err := End(ctx, tx, older.ID, rollout.SupersededBy(r.ID)); err != nil {
				return r, err
			}
		}
	}
	return v.conclude(ctx, tx, r.ID, found)
}

func unfetched(r rollout.Rollout) bool { return r.AwaitsVersion() && r.Traits().Fetches }

// outdated reports whether anything that the review rests on has changed since it was read.
func (v *review) outdated(now store.Source, underWay []rollout.Rollout) bool {
	then := v.stored
	gated := func(all []rollout.Rollout) (numbers []int) {
		for _, r := range all {
			if r.Traits().Gated {
				numbers = append(numbers, r.ID.Number)
			}
		}
		return numbers
	}
	return now.History.Head() != then.History.Head() || now.History.Latest != then.History.Latest ||
		now.History.PinChanges != then.History.PinChanges || !reflect.DeepEqual(now.History.Pins, then.History.Pins) ||
		now.Reviewed.Stamp > v.fleet.changed.Stamp ||
		now.Removed || !reflect.DeepEqual(now.Source, then.Source) || !slices.Equal(gated(underWay), gated(v.underWay))
}

func (v *review) newRollout(found finding) rollout.Rollout {
	if _, by := v.stored.History.Lifting(); by != "" && v.stored.Reviewed.PinChanges != v.stored.History.PinChanges {
		return rollout.Rollout{Kind: found.kind, By: by}
	}
	if found.kind == rollout.KindInputs {
		return rollout.Rollout{Kind: found.kind, By: cmp.Or(v.fleet.changed.By, rollout.Automatic)}
	}
	return rollout.Rollout{Kind: found.kind, By: rollout.Automatic}
}

func (v *review) addVersion(ctx context.Context, tx *store.Tx, src *store.Source, number int, revision rollout.Revision) error {
	data, err := json.Marshal(v.library.present)
	if err != nil {
		return fmt.Errorf("encode the inputs: %w", err)
	}
	inputs := digest.Of(data)
	src.History.Add(rollout.Version{Number: number, Revision: revision, Inputs: inputs})
	return tx.PutBlob(ctx, src.ID.Workspace, inputs, data)
}

// conclude tells a rollout what it brings, or ends it.
func (v *review) conclude(ctx context.Context, tx *store.Tx, id rollout.ID, found finding) (r rollout.Rollout, err error) {
	subject := ""
	if found.needed && found.kind == rollout.KindInputs {
		if subject, err = v.changedInputs(ctx); err != nil {
			return r, err
		}
	}
	signatures, err := v.signatures(ctx, found)
	if err != nil {
		return r, err
	}
	err = tx.ChangeRollout(ctx, id, func(stored *rollout.Rollout) error {
		stored.Signatures = signatures
		if found.needed && stored.Commit != found.revision.Commit {
			// A retry brings the newest revision, which may be a later one than it was asked for.
			stored.Commit, stored.Subject = found.revision.Commit, ""
		}
		stored.Subject = cmp.Or(stored.Subject, subject)
		// A version that changes only the inputs must not pass for a rollout of the commit that was fetched.
		if v.fetched != nil && (!found.needed || found.revision == v.fetched.Revision) {
			stored.Commit, stored.Subject, stored.Problems = v.fetched.Revision.Commit, v.fetched.Subject, v.fetched.Problems
		}
		if found.needed {
			stored.Version = id.Number
		} else {
			stored.SameAs = found.sameAs
			stored.Finish(found.end, time.Now())
		}
		r = *stored
		return nil
	})
	return r, err
}

// listedInputs is how many changed inputs the subject of a rollout names.
const listedInputs = 3

// changedInputs reads like "Secret registry, the values of eu-1, and 2 more".
func (v *review) changedInputs(ctx context.Context) (string, error) {
	history := v.stored.History
	before, err := v.library.within(ctx).Inputs(history.Version(history.Head().Inputs).Inputs)
	if err != nil {
		return "", err
	}
	var changed []string
	if anchor, _ := history.Lifting(); anchor != 0 {
		changed = append(changed, "the end of the pin of "+v.Source.ID.Rollout(anchor).String())
	}
	for _, r := range v.fleet.Resources {
		if r.Stamp != before.Resources[r.Key()].Stamp {
			changed = append(changed, string(r.Kind)+" "+r.Name)
		}
	}
	for _, c := range v.fleet.Clusters {
		old, known := before.Clusters[c.ID]
		if c.ValuesStamp != old.Values.Stamp && (known || c.ValuesStamp > v.stored.Reviewed.Stamp) {
			changed = append(changed, "the values of "+c.Name)
		}
		if c.LabelsStamp != old.Labels.Stamp && (known || c.LabelsStamp > v.stored.Reviewed.Stamp) {
			changed = append(changed, "the labels of "+c.Name)
		}
	}
	if more := len(changed) - listedInputs; more > 0 {
		changed = append(changed[:listedInputs], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(changed, ", "), nil
}

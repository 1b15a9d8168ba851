package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// listedChanges is how many changed objects a rollout names. The audit log has them all.
const listedChanges = 20

// errOutdated leaves a commit to the rollout that has taken its place.
var errOutdated = errors.New("the rollout no longer speaks for its source")

// commit is the applier of what a source holds for the hub at one fetch.
type commit struct {
	source  rollout.SourceID
	spec    source.Spec
	sha     string
	objects []api.Object
	// rollout is the number of the one that fetched it. A dry run has none.
	rollout int
	dryRun  bool

	// The transaction finds these.
	held    *store.Held
	records map[objectID]store.Managed
	// byHand says, for each object in turn, what a person has done to it since a source last applied it.
	byHand  []string
	losses  []string
	leaving []api.ManagedObject
}

func (c *commit) before(ctx context.Context, tx *store.Tx) (err error) {
	c.losses, c.leaving = nil, nil
	if err := c.checkCurrent(ctx, tx); err != nil {
		return err
	}
	if c.records, err = managedIn(ctx, &tx.Queries, c.spec.Manages); err != nil {
		return err
	}
	c.byHand = make([]string, len(c.objects))
	for i, o := range c.objects {
		id := idOf(o)
		record, known := c.records[id]
		if known && record.By != c.source && record.Left.IsZero() {
			return bad("%s: %s is managed by the source %s: take it out of one of the two, and then run `slipway source sync %s`",
				o.Origin, id, fullName(record.By), c.source.Name)
		}
		state, err := stateOf(ctx, &tx.Queries, id)
		if err != nil {
			return err
		}
		c.byHand[i] = doneByHand(record, state)
	}
	return nil
}

// checkCurrent refuses a fetch that was made under settings, and so with rights, that the source no longer has.
func (c *commit) checkCurrent(ctx context.Context, tx *store.Tx) error {
	if c.dryRun {
		return nil
	}
	r, err := tx.Rollout(ctx, c.source.Rollout(c.rollout))
	if err != nil {
		return err
	}
	src, err := tx.Source(ctx, c.source)
	if err != nil {
		return err
	}
	if !r.AwaitsVersion() || src.Removed || src.Managing.Rollout > c.rollout || !planner.FetchAlike(src.Source, r.Source) {
		return errOutdated
	}
	c.held = src.Managing.Held
	return nil
}

// doneByHand compares an object's state, which is empty if it does not exist, with its record, which is zero if it has none.
func doneByHand(record store.Managed, state digest.Digest) string {
	switch {
	case state == record.State, state == "" && !record.Left.IsZero():
		return ""
	case state == "":
		return "was removed by hand, and would be made again"
	case record.State == "":
		return "was made by hand, and would be replaced"
	default:
		return "was changed by hand, and would be replaced"
	}
}

func (c *commit) after(ctx context.Context, tx *store.Tx, applied *api.Applied) error {
	c.losses = c.lossesOf(*applied)
	var agreedBy string
	if c.held != nil && c.held.ID == c.heldID() {
		agreedBy = c.held.AgreedBy
	}
	if len(c.losses) > 0 && agreedBy == "" && !c.dryRun {
		return c.needsAgreement()
	}
	if err := c.record(ctx, tx); err != nil || c.dryRun {
		return err
	}
	if err := c.audit(ctx, tx, *applied, agreedBy); err != nil {
		return err
	}
	err := tx.ChangeRollout(ctx, c.source.Rollout(c.rollout), func(r *rollout.Rollout) error {
		// An attempt that is repeated finds nothing left to change.
		r.Applied = cmp.Or(r.Applied, c.summary(*applied))
		return nil
	})
	if err != nil {
		return err
	}
	return tx.ChangeSource(ctx, c.source, func(src *store.Source) error {
		src.Managing = store.Managing{Rollout: c.rollout}
		return nil
	})
}

// lossesOf lists what apply would ask or warn a person about, and what it would undo of a person's work.
func (c *commit) lossesOf(applied api.Applied) []string {
	losses := slices.Clone(applied.Warnings)
	overwritten := map[objectID]bool{}
	for i, o := range applied.Objects {
		if id := (objectID{o.Workspace, o.Kind, o.Name}); o.Result != api.Unchanged && c.byHand[i] != "" {
			losses, overwritten[id] = append(losses, id.String()+" "+c.byHand[i]), true
		}
	}
	for _, change := range applied.Settings {
		id := objectID{change.Workspace, "Source", change.Source}
		// Two branches that name each other would be applied in turn for ever.
		movesItself := change.Workspace == c.source.Workspace && change.Source == c.source.Name &&
			slices.Contains([]string{"branch", "revision", "paths", "bundles"}, change.Setting)
		if change.Loses || overwritten[id] || movesItself {
			losses = append(losses, id.String()+": "+change.String())
		}
	}
	return losses
}

func (c *commit) heldID() string {
	parts := append([]string{c.sha, string(c.spec.Upload)}, c.losses...)
	return string(digest.Of([]byte(strings.Join(parts, "\n"))))
}

func (c *commit) needsAgreement() error {
	faults := []error{planner.ErrHeld, problem.Problem{
		Severity: problem.Error, Message: "nothing was applied, since the commit would drop a safeguard, or undo what a person did",
		Fix: fmt.Sprintf("mend it, or have an admin run `slipway source agree %s --workspace %s`", c.source.Name, c.source.Workspace),
	}}
	for _, loss := range c.losses {
		faults = append(faults, problem.Problem{Severity: problem.Error, Message: loss})
	}
	return errors.Join(faults...)
}

// noteRefusal runs after the commit's own transaction has been rolled back.
func (c *commit) noteRefusal(ctx context.Context, tx *store.Tx) error {
	entry := c.auditEntry(c.source.Workspace, when(len(c.losses) > 0, "needs agreement"))
	entry.Result = store.AuditRefused
	if err := tx.Audit(ctx, &entry); err != nil {
		return err
	}
	return tx.ChangeSource(ctx, c.source, func(src *store.Source) error {
		if src.Managing.Rollout > c.rollout {
			return nil
		}
		if src.Managing = (store.Managing{Rollout: c.rollout}); len(c.losses) > 0 {
			src.Managing.Held = &store.Held{ID: c.heldID(), Commit: c.sha, Losses: c.losses}
		}
		return nil
	})
}

// record notes the objects as this source's, and those of its own that the commit lacks as having left.
func (c *commit) record(ctx context.Context, tx *store.Tx) error {
	present := map[objectID]bool{}
	for _, o := range c.objects {
		id := idOf(o)
		state, err := stateOf(ctx, &tx.Queries, id)
		if err != nil {
			return err
		}
		present[id] = true
		if record := (store.Managed{Kind: id.kind, Name: id.name, By: c.source, State: state}); record != c.records[id] {
			if err := store.ManagedObjects.Put(ctx, tx, id.workspace, record.Key(), record); err != nil {
				return err
			}
		}
	}
	for _, id := range sortedIDs(c.records) {
		if record := c.records[id]; record.By == c.source && !present[id] {
			if err := c.recordLeaving(ctx, tx, id, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *commit) recordLeaving(ctx context.Context, tx *store.Tx, id objectID, record store.Managed) error {
	switch state, err := stateOf(ctx, &tx.Queries, id); {
	case err != nil:
		return err
	case state == "":
		return store.ManagedObjects.Delete(ctx, tx, id.workspace, record.Key())
	case !record.Left.IsZero():
		return nil
	}
	record.Left, record.LeftIn = time.Now().UTC(), c.sha
	c.leaving = append(c.leaving, managedView(id, record))
	return store.ManagedObjects.Put(ctx, tx, id.workspace, record.Key(), record)
}

// audit adds an entry to the log of each workspace in which the commit changes something.
func (c *commit) audit(ctx context.Context, tx *store.Tx, applied api.Applied, agreedBy string) error {
	for _, workspace := range c.spec.Manages {
		var left []string
		for _, o := range c.leaving {
			if o.Workspace == workspace {
				left = append(left, o.Kind+" "+o.Name+" left Git")
			}
		}
		changed := slices.ContainsFunc(applied.Objects, func(o api.AppliedObject) bool { return o.Workspace == workspace && o.Result != api.Unchanged })
		if !changed && len(left) == 0 {
			continue
		}
		entry := c.auditEntry(workspace, when(agreedBy != "", "agreed by "+agreedBy), when(changed, describeAnswer(applied, workspace)), strings.Join(left, ", "))
		if err := tx.Audit(ctx, &entry); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) auditEntry(workspace string, details ...string) store.AuditEntry {
	return store.AuditEntry{
		By: managerOf(c.source, c.spec).by, Workspace: workspace, Action: actions[api.ApplyObjects], Result: store.AuditDone,
		Detail: detail(append([]string{when(c.sha != "", "commit "+c.sha)}, details...)...),
	}
}

// summary reads like "created Source fleet-default/shop, ClusterGroup fleet-default/old left Git".
func (c *commit) summary(applied api.Applied) string {
	var changes []string
	for _, o := range applied.Objects {
		if o.Result != api.Unchanged {
			changes = append(changes, string(o.Result)+" "+objectID{o.Workspace, o.Kind, o.Name}.String())
		}
	}
	for _, o := range c.leaving {
		changes = append(changes, objectID{o.Workspace, o.Kind, o.Name}.String()+" left Git")
	}
	if more := len(changes) - listedChanges; more > 0 {
		changes = append(changes[:listedChanges], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(changes, ", ")
}

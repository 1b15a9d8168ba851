package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// An object that stays repaired for this long is not being fought over.
const truce = 30 * time.Second

var repairing = backoff.Policy{First: time.Second, Max: 5 * time.Minute}

// Restore writes an object, and returns the API server's answer.
type Restore func(*unstructured.Unstructured) (*unstructured.Unstructured, error)

// Correction is one attempt to put an object back.
type Correction struct {
	// Drift is what was wrong.
	Drift wire.ObjectStatus
	// Restored is the object as it was written, unless there is Err, which may be drift.ErrExempt.
	Restored *unstructured.Unstructured
	Err      error
}

// Repair restores each drifted object whose turn has come. One that drifts
// again and again gets its turn ever more rarely.
func (m *Monitor) Repair(ctx context.Context, restore Restore) []Correction {
	var all []Correction
	for _, o := range m.objects {
		if o.drifted() && !o.exempt && !time.Now().Before(o.repairAt) {
			all = append(all, m.correct(ctx, o, restore))
		}
	}
	return all
}

// RepairAll is Repair for a person who waits. It takes no watch's word, waits
// for no turn, and accounts for each object that is exempt or cannot be compared.
func (m *Monitor) RepairAll(ctx context.Context, restore Restore) []Correction {
	var all []Correction
	for _, o := range m.objects {
		o.reread = true
		m.judge(ctx, o)
		switch {
		case o.judgeErr != nil:
			all = append(all, Correction{Drift: o.status("it cannot be compared", nil), Err: o.judgeErr})
		case o.drifted() && o.exempt:
			all = append(all, Correction{Drift: o.driftStatus(), Err: drift.ErrExempt})
		case o.drifted():
			all = append(all, m.correct(ctx, o, restore))
		}
	}
	return all
}

func (m *Monitor) correct(ctx context.Context, o *object, restore Restore) Correction {
	c := Correction{Drift: o.difference()}
	c.Restored, c.Err = m.putBack(ctx, o, restore)
	o.repairErr, o.judged = c.Err, false
	if errors.Is(c.Err, drift.ErrExempt) {
		o.repairErr, o.reread = nil, true // The watch has yet to bring the annotation.
	}
	o.repairs++
	o.repairedAt = time.Now()
	o.repairAt = o.repairedAt.Add(repairing.Delay(o.repairs))
	return c
}

func (m *Monitor) putBack(ctx context.Context, o *object, restore Restore) (*unstructured.Unstructured, error) {
	desired, err := o.desired.unpack()
	if err != nil {
		return nil, err
	}
	var live *unstructured.Unstructured
	if !o.missing {
		if live, err = m.read(ctx, o, false); err != nil {
			return nil, fmt.Errorf("read it: %w", err)
		}
	}
	restored, err := restore(drift.Correction(desired, live, m.patches(o)))
	if err != nil {
		return nil, err
	}
	o.feed.Put(restored)
	// It is whole as of this answer, so any later drift is a new one.
	o.missing, o.changes = false, nil
	return restored, nil
}

// difference says how a drifted object differs.
func (o *object) difference() wire.ObjectStatus {
	if o.missing {
		return o.status(Missing, nil)
	}
	details := make([]string, len(o.changes))
	for i, change := range o.changes {
		details[i] = change.String()
	}
	return o.status("it differs from the release", details)
}

// driftStatus is difference, and why that has not been corrected.
func (o *object) driftStatus() wire.ObjectStatus {
	status := o.difference()
	switch {
	case o.exempt:
		status.Message += ", and " + o.exemption()
	case o.repairErr != nil:
		status.Message += ", and cannot be repaired: " + o.repairErr.Error()
	case o.repairs > 2:
		status.Message += ", and something keeps undoing its repair"
	}
	return status
}

func (o *object) exemption() string {
	if o.exemptWhy == "" {
		return "is exempt from correction"
	}
	return "is exempt from correction (" + o.exemptWhy + ")"
}

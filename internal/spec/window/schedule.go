package window

import (
	"errors"
	"fmt"
	"time"

	"github.com/reugn/go-quartz/quartz"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Schedule is Fleet's Schedule: its clusters are paused, except for Duration
// after each time that Cron fires.
type Schedule struct {
	Name string `json:"name"`
	// Cron is in Quartz's form, with seconds first.
	Cron     string            `json:"cron"`
	Duration duration.Duration `json:"duration"`
	// Location is an IANA name. Empty means UTC.
	Location string          `json:"location,omitempty"`
	Targets  []target.Target `json:"targets,omitempty"`
}

// Validate names the first field that is wrong, as Fleet spells it.
func (s Schedule) Validate() error {
	if s.Duration <= 0 {
		return errors.New("duration: say how long the window stays open, like 2h")
	}
	for i, t := range s.Targets {
		if err := t.Validate(); err != nil {
			return fmt.Errorf("targets.clusters[%d].%w", i, err)
		}
	}
	_, err := s.trigger()
	return err
}

func (s Schedule) trigger() (*quartz.CronTrigger, error) {
	zone, err := location("location", s.Location)
	if err != nil {
		return nil, err
	}
	trigger, err := quartz.NewCronTriggerWithLoc(s.Cron, zone)
	if err != nil {
		return nil, fmt.Errorf("schedule: %w: write it with seconds first, like \"0 0 22 * * *\"", err)
	}
	return trigger, nil
}

// Open is false for a schedule that is invalid or never fires again.
func (s Schedule) Open(now time.Time) bool {
	trigger, err := s.trigger()
	if err != nil {
		return false
	}
	fired, err := trigger.NextFireTime(now.Add(-s.Duration.Std()).UnixNano())
	return err == nil && fired <= now.UnixNano()
}

// Opens returns when the schedule next fires, or zero if it never does.
func (s Schedule) Opens(now time.Time) time.Time {
	trigger, err := s.trigger()
	if err != nil {
		return time.Time{}
	}
	fires, err := trigger.NextFireTime(now.UnixNano())
	if err != nil {
		return time.Time{}
	}
	return time.Unix(0, fires).UTC()
}

// NextFiring returns when one of a cluster's schedules next opens, if any ever does.
func NextFiring(now time.Time, schedules []Schedule, cluster target.Cluster) (next time.Time, ok bool) {
	for _, s := range schedules {
		if !target.Any(s.Targets, cluster) {
			continue
		}
		if opens := s.Opens(now); !opens.IsZero() && (!ok || opens.Before(next)) {
			next, ok = opens, true
		}
	}
	return next, ok
}

// Closed returns a test of whether the schedules pause a cluster at this
// moment: some match it, and none of those is open.
func Closed(now time.Time, schedules []Schedule) func(target.Cluster) bool {
	var open, closed []target.Target
	for _, s := range schedules {
		if s.Open(now) {
			open = append(open, s.Targets...)
		} else {
			closed = append(closed, s.Targets...)
		}
	}
	return func(c target.Cluster) bool { return target.Any(closed, c) && !target.Any(open, c) }
}

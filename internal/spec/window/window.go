// Package window decides when deploying is allowed: weekly windows, dated
// freezes, and Fleet's cron schedules.
package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Minimal images have no time zone database.
)

// Window opens on some days of the week, between two times of day.
type Window struct {
	// Days are those on which it opens, such as "Mon". Empty means every day.
	Days []string `json:"days,omitempty"`
	// From and To read like "09:00". A To that is not after From is on the next day.
	From string `json:"from"`
	To   string `json:"to"`
	// TimeZone is an IANA name. Empty means UTC.
	TimeZone string `json:"timeZone,omitempty"`
}

// Freeze forbids deploying from one moment up to another.
type Freeze struct {
	// From and To read like "2026-12-24" or "2026-12-24T18:00". A To with no
	// time includes that whole day.
	From     string `json:"from"`
	To       string `json:"to"`
	TimeZone string `json:"timeZone,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// span is the time from start up to, but not including, end.
type span struct{ start, end time.Time }

// Validate names the first field that is wrong.
func (w Window) Validate() error {
	_, err := w.next(time.Time{})
	return err
}

// Validate names the first field that is wrong.
func (f Freeze) Validate() error {
	_, err := f.span()
	return err
}

// NextOpen returns the first moment, now or later, that is in no freeze and in
// one of the windows, if there are any.
func NextOpen(now time.Time, windows []Window, freezes []Freeze) (time.Time, error) {
	for {
		at, err := nextWindow(now, windows)
		if err != nil {
			return time.Time{}, err
		}
		now = at
		for _, f := range freezes {
			frozen, err := f.span()
			if err != nil {
				return time.Time{}, err
			}
			if !now.Before(frozen.start) && now.Before(frozen.end) {
				now = frozen.end
			}
		}
		// Each further turn has left a freeze behind for good.
		if now.Equal(at) {
			return now, nil
		}
	}
}

func nextWindow(now time.Time, windows []Window) (time.Time, error) {
	first := now
	for i, w := range windows {
		at, err := w.next(now)
		if err != nil {
			return time.Time{}, err
		}
		if i == 0 || at.Before(first) {
			first = at
		}
	}
	return first, nil
}

func (w Window) next(now time.Time) (time.Time, error) {
	zone, err := location("timeZone", w.TimeZone)
	if err != nil {
		return time.Time{}, err
	}
	days, err := weekdays(w.Days)
	if err != nil {
		return time.Time{}, err
	}
	from, err := time.Parse("15:04", w.From)
	if err != nil {
		return time.Time{}, fmt.Errorf("from: %q is not a time of day: write it like \"09:00\"", w.From)
	}
	to, err := time.Parse("15:04", strings.Replace(w.To, "24:00", "00:00", 1))
	if err != nil {
		return time.Time{}, fmt.Errorf("to: %q is not a time of day: write it like \"17:30\"", w.To)
	}
	overnight := 0
	if !to.After(from) {
		overnight = 1
	}
	year, month, today := now.In(zone).Date()
	for day := today - 1; ; day++ { // Yesterday's window may still be open.
		start := time.Date(year, month, day, from.Hour(), from.Minute(), 0, 0, zone)
		end := time.Date(year, month, day+overnight, to.Hour(), to.Minute(), 0, 0, zone)
		weekday := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Weekday()
		switch {
		case len(days) > 0 && !slices.Contains(days, weekday), !now.Before(end):
		case now.Before(start):
			return start, nil
		default:
			return now, nil
		}
	}
}

func weekdays(names []string) ([]time.Weekday, error) {
	days := make([]time.Weekday, len(names))
	for i, name := range names {
		for !strings.EqualFold(name, days[i].String()) && !strings.EqualFold(name, days[i].String()[:3]) {
			if days[i]++; days[i] > time.Saturday {
				return nil, fmt.Errorf("days: %q is not a day: write each like Mon", name)
			}
		}
	}
	return days, nil
}

func (f Freeze) span() (span, error) {
	zone, err := location("timeZone", f.TimeZone)
	if err != nil {
		return span{}, err
	}
	from, err := parseDate("from", f.From, zone)
	if err != nil {
		return span{}, err
	}
	to, err := parseDate("to", f.To, zone)
	if err != nil {
		return span{}, err
	}
	if !to.end.After(from.start) {
		return span{}, errors.New("to: the freeze ends before it begins")
	}
	return span{from.start, to.end}, nil
}

// parseDate returns a whole day for a date, and an empty span for a moment.
func parseDate(field, text string, zone *time.Location) (span, error) {
	if day, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil {
		return span{day, day.AddDate(0, 0, 1)}, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02 15:04", time.RFC3339} {
		if at, err := time.ParseInLocation(layout, text, zone); err == nil {
			return span{at, at}, nil
		}
	}
	return span{}, fmt.Errorf("%s: %q is not a date: write it like \"2026-12-24\" or \"2026-12-24T18:00\"", field, text)
}

func location(field, name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// "Local" would mean something else on each worker.
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%s: %q is not a time zone: write it like Europe/Berlin", field, name)
	}
	return zone, nil
}

package verdict

import (
	"regexp"
	"strconv"
	"time"
)

// The Helms are no control for the time of rendering, since both often render in the same second.

// moment matches a date with a time of day, with or without separators, or a Unix time.
var moment = regexp.MustCompile(
	`(20\d\d)-?(\d\d)-?(\d\d)[T _-]?\d\d[:-]?\d\d[:-]?\d\d(?:\.\d+)?(?: \S+ \w+ m=\+[\d.]+)?|\b\d{10}\b`)

// withoutClock returns the round with a word in place of each time that is within a day or so of the comparison.
func withoutClock(round Round, started time.Time) Round {
	mask := func(text string) string {
		return moment.ReplaceAllStringFunc(text, func(match string) string {
			// The margin covers every time zone.
			if dayOf(match).Sub(started).Abs() > 48*time.Hour {
				return match
			}
			return "<now>"
		})
	}
	for _, state := range []*State{&round.Slipway, &round.Helm3, &round.Helm4} {
		*state = state.renamed(func(key Key) Key {
			key.Name = mask(key.Name)
			return key
		})
		for key, fields := range state.Objects {
			masked := make(Fields, len(fields))
			for field, value := range fields {
				masked[field] = mask(value)
			}
			state.Objects[key] = masked
		}
	}
	return round
}

// dayOf returns about when a match of moment is, or the zero time if it is no date.
func dayOf(match string) time.Time {
	parts := moment.FindStringSubmatch(match)
	if parts[1] == "" {
		seconds, _ := strconv.ParseInt(match, 10, 64)
		return time.Unix(seconds, 0)
	}
	day, _ := time.Parse("20060102", parts[1]+parts[2]+parts[3])
	return day
}

// Package duration is a time.Duration that files and JSON spell as "1m30s".
package duration

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time that is never negative.
type Duration time.Duration

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string { return d.Std().String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time: write it like 30s, 10m or 72h", text)
	}
	*d = Duration(parsed)
	return nil
}

// ParseTyped reads a length of time that a person has typed, which may be in days.
func ParseTyped(text string) (Duration, error) {
	hours := text
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 32); err == nil {
			hours = strconv.FormatUint(24*days, 10) + "h"
		}
	}
	var d Duration
	if d.UnmarshalText([]byte(hours)) != nil {
		return 0, fmt.Errorf("%q is not a length of time: write it like 30s, 10m, 12h or 7d", text)
	}
	return d, nil
}

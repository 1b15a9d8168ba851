package starter

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/duration"
)

// arguments accepts from least to most arguments, and otherwise shows the usage line.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("%q is one argument too many: %s", args[most], cmd.UseLine())
		}
		for _, arg := range args {
			if arg == "" {
				return fmt.Errorf("an argument is empty: %s", cmd.UseLine())
			}
		}
		return nil
	}
}

// noEmptyFlags refuses what an unset shell variable leaves behind. Taken as left
// out, --ref "" would deploy another branch, and --cluster "" undo everywhere.
func noEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		empty := flag.Value.Type() == "string" && flag.Value.String() == ""
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			empty = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if empty {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("%q is not a command: did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
	}
	return fmt.Errorf("%q is not a command", args[0])
}

// parseLabels reads KEY=VALUE pairs. One entry may hold several, with commas between.
func parseLabels(entries []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, entry := range entries {
		for pair := range strings.SplitSeq(entry, ",") {
			key, value, ok := strings.Cut(pair, "=")
			if !ok {
				return nil, usagef("%q is not a label: write it like env=prod", pair)
			}
			if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
				return nil, usagef("%q is not a valid label: %s", pair, faults[0])
			}
			if earlier, ok := labels[key]; ok && earlier != value {
				return nil, usagef("the label %s is given twice, as %q and %q: keep one", key, earlier, value)
			}
			labels[key] = value
		}
	}
	return labels, nil
}

// durationValue is a flag's length of time, which may be in days, and cannot be negative.
type durationValue struct{ *duration.Duration }

func durationFlag(cmd *cobra.Command, into *duration.Duration, name string, initial time.Duration, usage string) {
	*into = duration.Duration(initial)
	cmd.Flags().Var(durationValue{into}, name, usage)
}

func (d durationValue) Set(text string) (err error) {
	*d.Duration, err = duration.ParseTyped(text)
	return err
}

func (d durationValue) Type() string { return "DURATION" }

// String gives 30m for 30m0s, and nothing for zero, which help then leaves out.
func (d durationValue) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(strings.TrimPrefix(d.Duration.String(), "0s"))
}

// momentValue is a flag's time.
type momentValue struct{ *time.Time }

func (m momentValue) Set(text string) (err error) {
	*m.Time, err = parseMoment(text, time.Now())
	return err
}

func (m momentValue) Type() string { return "TIME" }

// String gives nothing for zero, which help then leaves out.
func (m momentValue) String() string {
	if m.IsZero() {
		return ""
	}
	return m.Format(time.RFC3339)
}

// parseMoment reads a time, which is in now's zone unless it has its own, or how long ago that was.
func parseMoment(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	var ago duration.Duration
	if (durationValue{&ago}).Set(text) != nil || ago == 0 {
		return time.Time{}, fmt.Errorf("%q is not a time: write it like 2027-01-31T09:00, or how long ago it was, like 2h or 3d", text)
	}
	return now.Add(-ago.Std()), nil
}

// Package program holds what Slipway's three programs do alike: flags that the
// environment can set, and logs.
package program

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	_ "time/tzdata" // The images have no time zones, and schedules and charts name them.

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The annotations of flags.
const (
	aliasKey        = "slipway.dev/alias"
	alternativesKey = "slipway.dev/alternatives"
)

// Variable returns SLIPWAY_CHECK_IN_INTERVAL for check-in-interval.
func Variable(name string) string {
	return "SLIPWAY_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// VariableOf returns the variable that sets a flag.
func VariableOf(flag *pflag.Flag) string {
	if alias := flag.Annotations[aliasKey]; len(alias) > 0 {
		return Variable(alias[0])
	}
	return Variable(flag.Name)
}

// Alias makes a flag's variable from another name than the flag's.
func Alias(flag *pflag.Flag, name string) { annotate(flag, aliasKey, name) }

// Alternatives marks flags of which one, on the command line, outranks the variables of all.
func Alternatives(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		annotate(cmd.Flags().Lookup(name), alternativesKey, names...)
	}
}

func annotate(flag *pflag.Flag, key string, values ...string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = values
}

// BindEnv sets each flag that the command line left out from its variable, and
// so marks it as changed. Call it once the flags are parsed. A repeatable flag's
// variable holds a value per line.
func BindEnv(cmd *cobra.Command) error {
	flags := cmd.Flags()
	var open []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		outranked := flag.Changed || slices.ContainsFunc(flag.Annotations[alternativesKey], flags.Changed)
		if !outranked && flag.Name != "help" && flag.Name != "version" {
			open = append(open, flag)
		}
	})
	var errs []error
	for _, flag := range open {
		for _, value := range valuesIn(os.Getenv(VariableOf(flag)), flag) {
			// The flag's own error would quote the value, which may be a secret.
			if flags.Set(flag.Name, value) != nil {
				errs = append(errs, fmt.Errorf("%s is not a valid %s for --%s", VariableOf(flag), flag.Value.Type(), flag.Name))
			}
		}
	}
	return errors.Join(errs...)
}

func valuesIn(text string, flag *pflag.Flag) []string {
	switch _, repeatable := flag.Value.(pflag.SliceValue); {
	case text == "":
		return nil
	case repeatable:
		return strings.Split(strings.TrimSpace(text), "\n")
	default:
		return []string{text}
	}
}

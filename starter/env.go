package starter

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway-cd/slipway/internal/base/program"
)

// variable names a flag's variable after an alias, and says so in its help. It is
// for a flag that shares its name with another command's, but not its meaning.
func variable(cmd *cobra.Command, name, alias string) {
	flag := cmd.Flags().Lookup(name)
	program.Alias(flag, alias)
	flag.Usage += " [$" + program.VariableOf(flag) + "]"
}

// bindEnv notes which flags the command line gave, and sets the rest from their variables.
func (a *app) bindEnv(cmd *cobra.Command) error {
	a.given = map[string]bool{}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		a.given[flag.Name] = true
		if cmd.Root().PersistentFlags().Lookup(flag.Name) != nil {
			a.globals = append(a.globals, "--"+flag.Name, flag.Value.String())
		}
	})
	return program.BindEnv(cmd)
}

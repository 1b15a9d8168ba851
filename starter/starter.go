// Package starter is the slipway command line. Each command has a file here,
// which reads its flags and calls the hub; how answers look is in internal/view.
// Results go to stdout, and progress to stderr.
package starter

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/base/version"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Main runs the command that os.Args names, and returns its exit code: 0 done,
// 1 failed or not finished in time, 2 bad usage or input, 3 waiting for approval.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends even a command that is not listening.
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	a.interactive = term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
	return a.run(ctx, os.Args[1:])
}

// app is what all commands share.
type app struct {
	stdin io.Reader
	// out takes results, and log everything else.
	out, log *screen.Screen

	// interactive means that a person can answer on stdin.
	interactive, stdinUsed bool

	workspace, config, caFile string
	// reason and confirmation are the --reason and -o that changing gives a command.
	reason       string
	confirmation output
	// given holds the flags that the command line gave, and no variable.
	given map[string]bool
	// globals repeats those of them that all commands take.
	globals []string
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{stdin: stdin, out: screen.New(stdout), log: screen.New(stderr)}
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(noEmptyFlags(cmd), a.bindEnv(cmd))
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !parsed {
		err = usagef("%w\nSee `%s --help`.", program.Usage(err), cmd.CommandPath())
	}
	if err == nil {
		err = a.out.Err()
	}
	return a.exit(ctx, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := group("slipway", "Roll Git repositories out to a fleet of Kubernetes clusters")
	root.Long = `Slipway rolls Git repositories out to a fleet of Kubernetes clusters.

Results go to stdout and progress to stderr. Every flag has a variable, such as
SLIPWAY_WORKSPACE for --workspace. SLIPWAY_TOKEN, from 'slipway token create',
takes the place of a config file.

Exit codes: 0 done, 1 failed or not finished in time, 2 bad usage or input,
3 waiting for approval.`
	root.Example = `  slipway cluster add eu-1 --label env=prod
  slipway deploy https://github.com/acme/shop --selector env=prod
  slipway status`
	root.Version = version.String()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", a.out.Width)))
	root.SetOut(a.out)
	root.SetErr(a.log)

	flags := root.PersistentFlags()
	flags.StringVarP(&a.workspace, "workspace", "w", "default", "the `NAME` of the workspace")
	flags.StringVar(&a.config, "config", "", "the `FILE` with the hub's address, CA and token (default: that of login, else a local worker's admin.yaml)")
	flags.StringVar(&a.caFile, "ca-file", "", "a PEM `FILE` of more CAs to trust, for a proxy that ends TLS")

	root.AddCommand(
		a.changing(a.deployCommand()), a.planCommand(), a.statusCommand(), a.uiCommand(), a.rolloutCommand(),
		a.changing(a.promoteCommand()), a.changing(a.rollbackCommand()), a.changing(a.pinCommand()), a.changing(a.unpinCommand()),
		a.changing(a.repairCommand()), a.releaseCommand(),
		a.sourceCommand(), a.clusterCommand(), a.groupCommand(), a.scheduleCommand(), a.policyCommand(), a.workspaceCommand(), a.credentialCommand(),
		a.changing(a.applyCommand()), a.exportCommand(), a.changing(a.deleteCommand()),
		a.loginCommand(), a.changing(a.logoutCommand()), a.whoamiCommand(), a.providerCommand(), a.sessionCommand(),
		a.tokenCommand(), a.auditCommand(), a.renderCommand(), a.lintCommand(), a.healthCommand(),
	)
	return root
}

// group returns a command that only holds others. Cobra alone would answer a
// misspelt subcommand with help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args:                       noSubcommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

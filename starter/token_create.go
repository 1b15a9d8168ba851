package starter

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

var roles = []string{
	string(api.RoleViewer), string(api.RolePlanner), string(api.RoleApprover), string(api.RoleDeployer), string(api.RoleAdmin), string(api.RoleEnrol),
}

func (a *app) tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Create a token, and print it",
		Long: `Create a token, and print it, alone, on stdout. It holds the hub's address and
CA, so SLIPWAY_TOKEN is all that a CI job needs. It reaches no further, and
lasts no longer, than the token that creates it. A signed-in admin's last for
at most 90 days.

A viewer reads. A planner also plans a ref of a source, without any secret. An
approver also opens gates. A deployer does both, and deploys and steers
rollouts. An admin also manages clusters, credentials, windows and tokens. An
enrolment token is a join token for any number of clusters, which get its labels.`,
		Example: `  slipway token create ci --role deployer --workspace shop
  slipway token create pulls --role planner --source shop --source 'shop-*'
  slipway token create ana --role admin --scope shop,search --ttl 30d -o config
  slipway token create stores --role enrol --label kind=store`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	role := flags.String("role", "", "what it may do: the `ROLE` viewer, planner, approver, deployer, admin or enrol")
	completeFlag(cmd, "role", cobra.FixedCompletions(roles, cobra.ShellCompDirectiveNoFileComp))
	scope := flags.StringSlice("scope", nil, "the `WORKSPACES` that it works in, with commas between (default: that of --workspace)")
	everywhere := flags.Bool("all-workspaces", false, "let it work in all workspaces, later ones too")
	variable(cmd, "all-workspaces", "token-all-workspaces")
	program.Alternatives(cmd, "scope", "all-workspaces")
	sources := flags.StringSlice("source", nil, "a `GLOB` of the only sources that it works on (repeatable; default: all)")
	variable(cmd, "source", "token-source")
	entries := flags.StringArray("label", nil, "a label of the clusters that it enrols, as `KEY=VALUE` (repeatable)")
	variable(cmd, "label", "token-label")
	ttl := flags.String("ttl", "", "its `LIFETIME`, such as 12h, 30d or never (default: 90d, or what is left of yours)")
	variable(cmd, "ttl", "token-ttl")
	out := outputFlag(cmd, formatConfig)

	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) (err error) {
		in := api.NewToken{Name: args[0], Role: api.Role(*role), Workspaces: *scope, AllWorkspaces: *everywhere, Sources: *sources}
		switch {
		case !slices.Contains(roles, *role):
			return usagef("say what the token may do: give --role with one of %s", strings.Join(roles, ", "))
		case in.AllWorkspaces && len(in.Workspaces) > 0:
			return usagef("give only one of --scope and --all-workspaces")
		case in.Role == api.RoleEnrol && out.format == formatConfig:
			return usagef("an enrolment token is for slipway-agent --join, and makes no config: leave out -o config")
		case !in.AllWorkspaces && len(in.Workspaces) == 0:
			in.Workspaces = []string{a.workspace}
		}
		if in.Labels, err = parseLabels(*entries); err != nil {
			return err
		}
		if in.TTL, in.Forever, err = parseLifetime(*ttl); err != nil {
			return err
		}
		token, err := h.CreateToken(ctx, in)
		if err != nil {
			return err
		}
		a.sayf("Created token %s, with the role %s.", token.Name, token.Grant())
		return a.printIssued(out, token)
	})
	return cmd
}

// parseLifetime reads a length of time, which may be in days, or "never".
func parseLifetime(text string) (ttl duration.Duration, forever bool, err error) {
	if text == "" || text == "never" {
		return 0, text == "never", nil
	}
	if (durationValue{&ttl}).Set(text) != nil || ttl == 0 {
		return 0, false, usagef("--ttl %q is not a lifetime: write it like 12h, 30d or never", text)
	}
	return ttl, false, nil
}

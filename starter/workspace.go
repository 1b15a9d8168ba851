package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/screen"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) workspaceCommand() *cobra.Command {
	return listOnly(a, "workspace", "List the workspaces that your token works in", (*client.Client).Workspaces, view.Workspaces)
}

func (a *app) groupCommand() *cobra.Command {
	return listOnly(a, "group", "List the groups of clusters, with their members", (*client.Client).Groups, view.Groups)
}

func (a *app) scheduleCommand() *cobra.Command {
	return listOnly(a, "schedule", "List the Schedules, and whether they are open", (*client.Client).Schedules,
		func(l screen.Look, schedules []api.Schedule) string { return view.Schedules(l, time.Now(), schedules) })
}

func (a *app) policyCommand() *cobra.Command {
	return listOnly(a, "policy", "List the limits that admins have set on sources", (*client.Client).Policies, view.Policies)
}

// listOnly returns the command of a noun that can only be listed. Such things come and go with apply and delete.
func listOnly[T any](a *app, noun, short string, fetch func(*client.Client, context.Context) ([]T, error), show func(screen.Look, []T) string) *cobra.Command {
	list := &cobra.Command{Use: "list", Short: short, Example: "  slipway " + noun + " list", Args: arguments(0, 0), ValidArgsFunction: cobra.NoFileCompletions}
	out := outputFlag(list)
	list.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		items, err := fetch(h, ctx)
		switch {
		case err != nil:
			return err
		case len(items) == 0 && !out.json():
			a.sayf("Found no %s.", noun)
			return nil
		}
		return a.report(out, items, show(a.out.Look, items))
	})
	cmd := group(noun, short, list)
	cmd.Example = list.Example
	return cmd
}

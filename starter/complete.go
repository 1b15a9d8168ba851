package starter

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

const (
	completionTimeout = 2 * time.Second
	completedRollouts = 50
)

// namer asks the hub for the names that may follow args.
type namer func(ctx context.Context, h *client.Client, args []string) ([]string, error)

// complete offers a namer's names. It stays silent when the hub does.
func (a *app) complete(names namer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if a.bindEnv(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		h, err := a.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		found, _ := names(ctx, h, args)
		found = slices.DeleteFunc(found, func(name string) bool { return !strings.HasPrefix(name, prefix) })
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArgs completes each argument with the namer in its position.
func (a *app) completeArgs(namers ...namer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(namers) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(namers[len(args)])(cmd, args, prefix)
	}
}

// orFiles has the shell offer files where no name fits.
func orFiles(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		names, _ := complete(cmd, args, prefix)
		return names, cobra.ShellCompDirectiveDefault
	}
}

func clusterNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	clusters, err := h.Clusters(ctx, "")
	return namesOf(clusters, func(c api.Cluster) string { return c.Name }), err
}

func sourceNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	sources, err := h.Sources(ctx)
	return namesOf(sources, func(s api.Source) string { return s.Name }), err
}

func credentialNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	credentials, err := h.Credentials(ctx)
	return namesOf(credentials, func(c api.Credential) string { return c.Name }), err
}

func rolloutNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	rollouts, err := h.Rollouts(ctx, client.RolloutFilter{}, completedRollouts)
	return namesOf(rollouts, func(r api.Rollout) string { return cobra.CompletionWithDesc(r.Name(), string(r.State)) }), err
}

// bundleNames gives the bundles on the cluster that the first argument names.
func bundleNames(ctx context.Context, h *client.Client, args []string) ([]string, error) {
	status, err := h.Status(ctx, client.Filter{Cluster: args[0]})
	var names []string
	for _, c := range status.Clusters {
		names = append(names, namesOf(c.Releases, func(r api.ReleaseStatus) string { return r.Bundle })...)
	}
	return names, err
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

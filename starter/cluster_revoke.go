package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/starter/internal/client"
)

func (a *app) clusterRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Cut a cluster's agent off, and keep the cluster",
		Long: `Void the credential of a cluster's agent, and any unspent join token, at once and
on every worker. The cluster keeps its labels, values and assignments, and its
workloads keep running. It comes back with a new join token, or by an approved claim.`,
		Example:           "  slipway cluster revoke eu-1",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(clusterNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			if err := a.confirm(h.RevokeAgent(ctx, args[0]), "Revoked", "agent", args[0]); err != nil {
				return err
			}
			a.suggest("Let it join again with a token from", "cluster", "token", args[0])
			return nil
		}),
	}
}

package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

func (a *app) clusterAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a cluster, and print its join token",
		Long: `Add a cluster, and print its join token, alone, on stdout. The token holds the
hub's address, pins its CA, and serves one cluster.

With -o manifest, print all that runs the agent in the cluster instead, for
kubectl apply. It is the agent's Helm chart, rendered with the token.`,
		Example: `  slipway cluster add eu-1 --label env=prod --label region=eu
  slipway-agent --join "$(slipway cluster add dev)" --kubeconfig ~/.kube/config
  slipway cluster add eu-2 -o manifest --image registry.example.com/slipway-agent:v1 | kubectl apply -f -`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	entries := cmd.Flags().StringArray("label", nil, "a label of the cluster, as `KEY=VALUE` (repeatable)")
	ttl := ttlFlag(cmd)
	out := tokenOutputFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		labels, err := parseLabels(*entries)
		if err != nil {
			return err
		}
		printToken, err := a.tokenPrinter(ctx, out)
		if err != nil {
			return err
		}
		token, err := h.AddCluster(ctx, api.NewCluster{Name: args[0], Labels: labels, TTL: *ttl})
		if err != nil {
			return err
		}
		a.sayf("Added cluster %s.", args[0])
		return printToken(token)
	})
	return cmd
}

func (a *app) clusterTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Print a new join token for a cluster",
		Long: `Print a new join token, which voids the last one. Only the cluster that first
joined under the name can use it, unless --replace lets a rebuilt one in. The
name keeps its labels and values.

With -o manifest, print the agent's whole manifest again: give it the image and
the values that the agent should have.`,
		Example: `  slipway cluster token eu-1
  slipway cluster token eu-1 --replace
  slipway cluster token eu-1 -o manifest --values agent.yaml | kubectl apply -f -`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(clusterNames),
	}
	replace := cmd.Flags().Bool("replace", false, "revoke the present agent, and let a different cluster take the name")
	variable(cmd, "replace", "replace-cluster")
	ttl := ttlFlag(cmd)
	out := tokenOutputFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		printToken, err := a.tokenPrinter(ctx, out)
		if err != nil {
			return err
		}
		token, err := h.ClusterToken(ctx, args[0], api.NewJoinToken{Replace: *replace, TTL: *ttl})
		if err != nil {
			return err
		}
		return printToken(token)
	})
	return cmd
}

func ttlFlag(cmd *cobra.Command) *duration.Duration {
	var ttl duration.Duration
	durationFlag(cmd, &ttl, "ttl", 24*time.Hour, "how long the join token lasts")
	return &ttl
}

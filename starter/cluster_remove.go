package starter

import (
	"context"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) clusterRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a cluster, and revoke its agent",
		Long: `Remove a cluster, and revoke its agent. Its workloads keep running unless
--uninstall is given and the cluster is online. That lists what goes, and asks on
a terminal. Whatever is left running is named.`,
		Example: `  slipway cluster remove eu-1
  slipway cluster remove dev --uninstall`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(clusterNames),
	}
	uninstall := cmd.Flags().Bool("uninstall", false, "uninstall the cluster's releases first")
	yes := yesFlag(cmd, "the uninstall")
	var timeout duration.Duration
	timeoutFlag(cmd, &timeout)
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		var online []api.ClusterStatus
		if *uninstall {
			before, err := h.Status(ctx, client.Filter{Cluster: args[0]})
			if err != nil {
				return err
			}
			online = slices.DeleteFunc(before.Clusters, func(c api.ClusterStatus) bool { return c.State != api.ClusterOnline })
			if err := a.agreeToUninstall(ctx, *yes, online); err != nil {
				return err
			}
		}
		removed, err := h.RemoveCluster(ctx, args[0], api.Remove{Uninstall: *uninstall})
		if err != nil {
			return err
		}
		unrecorded := runningBeside(online, removed.Releases)
		if removed.Leaving {
			a.sayf("Uninstalling %s from %s.", view.Count(len(removed.Releases), "release"), args[0])
			if removed, err = a.awaitDeparture(ctx, h, args[0], timeout); err != nil {
				return err
			}
		}
		removed.Releases = append(removed.Releases, unrecorded...)
		text := "Removed cluster " + args[0] + "."
		if len(removed.Releases) > 0 {
			text += " Left running:\n" + view.Releases(a.out.Look, removed.Releases)
		}
		return a.report(out, removed, text)
	})
	return cmd
}

// runningBeside returns the releases that run beside the recorded ones, as after a restore. Nothing uninstalls those.
func runningBeside(clusters []api.ClusterStatus, recorded []api.ReleaseRef) []api.ReleaseRef {
	var others []api.ReleaseRef
	for _, c := range clusters {
		for _, r := range c.Releases {
			if r.Revision > 0 && !slices.ContainsFunc(recorded, func(ref api.ReleaseRef) bool { return ref.Release == r.Release }) {
				others = append(others, api.ReleaseRef{Source: r.Source, Bundle: r.Bundle, Release: r.Release})
			}
		}
	}
	return others
}

// awaitDeparture waits until a leaving cluster is gone. It returns the releases
// that were last seen stuck on it.
func (a *app) awaitDeparture(ctx context.Context, h *client.Client, name string, timeout duration.Duration) (api.ClusterRemoved, error) {
	ctx, cancel := waitContext(ctx, timeout)
	defer cancel()
	var stuck []api.ReleaseRef
	err := a.poll(ctx, func() (bool, error) {
		status, err := h.Status(ctx, client.Filter{Cluster: name})
		if transport.StatusOf(err) == http.StatusNotFound || err == nil && len(status.Clusters) == 0 {
			return true, nil
		} else if err != nil {
			return false, err
		}
		cluster := status.Clusters[0]
		stuck = nil
		for _, r := range cluster.Releases {
			if cluster.State != api.ClusterOnline || slices.Contains([]wire.State{wire.StateFailed, wire.StatePaused}, r.State) {
				stuck = append(stuck, api.ReleaseRef{Source: r.Source, Bundle: r.Bundle, Release: r.Release})
			}
		}
		return false, nil
	})
	if err != nil && ctx.Err() != nil {
		a.sayf("%s The removal of %s goes on.", stoppedWaiting(ctx, timeout), name)
		a.suggest("See what it waits for with", "status", name)
		return api.ClusterRemoved{}, exitFailed
	}
	return api.ClusterRemoved{Releases: stuck}, err
}

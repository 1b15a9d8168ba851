package starter

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// statusQuery is what a status command asks for.
type statusQuery struct {
	client.Filter
	states []wire.State
	// versions shows those in place of states. Image, if set, picks the releases that run it.
	versions bool
	image    *imageref.Ref
	// whole asks for every release's own digest, revision and times, which only JSON shows of a fleet.
	whole bool
}

// statusResult is what a status command prints.
type statusResult struct {
	api.Status
	// ImagesUnknown names the clusters that --image cannot rule out.
	ImagesUnknown []string `json:"imagesUnknown,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [CLUSTER [BUNDLE]]",
		Short: "Show what runs where, worst first",
		Long: `Show the fleet as a grid of clusters and bundles, worst first, or as a summary
when the grid would not fit. Name a cluster for a table of its releases. Name a
bundle too for what it waits for, since when, and what happens next.

With --versions it shows each bundle's commits, charts and images, and the
clusters that run each. With --image it lists the releases that run an image.
Leave out its registry or its tag to match any.`,
		Example: `  slipway status
  slipway status --selector env=prod --state Failed,NotReady --watch
  slipway status eu-1
  slipway status eu-1 shop-web
  slipway status --versions --bundle shop-web
  slipway status --image registry.example.com/acme/web:1.4`,
		Args:              arguments(0, 2),
		ValidArgsFunction: a.completeArgs(clusterNames, bundleNames),
	}
	known := namesOf(wire.States(), func(s wire.State) string { return string(s) })
	states := cmd.Flags().StringSlice("state", nil, "show only releases in these `STATES`: "+strings.Join(known, ", "))
	completeFlag(cmd, "state", cobra.FixedCompletions(known, cobra.ShellCompDirectiveNoFileComp))
	source := a.sourceFlag(cmd, "show only the bundles of this `SOURCE`")
	bundle := cmd.Flags().String("bundle", "", "show only the bundle with this `NAME`")
	variable(cmd, "bundle", "status-bundle")
	versions := cmd.Flags().Bool("versions", false, "show commits, charts and images in place of states")
	image := cmd.Flags().String("image", "", "show only the releases that run an `IMAGE`, as REPOSITORY[:TAG][@DIGEST] or a digest")
	variable(cmd, "image", "status-image")
	selector := cmd.Flags().StringP("selector", "l", "", "show only the clusters whose labels match a `SELECTOR`")
	variable(cmd, "selector", "status-selector")
	watch := cmd.Flags().Bool("watch", false, "keep the status up to date until Ctrl-C")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		args = append(args, "", "")
		q := statusQuery{Filter: client.Filter{Cluster: args[0], Bundle: cmp.Or(args[1], *bundle), Source: *source, Selector: *selector}, versions: *versions}
		q.whole = out.json()
		if a.given["bundle"] && q.Bundle != *bundle {
			return usagef("%s and --bundle %s name two bundles: keep one", q.Bundle, *bundle)
		}
		if *image != "" {
			ref, err := imageref.Parse(*image)
			if err != nil {
				return usagef("--image %w", err)
			}
			q.image = &ref
		}
		for _, state := range *states {
			i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, state) })
			if i < 0 {
				return usagef("--state %q is unknown: use %s", state, strings.Join(known, ", "))
			}
			q.states = append(q.states, wire.State(known[i]))
		}
		if q.Selector != "" {
			if _, err := parseSelector(q.Selector); err != nil {
				return err
			}
		}
		status, err := q.fetch(ctx, h)
		switch {
		case err != nil:
			return err
		case *watch:
			return a.watchStatus(ctx, h, q, out)
		case len(status.Clusters)+len(status.Sources) == 0 && !q.narrowed() && !out.json():
			a.noClusters()
			return nil
		}
		return a.report(out, status, a.statusText(q, status, time.Now()))
	})
	return cmd
}

func (q statusQuery) narrowed() bool {
	return q.Filter != client.Filter{} || len(q.states) > 0 || q.image != nil
}

func (q statusQuery) fetch(ctx context.Context, h *client.Client) (statusResult, error) {
	ask := h.BriefStatus
	if q.whole {
		ask = h.Status
	}
	status, err := ask(ctx, q.Filter)
	result := statusResult{Status: status}
	if len(q.states) > 0 || q.Bundle != "" {
		result.keep(func(r api.ReleaseStatus) bool { return len(q.states) == 0 || slices.Contains(q.states, r.State) })
	}
	if q.image != nil {
		result.ImagesUnknown = mayRunImage(result.Clusters, *q.image)
		result.keep(func(r api.ReleaseStatus) bool { return runsImage(r, *q.image) })
	}
	return result, err
}

// keep drops the other releases, and the clusters that are left with none.
func (s *statusResult) keep(wanted func(api.ReleaseStatus) bool) {
	for i, c := range s.Clusters {
		s.Clusters[i].Releases = slices.DeleteFunc(slices.Clone(c.Releases), func(r api.ReleaseStatus) bool { return !wanted(r) })
	}
	s.Clusters = slices.DeleteFunc(s.Clusters, func(c api.ClusterStatus) bool { return len(c.Releases) == 0 })
}

func (a *app) statusText(q statusQuery, status statusResult, now time.Time) string {
	unknown := view.ImagesUnknown(a.out.Look, status.ImagesUnknown)
	switch {
	case q.narrowed() && len(status.Clusters) == 0:
		return "Nothing matches.\n" + unknown
	case q.image != nil:
		return view.VersionOfEach(a.out.Look, status.Clusters, q.image.Matches) + unknown
	case q.versions && q.Cluster+q.Bundle != "":
		return view.VersionOfEach(a.out.Look, status.Clusters, nil)
	case q.versions:
		return view.Versions(a.out.Look, status.Clusters)
	case q.Cluster != "" && q.Bundle != "":
		return view.Bundle(a.out.Look, now, status.Clusters[0], status.Sources)
	case q.Cluster != "":
		return view.Cluster(a.out.Look, now, status.Clusters[0], status.Sources)
	default:
		return view.Fleet(a.out.Look, now, status.Status)
	}
}

// watchStatus redraws a terminal. Elsewhere it prints the status whenever it has changed.
func (a *app) watchStatus(ctx context.Context, h *client.Client, q statusQuery, out *output) error {
	var last statusResult
	first := true
	err := a.pollEvery(ctx, longestPause, func() (bool, error) {
		status, err := q.fetch(ctx, h)
		if err != nil {
			if ctx.Err() == nil {
				a.out.Print("") // What was drawn is out of date.
			}
			return false, err
		}
		now := time.Now()
		if a.out.Terminal() && !out.json() {
			a.out.Measure()
			a.out.Draw(a.statusText(q, status, now))
		} else if first || !sameStatus(last, status) {
			err = a.report(out, status, "--- "+now.Format(time.TimeOnly)+"\n"+a.statusText(q, status, now))
		}
		last, first = status, false
		return a.out.Err() != nil, err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// sameStatus overlooks check-ins that brought no news.
func sameStatus(a, b statusResult) bool {
	sameRest := reflect.DeepEqual(a.Sources, b.Sources) && slices.Equal(a.ImagesUnknown, b.ImagesUnknown)
	return sameRest && slices.EqualFunc(a.Clusters, b.Clusters, func(x, y api.ClusterStatus) bool {
		x.LastSeen = y.LastSeen
		return reflect.DeepEqual(x, y)
	})
}

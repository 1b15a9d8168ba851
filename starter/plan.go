package starter

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan (DIR | URL | SOURCE)",
		Short: "Show what a deploy would do, and change nothing",
		Long: `Show the waves of a deploy, and the releases that it would install, upgrade and
remove on each cluster. Clusters with the same changes are shown once.

Give it deploy's arguments. Or name a source and no clusters, and it uses that
source's settings, with --ref, --image, --rollout and --manages in their place if
given. For a source that manages workspaces, it also shows what the hub would get.

With the role planner, only that second form works. The hub then compares the
ref with the source's current commit, without any secret, and asks no cluster.`,
		Example: `  slipway plan ./shop --selector env=prod --diff
  slipway plan shop --ref feature/cart --diff -o markdown
  slipway plan shop --exit-code`,
		Args:              arguments(0, 1),
		ValidArgsFunction: orFiles(a.completeArgs(sourceNames)),
	}
	spec := a.specFlags(cmd)
	diff := cmd.Flags().Bool("diff", false, "compare with the clusters' live objects, Secrets masked")
	exitWithChanges := cmd.Flags().Bool("exit-code", false, "exit with 0 if nothing would change, 1 if something would, and 2 on any error")
	var timeout duration.Duration
	durationFlag(cmd, &timeout, "timeout", 10*time.Minute, "how long to wait for the plan, or 0 for as long as the hub takes")
	out := outputFlag(cmd, formatMarkdown)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		ctx, cancel := waitContext(ctx, timeout)
		defer cancel()
		var plan api.Plan
		name, preview, err := spec.preview(ctx, h, args)
		if preview.Diff = *diff; err == nil {
			plan, err = h.Plan(ctx, name, preview)
		}
		if err == nil {
			err = a.printPlan(out, plan)
		}
		switch {
		case !*exitWithChanges, errors.Is(err, exitBadInput):
			return err
		case err != nil:
			return codedError{err, exitBadInput}
		case view.Changes(plan):
			return exitFailed
		}
		return nil
	})
	return cmd
}

// preview reads plan's arguments, which describe a source or only name one.
func (f *specFlags) preview(ctx context.Context, h *client.Client, args []string) (string, api.Preview, error) {
	arg := cmp.Or(args...)
	if located := strings.ContainsAny(arg, `/\:`) || strings.HasPrefix(arg, "."); located || arg != "" && f.targets.given() > 0 {
		src, err := f.source(ctx, h, arg)
		return src.Name, api.Preview{Spec: &src.Spec, Named: f.name != ""}, err
	}
	name := cmp.Or(arg, f.name)
	switch {
	case name == "":
		return "", api.Preview{}, usagef("say what to plan: a folder, a Git URL or a source's name")
	case f.name != "" && f.name != name:
		return "", api.Preview{}, usagef("%s and --name %s name two sources: keep one, or say which clusters the folder %[1]s targets", name, f.name)
	case !f.onlyOverrides():
		return "", api.Preview{}, usagef("a plan of the source %s can change only its --ref, --image, --rollout and --manages: for more, give all of deploy's arguments", name)
	}
	images, err := f.images.parse()
	if err != nil {
		return "", api.Preview{}, err
	}
	rollout, err := f.rollout()
	return name, api.Preview{Ref: f.ref, Images: images, Rollout: rollout, Manages: f.manages}, err
}

// printPlan fails as bad input if any part of the plan could not be made.
func (a *app) printPlan(out *output, plan api.Plan) error {
	faults := cmp.Or(a.printProblems(plan.Problems), firstReleaseError(plan))
	text := view.Plan(a.out.Look, plan)
	if out.format == formatMarkdown {
		text = view.PlanMarkdown(plan)
	}
	return cmp.Or(a.report(out, plan, text), a.out.Err(), faults)
}

// firstReleaseError repeats an error of the plan for stderr, since a CI job sends the plan itself to a file.
func firstReleaseError(plan api.Plan) error {
	for _, group := range plan.Groups {
		for _, release := range group.Releases {
			if release.Error != "" {
				return usagef("cannot plan %s on %s: %s", release.Bundle, view.Names(group.Clusters), release.Error)
			}
		}
	}
	return nil
}

package starter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/screen"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// waiter shows a rollout's progress, and turns its end into an exit code.
type waiter struct {
	*app
	output             *output
	timeout            duration.Duration
	detach, requireAll bool
	// shown holds the lines of progress that a file or a pipe got last.
	shown map[string]bool
	// epilogue, if set, adds to the result of a rollout that has succeeded.
	epilogue func(api.Rollout) string
}

// waitFlags is for a command that watches a rollout.
func (a *app) waitFlags(cmd *cobra.Command) *waiter {
	w := &waiter{app: a}
	timeoutFlag(cmd, &w.timeout)
	cmd.Flags().BoolVar(&w.requireAll, "require-all", false, "fail if a cluster was offline")
	w.output = outputFlag(cmd)
	return w
}

// startFlags is for a command that starts a rollout.
func (a *app) startFlags(cmd *cobra.Command) *waiter {
	w := a.waitFlags(cmd)
	cmd.Flags().BoolVar(&w.detach, "detach", false, "print the rollout's name, and do not wait for it")
	return w
}

// wait sees a rollout through to its end.
func (w *waiter) wait(ctx context.Context, h *client.Client, r api.Rollout) error {
	if w.detach {
		w.suggest("Watch it with", "rollout", "watch", r.Name())
		return w.report(w.output, r, r.Name())
	}
	ctx, cancel := waitContext(ctx, w.timeout)
	defer cancel()
	r, err := w.watch(ctx, h, r)
	return w.conclude(ctx, h, r, err)
}

// watch shows progress until the rollout ends or needs a person. It returns the
// rollout as it was last seen, even with an error. One that brings the same as another gives way to that.
func (w *waiter) watch(ctx context.Context, h *client.Client, r api.Rollout) (api.Rollout, error) {
	told := map[string]bool{}
	w.shown = nil
	err := w.poll(ctx, func() (bool, error) {
		latest, err := h.Rollout(ctx, r.Source, r.Number, false)
		if err != nil {
			return false, err
		}
		if r = latest; r.SameAs != 0 {
			w.log.Print(view.Result(w.log.Look, r))
			r = api.Rollout{Source: r.Source, Number: r.SameAs, State: api.RolloutPending}
			return false, nil
		}
		facts := view.Facts(w.log.Look, r)
		for i, plain := range view.Facts(screen.Look{}, r) {
			if !told[plain] {
				told[plain] = true
				w.log.Print(facts[i])
			}
		}
		if r.State.Ended() || r.State == api.RolloutAwaitingApproval {
			return true, nil
		}
		w.showProgress(r)
		return false, nil
	})
	return r, err
}

// showProgress redraws a terminal. Elsewhere it prints what is new.
func (w *waiter) showProgress(r api.Rollout) {
	if !w.log.Terminal() {
		w.printNews(view.Progress(w.log.Look, time.Now(), r))
		return
	}
	w.log.Measure()
	w.log.Draw(view.Progress(w.log.Look, time.Now(), r))
}

// printNews prints the lines that were not in the text before.
func (w *waiter) printNews(text string) {
	lines := map[string]bool{}
	for line := range strings.Lines(text) {
		if lines[line] = true; !w.shown[line] {
			w.log.Print(line)
		}
	}
	w.shown = lines
}

// conclude reports on a rollout for which watch has returned.
func (w *waiter) conclude(ctx context.Context, h *client.Client, r api.Rollout, watchErr error) error {
	if watchErr != nil && ctx.Err() == nil {
		return watchErr
	}
	if r.State == api.RolloutAwaitingApproval && watchErr == nil {
		r.ToChange = w.briefChanges(ctx, h, r)
	}
	w.summarize(ctx, r, watchErr)
	if watchErr == nil && r.State == api.RolloutFailed && r.UndoneBy != 0 {
		w.log.Print("\n")
		undo, err := w.watch(ctx, h, api.Rollout{Source: r.Source, Number: r.UndoneBy, State: api.RolloutPending})
		if err != nil && ctx.Err() == nil {
			w.sayf("Cannot follow its undo: %v", err)
		} else {
			w.summarize(ctx, undo, err)
		}
	}
	if w.output.json() {
		// Without its clusters, the record is still worth printing.
		if whole, err := h.Rollout(ctx, r.Source, r.Number, true); err == nil && whole.State == r.State {
			whole.ToChange = r.ToChange
			r = whole
		}
		if err := w.printJSON(r); err != nil {
			return err
		}
	}
	switch {
	case r.State == api.RolloutAwaitingApproval && watchErr == nil:
		return exitApproval
	case r.BadInput:
		return exitBadInput
	case r.State != api.RolloutSucceeded:
		return exitFailed
	case w.requireAll && len(r.Offline) > 0:
		return fmt.Errorf("--require-all is given, and %s missed the rollout: %s", view.Count(len(r.Offline), "cluster"), view.Names(r.Offline))
	}
	return nil
}

// summarize says how a rollout stands, why, and what to do next.
func (w *waiter) summarize(ctx context.Context, r api.Rollout, watchErr error) {
	look := w.log.Look
	w.printNews(view.Waves(look, r.Waves))
	w.log.Print(view.Causes(look, r.Causes))
	if r.State == api.RolloutAwaitingApproval {
		w.log.Print(view.WaveChanges(look, r.ToChange))
		w.log.Print(view.Removals(look, r))
		w.log.Print(view.NewWarnings(look, r))
	}
	if len(r.Offline) > 0 {
		w.log.Print(look.Hang(look.Paint(screen.Notice, "Offline, to catch up when back:")+" ", strings.Join(r.Offline, ", ")))
	}
	if len(r.Paused) > 0 {
		w.log.Print(look.Hang(look.Paint(screen.Notice, "Paused or outside their schedules, to catch up later:")+" ", strings.Join(r.Paused, ", ")))
	}
	result := w.out
	if w.output.json() {
		result = w.log
	}
	result.Print(view.Result(result.Look, r))
	drifted := slices.IndexFunc(r.Causes, func(c api.Cause) bool { return c.Reason == wire.ReasonDrifted && len(c.Clusters) > 0 })
	switch {
	case r.State == api.RolloutSucceeded && w.epilogue != nil:
		result.Print(w.epilogue(r))
	case watchErr != nil:
		w.sayf("%s The rollout goes on.", stoppedWaiting(ctx, w.timeout))
		w.suggest("Watch it with", "rollout", "watch", r.Name())
	case r.State == api.RolloutAwaitingApproval:
		if r.Quorum != nil {
			w.sayf("Approvals: %s.", view.Quorum(r.Quorum))
		}
		w.suggestApproval("Approve it with", r)
	case r.State == api.RolloutSuperseded:
		w.suggest("Watch the newer one with", "rollout", "watch", r.Source)
	case r.State == api.RolloutFailed && r.UndoneBy == 0 && drifted >= 0:
		w.suggest("Put what is missing back with", "repair", r.Causes[drifted].Clusters[0], r.Causes[drifted].Bundle)
	case r.State == api.RolloutFailed && r.UndoneBy == 0 && len(r.Causes) > 0 && bringsVersion(r):
		w.suggest("Deploy a fix, or try again with", "rollout", "retry", r.Name())
		w.suggestUndo(r)
	}
}

func (w *waiter) suggestUndo(r api.Rollout) {
	if c := r.Changes; c.Install+c.Upgrade+c.Remove+c.Broken == 0 {
		w.suggest("It changed nothing. Find the rollout to undo with", "rollout", "list", r.Source)
		return
	}
	w.suggest("Go back with", "rollout", "undo", r.Name())
}

// bringsVersion reports whether a rollout is of a kind that can be retried and undone.
func bringsVersion(r api.Rollout) bool {
	return slices.Contains([]api.RolloutKind{api.KindDeploy, api.KindFollow, api.KindPromote, api.KindInputs, api.KindRetry}, r.Kind)
}

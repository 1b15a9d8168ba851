package words

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Kind reads like "deploy", "undo of shop/7" or "rollback to shop/5".
func Kind(r api.Rollout) string {
	other := When(r.Of != 0, api.Rollout{Source: r.Source, Number: r.Of}.Name())
	return Join(cmp.Or(When(r.Kind == api.KindRollback, " to "), " of "), string(r.Kind), other, r.Promotes)
}

// CommitOf marks an undo's commit, which is the one that it takes back.
func CommitOf(r api.Rollout) string {
	return When(r.Kind == api.KindUndo && r.Commit != "", "undo ") + Short(r.Commit)
}

// Planned says what a plan does to how many releases.
func Planned(c api.Changes) string {
	return Join(", ", Counted(c.Install, "to install"), Counted(c.Upgrade, "to upgrade"), Counted(c.Remove, "to remove"),
		Counted(c.Unchanged, "unchanged"), Counted(c.Broken, "broken"))
}

// Tally reads like "2/4 ready, 1 failed".
func Tally(w api.Wave) string {
	parts := []string{fmt.Sprintf("%d/%d ready", w.Clusters[api.OutcomeReady], w.Size())}
	for _, outcome := range api.Outcomes() {
		if outcome != api.OutcomeReady && outcome != api.OutcomePending {
			parts = append(parts, Counted(w.Clusters[outcome], strings.ToLower(string(outcome))))
		}
	}
	return Join(", ", parts...)
}

// Pin says what a pin holds, who set it, until when and why.
func Pin(now time.Time, p api.Pin) string {
	where := cmp.Or(Names(p.Bundles), "all bundles") + " on " + cmp.Or(Names(p.Clusters), "all clusters") + When(p.Partly, " (in part)")
	until := When(!p.Until.IsZero(), "until "+p.Until.In(now.Location()).Format("2006-01-02 15:04 MST"))
	return Join(": ", Join(", ", where, "by "+p.By, until), p.Reason)
}

// Problem is a problem's text, with its bundle.
func Problem(p problem.Problem) string {
	return p.Error() + When(p.Bundle != "", " (bundle "+p.Bundle+")")
}

// MayMend reports whether a rollout failed on clusters, or for want of any, so that it no longer matters once they are
// ready on its commit. A failed check, or a stop short of some clusters, is something that no release's state tells of.
func MayMend(r api.Rollout) bool {
	paused := slices.ContainsFunc(r.Waves, func(w api.Wave) bool { return w.Clusters[api.OutcomePaused] > 0 })
	onClusters := paused || len(r.Causes)+len(r.Offline) > 0
	atCheck := slices.ContainsFunc(r.Causes, func(c api.Cause) bool { return c.Reason == wire.ReasonCheckFailed })
	stoppedShort := slices.ContainsFunc(r.Waves, func(w api.Wave) bool { return w.Clusters[api.OutcomePending] > 0 })
	return r.State == api.RolloutFailed && r.UndoneBy == 0 && onClusters && !atCheck && !stoppedShort
}

// Signed reads like "tag v1.4.0 by release (SHA256:…)". Only the source's own repository goes without saying.
func Signed(s api.Signature) string {
	what := cmp.Or(When(s.Tag != "", "tag "+s.Tag), "commit "+Short(s.Digest))
	switch s.Kind {
	case "chart", "image":
		what = s.Kind + " " + s.Name
	case "submodule", "gitChart":
		what += " of " + s.Name
	}
	return fmt.Sprintf("%s by %s (%s)", what, s.Signer, s.Key)
}

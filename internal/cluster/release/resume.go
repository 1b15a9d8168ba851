package release

import (
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v3/pkg/release"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
)

// attemptAt returns the newest revision if it is an unfinished attempt at the
// same hash. A retry goes on with that revision, and makes none of its own.
func (s *stored) attemptAt(hash digest.Digest) *record.Record {
	if latest := s.history.Latest(); latest != nil && isAttempt(latest, hash) {
		return latest
	}
	return nil
}

// earlierAttempt is attemptAt, or else an attempt at the hash that was just rolled back.
func (s *stored) earlierAttempt(hash digest.Digest) *record.Record {
	if undone := s.rolledBack(); undone != nil && isAttempt(undone, hash) {
		return undone
	}
	return s.attemptAt(hash)
}

func isAttempt(r *record.Record, hash digest.Digest) bool {
	progress := r.Ledger.Progress
	return r.Stamp.Hash == hash && progress != nil && (progress.Operation == record.Install || progress.Operation == record.Upgrade)
}

// newProgress returns the progress with which a new revision begins.
func (s *stored) newProgress() *record.Progress {
	effective := s.history.InEffect()
	installed := slices.ContainsFunc(effective, pastInstallHooks) && s.Status != helmrelease.StatusUninstalling.String()
	if s.Deployed > 0 || installed {
		return &record.Progress{Operation: record.Upgrade}
	}
	return &record.Progress{Operation: record.Install, InstallsAgain: len(effective) > 0}
}

// passedIn returns those of a new rendering's hooks that passed in an attempt, before its objects were written.
func passedIn(attempt *record.Record, hooks []*helmrelease.Hook) []string {
	progress := attempt.Ledger.Progress
	event := operations[progress.Operation].before
	return stillPassed(progress.Passed, hooksAt(attempt.Release.Hooks, event), hooksAt(hooks, event))
}

// passedHookDiffers reports whether a new rendering changes a hook that passed in an attempt.
func passedHookDiffers(attempt *record.Record, hooks []*helmrelease.Hook) bool {
	progress := attempt.Ledger.Progress
	event := operations[progress.Operation].before
	fresh := hooksAt(hooks, event)
	return slices.ContainsFunc(hooksAt(attempt.Release.Hooks, event), func(old hook) bool {
		changed := slices.ContainsFunc(fresh, func(h hook) bool { return h.id == old.id && h.Manifest != old.Manifest })
		return changed && slices.Contains(progress.Passed, old.id)
	})
}

// pastInstallHooks reports whether a revision has left a release to upgrade. Helm
// upgrades any failed install, and so never runs a pre-install hook again that did not pass.
func pastInstallHooks(r *record.Record) bool {
	progress := r.Ledger.Progress
	if progress == nil || progress.Operation == record.Uninstall {
		progress = progressByLastRuns(r, record.Install)
	}
	pending := func(h hook) bool { return !slices.Contains(progress.Passed, h.id) }
	return progress.Operation != record.Install || !slices.ContainsFunc(hooksAt(r.Release.Hooks, helmrelease.HookPreInstall), pending)
}

// inferProgress gives its progress to the newest revision, if that is an unfinished one of Slipway's with none in its ledger.
func (s *stored) inferProgress() {
	latest := s.history.Latest()
	if latest == nil || latest.Release == nil || latest.Ledger.Progress != nil || latest.Stamp.Revision == 0 {
		return
	}
	status := record.Status(&latest.Meta)
	rollback := status == helmrelease.StatusPendingRollback || strings.HasPrefix(latest.Release.Info.Description, "Rollback")
	switch {
	case rollback, !status.IsPending() && status != helmrelease.StatusFailed:
	case s.Deployed > 0:
		latest.Ledger.Progress = progressByLastRuns(latest, record.Upgrade)
	default:
		latest.Ledger.Progress = progressByLastRuns(latest, record.Install)
	}
}

// progressByLastRuns reads a revision's progress from what Helm's format notes
// of each hook. That is one run for all its events, so it counts for the first.
func progressByLastRuns(r *record.Record, operation record.Operation) *record.Progress {
	progress := &record.Progress{Operation: operation, InstallsAgain: operation == record.Install, Adopting: r.Stamp.Created == 0}
	op := operations[operation]
	after := filtered(hooksAt(r.Release.Hooks, op.after), func(h hook) bool { return !slices.Contains(h.Events, op.before) })
	gotPast := slices.ContainsFunc(after, func(h hook) bool { return !h.LastRun.StartedAt.IsZero() })
	for _, h := range hooksAt(r.Release.Hooks, op.before) {
		if gotPast || h.LastRun.Phase == helmrelease.HookPhaseSucceeded {
			progress.Passed = append(progress.Passed, h.id)
		}
	}
	for _, h := range after {
		if h.LastRun.Phase == helmrelease.HookPhaseSucceeded {
			progress.Passed = append(progress.Passed, h.id)
		}
	}
	return progress
}

// rolledBack returns the failed revision that the newest one took back, unless
// rollback hooks may have undone the work of its own hooks.
func (s *stored) rolledBack() *record.Record {
	if s.Deployed != s.Revision || len(s.history) < 2 {
		return nil
	}
	latest, before := s.history.Latest().Release, s.history[len(s.history)-2]
	rollbackHooks := slices.Concat(hooksAt(latest.Hooks, helmrelease.HookPreRollback), hooksAt(latest.Hooks, helmrelease.HookPostRollback))
	if !strings.HasPrefix(latest.Info.Description, "Rollback to ") || len(rollbackHooks) > 0 || record.Status(&before.Meta) != helmrelease.StatusFailed {
		return nil
	}
	return before
}

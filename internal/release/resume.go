package release

import (
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v3/pkg/release"

	"github.com/slipway-cd/slipway/internal/digest"
	"github.com/slipway-cd/slipway/internal/release/internal/record"
)

// attemptAt returns the newest revision if it is an unfinished attempt at the
// same hash. A retry goes on with that revision, and makes none of its own.
func (s *stored) attemptAt(hash digest.Digest) *record.Record {
	if latest := s.history.Latest(); latest != nil && isAttempt(latest, hash) {
		return latest
	}
	return nil
}

func isAttempt(r *record.Record, hash digest.Digest) bool {
	progress := r.Ledger.Progress
	return r.Stamp.Hash == hash && progress != nil && (progress.Operation == record.Install || progress.Operation == record.Upgrade)
}

// newProgress returns the progress with which a new revision begins.
func (s *stored) newProgress(hash digest.Digest) *record.Progress {
	progress := &record.Progress{Operation: record.Install}
	installed := slices.ContainsFunc(s.history.InEffect(), pastInstallHooks) && s.Status != helmrelease.StatusUninstalling.String()
	if s.Deployed > 0 || installed {
		progress.Operation = record.Upgrade
	}
	if undone := s.rolledBack(); undone != nil && isAttempt(undone, hash) {
		for _, h := range hooksAt(undone.Release.Hooks, helmrelease.HookPreUpgrade) {
			if slices.Contains(undone.Ledger.Progress.Passed, h.id) {
				progress.Passed = append(progress.Passed, h.id)
			}
		}
	}
	return progress
}

// pastInstallHooks reports whether a revision has left a release to upgrade. Helm
// upgrades any failed install, and so never runs a pre-install hook again that did not pass.
func pastInstallHooks(r *record.Record) bool {
	progress := r.Ledger.Progress
	if progress != nil && progress.Operation == record.Upgrade {
		return true
	}
	return !slices.ContainsFunc(hooksAt(r.Release.Hooks, helmrelease.HookPreInstall), func(h hook) bool {
		passed := progress != nil && slices.Contains(progress.Passed, h.id)
		return !passed && h.LastRun.Phase != helmrelease.HookPhaseSucceeded
	})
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

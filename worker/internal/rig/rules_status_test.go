package rig

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// judgeStatus checks that status lists every release that should run, and says of each what its agent would.
func (h *history) judgeStatus() {
	for _, shown := range h.rig.Status().Clusters {
		a, c := h.rig.agents[shown.Name], h.clusters[shown.Name]
		for _, bundle := range h.bundleNames() {
			i := slices.IndexFunc(shown.Releases, func(r api.ReleaseStatus) bool { return r.Bundle == bundle })
			running := a.releases[bundle]
			if i < 0 {
				q := question{history: h, cluster: c, bundle: bundle, input: inVersion, at: time.Now()}
				if !slices.Contains(q.allowed(), absent) {
					h.broken(ruleStatus, "status leaves out %s, which %s should run", bundle, c.name)
				}
			} else if a.online() {
				h.judgeRelease(a, running, shown.Releases[i])
			}
		}
	}
}

func (h *history) judgeRelease(a *agent, running *release, shown api.ReleaseStatus) {
	if shown.State.Ready() && (running == nil || !running.assigned || !a.healthy(running)) {
		h.broken(ruleStatus, "status calls %s ready on %s, and it is not", shown.Bundle, a.name)
	}
	if running == nil || shown.Commit == "" && (shown.State == wire.StatePending || !running.assigned) {
		return
	}
	if i := h.rig.git.index(shown.Commit); i < 0 || h.rig.git.commits[i].bundles[shown.Bundle] != running.content[inVersion] {
		h.broken(ruleStatus, "status names the commit %.4q for %s (%s) on %s, which runs %s", shown.Commit, shown.Bundle, shown.State, a.name, running.content[inVersion])
	}
}

package console

import (
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// stage is a wave on a rollout's timeline.
type stage struct {
	api.Wave
	Look look
	// Current means that the rollout is at it.
	Current   bool
	Approvals []api.Approval
	// Members are listed for a small rollout.
	Members []api.RolloutCluster
	// SoakLeft is set while it soaks.
	SoakLeft time.Duration
}

func timeline(r api.Rollout, now time.Time) []stage {
	stages := make([]stage, len(r.Waves))
	for i, wave := range r.Waves {
		s := stage{Wave: wave, Current: !r.State.Ended() && wave.Verdict == nil && (i == 0 || r.Waves[i-1].Verdict != nil)}
		if s.Current && wave.SoakUntil.After(now) {
			s.SoakLeft = wave.SoakUntil.Sub(now).Round(time.Second)
		}
		for _, a := range r.Approvals {
			if opens(a, wave) {
				s.Approvals = append(s.Approvals, a)
			}
		}
		for _, c := range r.Clusters {
			if c.Wave == wave.Name {
				s.Members = append(s.Members, c)
			}
		}
		s.Look = s.phase(r)
		stages[i] = s
	}
	return stages
}

// Timeline is for a list's brief view of a rollout.
func (v *visit) Timeline(r api.Rollout) []stage { return timeline(r, v.Now) }

func opens(a api.Approval, wave api.Wave) bool { return a.GateID != "" && a.GateID == wave.GateID }

func (s stage) phase(r api.Rollout) look {
	switch {
	case s.Verdict != nil && !s.Verdict.Passed:
		return lookOf(api.RolloutFailed)
	case s.Verdict != nil && s.Clusters[api.OutcomeFailed] > 0:
		return look{"Done, with failures", "bad", "alert"}
	case s.Verdict != nil:
		return look{"Passed", "good", "check"}
	case r.State.Ended() && s.Clusters[api.OutcomePending] == s.Size():
		return look{"Not reached", "idle", "minus"}
	case r.State.Ended():
		return lookOf(api.OutcomeStopped)
	case !s.Current:
		return look{"To come", "idle", "dashed"}
	case r.State == api.RolloutPaused, r.State == api.RolloutAwaitingApproval:
		return lookOf(r.State)
	case !s.Opens.IsZero():
		return look{"Waiting for its window", "warn", "clock"}
	case s.SoakLeft > 0:
		return look{"Soaking", "busy", "clock"}
	case !s.SoakUntil.IsZero():
		return look{"Being judged", "busy", "spin"}
	default:
		return look{"Rolling out", "busy", "spin"}
	}
}

// SoakSeconds is the length of the soak, and Soaked how much of it has passed.
func (s stage) SoakSeconds() int { return int(s.Soak.Std().Seconds()) }

func (s stage) Soaked() int { return max(s.SoakSeconds()-int(s.SoakLeft.Seconds()), 0) }

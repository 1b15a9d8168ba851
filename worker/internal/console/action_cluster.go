package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

var clusterActions = map[string]action{
	"pause-cluster":  pauseCluster(true, "Pause", "The cluster is paused.", "Nothing is written to it until it is resumed: rollouts pass it by, and drift is not corrected."),
	"resume-cluster": pauseCluster(false, "Resume", "The cluster is resumed.", "It catches up with what its waves have passed."),
	"repair": {
		label: "Repair", route: api.RepairCluster, danger: true, back: toCluster,
		command: func(f form) []string {
			return slices.Concat([]string{"repair", f.cluster()}, f.list("bundle"), f.flags("source"))
		},
		ask: askRepair,
		run: func(v *visit, f form) (page, error) {
			out, err := post[api.Repaired](v, api.RepairCluster, api.Repair{Source: f.source(), Bundle: f.Get("bundle")}, f.cluster())
			return page{template: "repaired", Title: "Repair of " + f.cluster(), Section: "fleet", Body: out}, err
		},
	},
	"admit": {
		label: "Admit", done: "The machine is admitted.", route: api.ApproveClaims, back: toCluster,
		command: func(f form) []string { return append([]string{"cluster", "approve", f.cluster()}, f.flags("claim")...) },
		ask: aboutClaim("Admit this machine as", "It gets all that the cluster is assigned, secrets included.",
			"First find the claim's code in the log of the right machine's agent. No other machine can choose that code."),
		run: withClaim(func(v *visit, f form) (page, error) {
			return send(v, api.ApproveClaims, api.Admit{Clusters: []string{f.cluster()}, Claim: f.Get("claim")})
		}),
	},
	"deny": {
		label: "Deny", done: "The claim is denied.", route: api.DenyClaims, danger: true, back: toCluster,
		command: func(f form) []string { return append([]string{"cluster", "deny", f.cluster()}, f.flags("claim")...) },
		ask:     aboutClaim("Deny this claim to", "The machine is turned down. Its enrolment token goes on working."),
		run: withClaim(func(v *visit, f form) (page, error) {
			return send(v, api.DenyClaims, api.Deny{Claim: f.Get("claim")}, f.cluster())
		}),
	},
}

func toCluster(v *visit, f form) string {
	if bundle := f.Get("bundle"); bundle != "" {
		return v.Release(f.cluster(), f.source(), bundle)
	}
	return v.Cluster(f.cluster())
}

func pauseCluster(paused bool, label, done, effect string) action {
	return action{
		label: label, done: done, route: api.PauseCluster, back: toCluster,
		command: func(f form) []string {
			return []string{"cluster", strings.ToLower(label), f.cluster()}
		},
		ask: func(v *visit, f form) (question, error) {
			c, err := get[api.ClusterDetail](v, api.GetCluster, nil, f.cluster())
			return question{Title: label + " " + c.Name + "?", Effects: []string{effect}}, err
		},
		run: func(v *visit, f form) (page, error) {
			return send(v, api.PauseCluster, api.PauseSome{Pause: api.Pause{Paused: paused}}, f.cluster())
		},
	}
}

func askRepair(v *visit, f form) (question, error) {
	c, err := v.releasesOn(f.cluster(), f.source(), f.Get("bundle"))
	drifted := slices.DeleteFunc(c.Releases, func(r api.ReleaseStatus) bool { return !r.Drifted && r.Reason != wire.ReasonDrifted })
	return question{Title: "Repair " + words.Join(" on ", f.Get("bundle"), c.Name) + "?", Releases: drifted, Effects: []string{
		"Drifted and missing objects are put back as their releases have them, once. Changes made by hand are lost.",
		"It makes no Helm revision, and runs no hook.",
		words.When(len(drifted) == 0, "The cluster reports no drift there now."),
	}}, err
}

func aboutClaim(verb string, effects ...string) func(*visit, form) (question, error) {
	return func(v *visit, f form) (question, error) {
		c, err := get[api.ClusterDetail](v, api.GetCluster, nil, f.cluster())
		claims := slices.DeleteFunc(c.Claims, func(claim api.Claim) bool { return claim.Code != f.Get("claim") })
		return question{Title: verb + " " + c.Name + "?", Effects: effects, Claims: claims}, err
	}
}

// withClaim refuses a form without a code, which the API would take to mean a claim that the person may not have seen.
func withClaim(run func(*visit, form) (page, error)) func(*visit, form) (page, error) {
	return func(v *visit, f form) (page, error) {
		if f.Get("claim") == "" {
			return page{}, refuse(http.StatusBadRequest, "the form names no claim: choose one on the cluster's page")
		}
		return run(v, f)
	}
}

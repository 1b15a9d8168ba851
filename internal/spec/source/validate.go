package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// RestWave names the wave of the clusters that no declared wave matches.
const RestWave = "rest"

// minPollingInterval keeps a typing error from flooding a Git host.
const minPollingInterval = 100 * time.Millisecond

// faults collects what is wrong, each under its field's path.
type faults []error

func (f *faults) add(field, format string, args ...any) {
	*f = append(*f, fmt.Errorf("%s: "+format, append([]any{field}, args...)...))
}

// nested adds an error that begins with the rest of the path.
func (f *faults) nested(field string, err error) {
	if p, ok := errors.AsType[problem.Problem](err); ok && p.Field == "" {
		f.add(field, "%w", err)
	} else if err != nil {
		*f = append(*f, fmt.Errorf("%s.%w", field, err))
	}
}

// Validate reports every field that is wrong, a line each. Whether Repo can be
// fetched from is not its question.
func (s Spec) Validate() error {
	var f faults
	origins := 0
	for _, set := range []bool{s.Repo != "", s.Upload != "", len(s.Chart) > 0, s.From != nil} {
		if set {
			origins++
		}
	}
	if origins != 1 {
		f.add("repo", "give exactly one of repo, chart and from")
	}
	if s.From != nil {
		s.validateUpstream(&f)
	}
	s.validateManages(&f)
	if len(s.Chart) > 0 {
		_, err := s.ChartRef()
		f.nested("chart", err)
	}
	if s.Follow && s.Upload != "" {
		f.add("follow", "an uploaded folder cannot be followed: give a Git URL")
	}
	if s.Ref() != "" && s.Repo == "" {
		f.add("revision", "only a Git URL has refs")
	}
	if s.PollingInterval != 0 && s.PollingInterval.Std() < minPollingInterval {
		f.add("pollingInterval", "%s is too short: the least is %s", s.PollingInterval, minPollingInterval)
	}
	if s.TargetNamespace != "" && len(validation.IsDNS1123Label(s.TargetNamespace)) > 0 {
		f.add("targetNamespace", "%q is not a namespace's name", s.TargetNamespace)
	}
	if _, err := regexp.Compile(s.HelmRepoURLRegex); err != nil {
		f.add("helmRepoURLRegex", "%w", err)
	}
	if err := ValidateImages(s.Images); err != nil {
		f = append(f, err)
	}
	for i, t := range s.Targets {
		f.nested(fmt.Sprintf("targets[%d]", i), t.Validate())
	}
	for _, p := range rule.Check(s.HealthCheckExprs) {
		f = append(f, errors.New(p.Error()))
	}
	s.Rollout.validate(&f)
	return errors.Join(f...)
}

func (r Rollout) validate(f *faults) {
	if !slices.Contains([]OnFailure{"", Halt, Undo}, r.OnFailure) {
		f.add("rollout.onFailure", "%q is unknown: use %s or %s", r.OnFailure, Halt, Undo)
	}
	if !slices.Contains([]OnNewRevision{"", TakeOver, Finish}, r.OnNewRevision) {
		f.add("rollout.onNewRevision", "%q is unknown: use %s or %s", r.OnNewRevision, TakeOver, Finish)
	}
	validateRemovals(f, r.Removals)
	validateWindows(f, "rollout", r.Windows)
	for i, freeze := range r.Freezes {
		f.nested(fmt.Sprintf("rollout.freezes[%d]", i), freeze.Validate())
	}
	for i, receiver := range r.Notify {
		f.nested(fmt.Sprintf("rollout.notify[%d]", i), receiver.Validate())
	}
	for i, w := range r.Waves {
		field := fmt.Sprintf("rollout.waves[%d]", i)
		last := i == len(r.Waves)-1
		switch {
		case len(validation.IsValidLabelValue(w.Name)) > 0 || w.Name == "":
			f.add(field+".name", "give the wave a name of letters, digits and dashes")
		case slices.ContainsFunc(r.Waves[:i], func(other Wave) bool { return other.Name == w.Name }):
			f.add(field+".name", "two waves are named %s: rename one", w.Name)
		case w.Name == RestWave && !w.Empty():
			f.add(field+".name", "%s is the name for the clusters left over: choose another", RestWave)
		case w.Empty() && !last:
			f.add(field, "with no selector it takes all that remain: give it one, or put it last")
		}
		w.validate(f, field)
	}
}

func (w Wave) validate(f *faults, field string) {
	f.nested(field, w.Validate())
	w.Approvers.validate(f, field+".approvers")
	validateWindows(f, field, w.Windows)
	validateLimit(f, field+".maxConcurrent", w.MaxConcurrent, 1)
	validateLimit(f, field+".maxFailed", w.MaxFailed, 0)
	validateLimit(f, field+".minReady", w.MinReady, 0)
	for i, c := range w.Checks {
		f.nested(fmt.Sprintf("%s.checks[%d]", field, i), c.Validate())
	}
}

func validateWindows(f *faults, field string, windows []window.Window) {
	for i, w := range windows {
		f.nested(fmt.Sprintf("%s.windows[%d]", field, i), w.Validate())
	}
}

func validateLimit(f *faults, field string, limit *intstr.IntOrString, least int) {
	if limit == nil {
		return
	}
	n, err := intstr.GetScaledValueFromIntOrPercent(limit, 100, false)
	if err != nil || n < least || (strings.HasSuffix(limit.StrVal, "%") && n > 100) {
		f.add(field, "%q is not a count from %d up, or a percentage such as 20%%", limit.String(), least)
	}
}

func validateRemovals(f *faults, limits RemovalLimits) {
	count := func(key string, n *int) {
		if n != nil && *n < 0 {
			f.add("rollout.removals."+key, "it cannot be negative")
		}
	}
	percent := func(key string, n *int) {
		if n != nil && (*n < 0 || *n > 100) {
			f.add("rollout.removals."+key, "give a number from 0 to 100")
		}
	}
	count("maxReleases", limits.MaxReleases)
	percent("maxPercent", limits.MaxPercent)
	count("maxObjects", limits.MaxObjects)
	percent("maxObjectPercent", limits.MaxObjectPercent)
	count("maxStateful", &limits.MaxStateful)
}

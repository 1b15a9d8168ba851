package revision

import (
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Outcome is what one bundle means for one cluster. Outcomes share their parts: never write to one.
type Outcome struct {
	Bundle string
	// Dir is the bundle's folder in its repository.
	Dir        string
	Assignment assignment.Assignment
	// Content names what Revision.Content holds for the assignment.
	Content digest.Digest
	Timeout time.Duration
	// Paused is the bundle's own setting.
	Paused bool
	// Outlined is set where made-up values stand for encrypted ones. See Env.OutlineLocked.
	Outlined bool
	// Problem, if set, is why there is no assignment. The cluster keeps what it has.
	Problem *problem.Problem
	// Empty is set if the Problem is that the bundle has nothing to deploy.
	// That fails only a cluster that runs it: Fleet passes such a folder by.
	Empty bool
	// Warnings concern this cluster alone. The others are in Revision.Problems.
	Warnings []problem.Problem
}

// Assign returns an outcome for each bundle that the cluster should have,
// ordered by bundle. resources are the workspace's, for downstreamResources.
// Two outcomes have the same name only if both are a Problem that says so.
func (r *Revision) Assign(c target.Cluster, resources []assignment.Copy) []Outcome {
	bySource := bundle.SourceSelects(r.Source.Spec.Targets, c)
	context := r.context(c)
	var (
		outcomes []Outcome
		present  []*resolved
		claims   map[assignment.Release]int
		layers   []int
	)
	for _, b := range r.bundles {
		var selected bool
		if layers, selected = b.Match(c, bySource, layers[:0]); !selected {
			continue
		}
		if outcomes == nil {
			size := len(r.bundles)
			outcomes, present, claims = make([]Outcome, 0, size), make([]*resolved, 0, size), make(map[assignment.Release]int, size)
		}
		v := r.variant(b, layers)
		outcome := v.outcome(b, context, resources)
		if b.OnlyLocal && c.Name != LocalName {
			outcome = b.failed(b.renderedForLocal())
		}
		outcomes, present = append(outcomes, outcome), append(present, b)
		if b.Broken != nil {
			continue
		}
		last := len(outcomes) - 1
		if first, taken := claims[v.release]; taken {
			outcomes[first], outcomes[last] = present[first].contest(b, v.release), b.contest(present[first], v.release)
		} else {
			claims[v.release] = last
		}
	}
	return outcomes
}

// context returns what templates see. As in Fleet, a source that is only a chart has no GitRepo.
func (r *Revision) context(c target.Cluster) *values.Context {
	context := values.NewContext(c)
	for _, image := range r.Images {
		context.Images = append(context.Images, values.Image{Name: image.Name, Ref: image.Ref(), Tag: image.Version()})
	}
	if len(r.Source.Spec.Chart) == 0 {
		context.GitRepo = r.Source.Name
	}
	return context
}

func (b *resolved) failed(p problem.Problem) Outcome {
	return Outcome{Bundle: b.Name, Dir: b.Dir, Paused: b.Config.Paused, Problem: &p, Empty: b.Empty}
}

func (b *resolved) contest(rival *resolved, release assignment.Release) Outcome {
	message := fmt.Sprintf("bundles %s and %s both claim the release %s", min(b.Name, rival.Name), max(b.Name, rival.Name), release)
	return b.failed(b.Problem(problem.Error, "helm.releaseName", message, "give one of them another release name or namespace"))
}

// maxRemembered bounds the outcomes that a variant keeps. Templates that read
// labels soon repeat one; those that read a cluster's own values may never.
//
// The planning target needs the memo: without it, a plan that gives every
// cluster the same values takes about twenty times the CPU.
const maxRemembered = 256

// maxRememberedBytes bounds the outcomes that all of a revision's variants keep, beyond the first of each.
const maxRememberedBytes = 32 << 20

func (v *variant) outcome(b *resolved, c *values.Context, resources []assignment.Copy) Outcome {
	if len(v.faults) > 0 {
		return b.failed(v.faults[0])
	}
	output, err := v.values.Run(c)
	if err != nil {
		return b.failed(v.place(b, problem.From(err)))
	}
	if len(v.copies) > 0 || v.values.NamesCluster() {
		return v.newOutcome(b, output, resources)
	}
	if known, ok := v.outcomes.load(output.Key); ok {
		return known
	}
	if count := v.remembered.Add(1); count > maxRemembered || count > 1 && v.memory.outcomeBytes.Load() > maxRememberedBytes {
		return v.newOutcome(b, output, nil)
	}
	return v.outcomes.get(output.Key, func() Outcome {
		outcome := v.newOutcome(b, output, nil)
		bytes := int64(structBytes + len(output.Key) + len(outcome.Assignment.Spec))
		v.memory.outcomeBytes.Add(bytes)
		v.memory.bytes.Add(bytes)
		return outcome
	})
}

func (v *variant) newOutcome(b *resolved, output values.Output, resources []assignment.Copy) Outcome {
	var copies []assignment.Copy
	for _, want := range v.copies {
		kind, _ := want.CopyKind()
		at := slices.IndexFunc(resources, func(c assignment.Copy) bool { return c.Kind == kind && c.Name == want.Name })
		if at < 0 {
			message := fmt.Sprintf("the workspace has no %s %s", kind, want.Name)
			return b.failed(v.place(b, atField(problem.Error, "downstreamResources", message, "add it with slipway apply")))
		}
		copies = append(copies, resources[at])
	}
	outcome := v.assign(b, output, copies)
	for _, label := range output.MissingLabels {
		message := fmt.Sprintf(`the cluster has no label %s, so the value that names it is ""`, label)
		outcome.Warnings = append(outcome.Warnings, b.own(b.Problem(problem.Warning, "", message, "label the cluster")))
	}
	return outcome
}

func (v *variant) assign(b *resolved, output values.Output, copies []assignment.Copy) Outcome {
	spec, err := v.specFor(output, copies)
	if err != nil {
		return b.failed(v.place(b, problem.From(err)))
	}
	a, err := assignment.New(b.Name, v.release, spec)
	if err != nil {
		return b.failed(v.place(b, problem.From(err)))
	}
	a.Dir, a.Labels = b.Dir, v.labels
	return Outcome{
		Bundle: b.Name, Dir: b.Dir, Assignment: a, Content: spec.Content, Timeout: spec.Helm.Timeout(), Paused: b.Config.Paused, Outlined: v.locked,
	}
}

// specFor completes the variant's spec with what is one cluster's own.
func (v *variant) specFor(output values.Output, copies []assignment.Copy) (assignment.Spec, error) {
	spec := v.spec
	var err error
	if spec.Values, err = output.Values(); err != nil {
		return assignment.Spec{}, err
	}
	if spec.Namespace, err = fillNamespace(spec.Namespace, output.Texts); err != nil {
		return assignment.Spec{}, err
	}
	if spec.DependsOn, err = fillDependencies(spec.DependsOn, output.Texts); err != nil {
		return assignment.Spec{}, err
	}
	spec.Copies = copies
	spec.Secrets = slices.Concat(spec.Secrets, heldIn(v.secrets, spec.Values))
	slices.Sort(spec.Secrets)
	spec.Secrets = slices.Compact(spec.Secrets)
	return spec, nil
}

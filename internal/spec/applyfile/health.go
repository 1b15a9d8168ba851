package applyfile

import (
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// ParseHealthRules reads the options that bear on health from a fleet.yaml, or from the manifest of one source.
func ParseHealthRules(file File) (bundle.Options, []problem.Problem) {
	docs, err := yamlfile.Split(file.Name, file.Data)
	if err != nil {
		return bundle.Options{}, broken(err).problems
	}
	if len(docs) != 1 {
		return bundle.Options{}, []problem.Problem{{
			Severity: problem.Error, File: file.Name,
			Message: "the file must hold one YAML document", Fix: "give a fleet.yaml, or one source, with healthCheckExprs",
		}}
	}
	if open(&entry{doc: docs[0]}).kind != "" {
		return healthRulesOfSource(file)
	}
	e := &entry{doc: docs[0]}
	var config bundle.Config
	e.decode(&config, nil)
	if !e.failed() {
		for _, p := range rule.Check(config.HealthCheckExprs) {
			e.fail(p.Field, p.Message, p.Fix)
		}
	}
	return config.Options, e.problems
}

func healthRulesOfSource(file File) (bundle.Options, []problem.Problem) {
	objects, problems := Parse([]File{file}, "default")
	if problem.FirstError(problems) != nil {
		return bundle.Options{}, problems
	}
	if len(objects) != 1 || objects[0].Source == nil {
		return bundle.Options{}, []problem.Problem{{
			Severity: problem.Error, File: file.Name,
			Message: "the file is neither a fleet.yaml nor a source", Fix: "put the rules under healthCheckExprs in one of those",
		}}
	}
	spec := objects[0].Source.Spec
	if len(spec.Chart) > 0 {
		// A HelmOp is a fleet.yaml too.
		options, more := ParseHealthRules(File{Name: file.Name, Data: spec.Chart})
		options.HealthCheckExprs = assignment.MergeHealthRules(spec.HealthCheckExprs, options.HealthCheckExprs)
		return options, append(problems, more...)
	}
	return bundle.Options{HealthCheckExprs: spec.HealthCheckExprs}, problems
}

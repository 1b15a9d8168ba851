package values

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const (
	openAction  = "${"
	labelPrefix = "global.fleet.clusterLabels."
	// escapedAction yields openAction. It has no space to fold at, and no quote for YAML to escape.
	escapedAction = "${`${`}"
)

// ErrThisCluster comes with the problem of a template that another cluster's labels or values might satisfy.
var ErrThisCluster = errors.New("the template fails for this cluster")

// Input is a bundle's merged values, before any cluster is known.
type Input struct {
	Values map[string]any
	// TemplateValues each replace one top-level value.
	TemplateValues map[string]string
	// Texts are templates outside the values, by their field. Each result is text, not YAML.
	Texts map[string]string
	// NoTemplates leaves ${ } in Values as it is, and ignores TemplateValues. Labels are still substituted.
	NoTemplates bool
	// Literals are strings of Values that are never templates, such as decrypted passwords.
	Literals []string
}

// Template yields each cluster's values. It is safe for concurrent use.
type Template struct {
	// fixed holds what no template touches.
	fixed map[string]any
	// templated holds the rest, and varying is its template, which yields YAML.
	templated map[string]any
	varying   *program
	// stencil, if set, is a faster way to the same values for most clusters.
	stencil *stencil
	// labels are those that the values name for substitution.
	labels []string
	keyed  []keyedProgram
	texts  []*program

	namesCluster bool
}

type keyedProgram struct {
	key string
	*program
}

// Compile parses the templates in the values. Its error is a problem.Problem.
func Compile(in Input) (*Template, error) {
	t := &Template{fixed: in.Values}
	substitute(in.Values, func(label string) string {
		t.labels = append(t.labels, label)
		return ""
	})
	slices.Sort(t.labels)
	t.labels = slices.Compact(t.labels)
	if !in.NoTemplates {
		t.fixed, t.templated = separate(in)
		if len(t.templated) > 0 {
			text, err := yamlfile.Marshal(t.templated)
			if err != nil {
				return nil, unencodable(err)
			}
			if t.varying, err = compile("helm.values", string(text)); err != nil {
				return nil, err
			}
		}
		for _, key := range slices.Sorted(maps.Keys(in.TemplateValues)) {
			p, err := compile("helm.templateValues."+key, in.TemplateValues[key])
			if err != nil {
				return nil, err
			}
			t.keyed = append(t.keyed, keyedProgram{key, p})
		}
	}
	for _, field := range slices.Sorted(maps.Keys(in.Texts)) {
		p, err := compile(field, in.Texts[field])
		if err != nil {
			return nil, err
		}
		t.texts = append(t.texts, p)
	}
	for _, p := range t.programs() {
		t.namesCluster = t.namesCluster || strings.Contains(p.text, ".ClusterName ") || strings.Contains(p.text, ".ClusterName}")
	}
	t.stencil = t.cutStencil()
	return t, nil
}

// separate returns the values that need no rendering, and those that do. Fleet
// renders them all as one YAML text. Where each string is a whole template,
// rendering only those strings, at their own depth, gives the same result.
func separate(in Input) (fixed, varying map[string]any) {
	spans := false
	escaped, _ := mapStrings(in.Values, func(s string) string {
		switch {
		case !strings.Contains(s, openAction):
		case slices.Contains(in.Literals, s):
			return strings.ReplaceAll(s, openAction, escapedAction)
		default:
			spans = spans || !standsAlone(s)
		}
		return s
	}).(map[string]any)
	if spans {
		return nil, escaped
	}
	return split(escaped)
}

// split parts the entries that hold a template from those that hold none. A list stays whole.
func split(values map[string]any) (fixed, varying map[string]any) {
	fixed, varying = map[string]any{}, map[string]any{}
	for key, value := range values {
		inner, isMap := value.(map[string]any)
		switch {
		case strings.Contains(key, openAction):
			varying[key] = value
		case !HoldsTemplate(value):
			fixed[key] = value
		case isMap:
			fixed[key], varying[key] = split(inner)
		default:
			varying[key] = value
		}
	}
	return fixed, varying
}

// HoldsTemplate reports whether any key or string in a value holds a ${.
func HoldsTemplate(value any) bool { return holds(value, openAction) }

func holds(value any, text string) (found bool) {
	mapStrings(value, func(s string) string {
		found = found || strings.Contains(s, text)
		return s
	})
	return found
}

// mapStrings returns a copy of value with every string, keys too, passed through f.
func mapStrings(value any, f func(string) string) any {
	switch v := value.(type) {
	case string:
		return f(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = mapStrings(item, f)
		}
		return list
	case map[string]any:
		m := make(map[string]any, len(v))
		for key, item := range v {
			m[f(key)] = mapStrings(item, f)
		}
		return m
	default:
		return value
	}
}

// substitute returns a copy of values in which each map value that names a
// label is replaced. As in Fleet, strings that stand bare in a list are not.
func substitute(values map[string]any, label func(name string) string) map[string]any {
	result := make(map[string]any, len(values))
	for key, value := range values {
		switch v := value.(type) {
		case string:
			if name, ok := strings.CutPrefix(v, labelPrefix); ok {
				value = label(name)
			}
		case map[string]any:
			value = substitute(v, label)
		case []any:
			list := slices.Clone(v)
			for i, item := range list {
				if m, ok := item.(map[string]any); ok {
					list[i] = substitute(m, label)
				}
			}
			value = list
		}
		result[key] = value
	}
	return result
}

func (t *Template) programs() []*program {
	programs := slices.Clone(t.texts)
	for _, k := range t.keyed {
		programs = append(programs, k.program)
	}
	if t.varying != nil {
		programs = append(programs, t.varying)
	}
	return programs
}

// PerCluster reports whether clusters can get different values.
func (t *Template) PerCluster() bool {
	return t.varying != nil || len(t.labels)+len(t.keyed)+len(t.texts) > 0
}

// NamesCluster reports whether the values seem to use the cluster's name, so that no two clusters are likely to share them.
func (t *Template) NamesCluster() bool { return t.namesCluster }

// Volatile lists the functions in use whose result differs on every call.
func (t *Template) Volatile() []string {
	var names []string
	for _, p := range t.programs() {
		names = append(names, p.uses(volatileFuncs)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func fault(field, message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Error, Field: field, Message: message, Fix: fix}
}

func unencodable(err error) error {
	return fault("helm.values", fmt.Sprintf("cannot be written as JSON: %v", err), "")
}

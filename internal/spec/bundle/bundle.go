package bundle

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Bundle is a folder with its config.
type Bundle struct {
	Name string `json:"name"`
	// Dir is relative to the repository's root, and empty for a source that is only a chart.
	Dir string `json:"dir,omitempty"`
	// File is the config's document, kept to give problems a line. It is zero if there is none.
	File   yamlfile.Document `json:"file,omitzero"`
	Config Config            `json:"config"`
}

// Read reads the config of the bundle at a place that Discover returned. If one
// of the problems is an error, the bundle has its best-guess name, and its
// config selects every cluster that may be running it. The error is one that may pass.
func (r Repo) Read(sourceName string, at source.Bundle) (*Bundle, []problem.Problem, error) {
	b := &Bundle{
		Name: Name(path.Join(sourceName, at.Base, strings.TrimSuffix(at.Options, path.Ext(at.Options)))),
		Dir:  at.Base,
	}
	candidates := configNames
	if at.Options != "" {
		candidates = []string{at.Options}
	}
	for _, base := range candidates {
		name := path.Join(b.Dir, base)
		data, err := r.ReadFile(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) && at.Options == "" && !r.isLink(name):
			continue
		case errors.Is(err, fs.ErrNotExist):
			err = fault(name, "the config file does not exist", r.Missing(name))
		case err == nil:
			problems := b.parse(name, data)
			return b, b.own(problems), nil
		case !isProblem(err):
			return nil, nil, err
		}
		return b, b.own([]problem.Problem{problem.From(err)}), nil
	}
	return b, nil, nil
}

func (r Repo) isLink(name string) bool {
	dir, _, err := r.resolve(path.Dir(name))
	if err == nil {
		_, err = fs.ReadLink(r.fsys, path.Join(dir, path.Base(name)))
	}
	return err == nil
}

// FromChart returns the one bundle of a source that is only a chart, as Fleet's HelmOp is.
func FromChart(src source.Source) (*Bundle, []problem.Problem) {
	b := &Bundle{}
	problems := b.parse("", src.Spec.Chart)
	b.Name = src.Name
	if len(src.Spec.Targets) == 0 && b.Config.OverrideTargets == nil {
		b.Config.OverrideTargets = []target.Target{}
	}
	return b, b.own(problems)
}

func (b *Bundle) own(problems []problem.Problem) []problem.Problem {
	for i := range problems {
		problems[i].Bundle = b.Name
		if problems[i].File == "" {
			problems[i].Line = 0
		}
	}
	return problems
}

// workspaceLabel is where Fleet records a bundle's workspace.
const workspaceLabel = "fleet.cattle.io/bundle-namespace"

var nameLine = regexp.MustCompile(`(?m)^name:[ \t]*["']?([a-z0-9][a-z0-9.-]*)["']?[ \t]*(#.*)?$`)

func (b *Bundle) parse(name string, data []byte) []problem.Problem {
	b.File = yamlfile.Document{File: name, Line: 1}
	if err := yamlfile.CheckSize(name, data); err != nil {
		return []problem.Problem{problem.From(err)}
	}
	docs, err := yamlfile.Split(name, data)
	if err != nil {
		return []problem.Problem{problem.From(err)}
	}
	if len(docs) == 0 {
		return nil
	}
	b.File = docs[0]
	problems := b.File.DecodeLenient(&b.Config)
	if len(docs) > 1 {
		p := warning(name, "only the first document is read", `remove the "---" above this line`).AsIgnored()
		p.Line = docs[1].Line
		problems = append(problems, p)
	}
	problems = append(problems, b.check()...)
	for _, d := range b.Config.DependsOn {
		if d.Selector != nil {
			// Every bundle on a cluster is of its workspace, whatever Fleet called that.
			delete(d.Selector.MatchLabels, workspaceLabel)
		}
	}
	b.Name = cmp.Or(b.Config.Name, b.Name)
	if problem.FirstError(problems) == nil {
		return problems
	}
	if guess := nameLine.FindSubmatch(b.File.Data); guess != nil {
		b.Name = string(guess[1])
	}
	// Nothing that was read can be trusted to keep the bundle off a cluster.
	b.Config = Config{}
	if bytes.Contains(bytes.ToLower(b.File.Data), []byte("overridetargets")) {
		b.Config.OverrideTargets = []target.Target{{Criteria: target.All()}}
	}
	return problems
}

// Problem places a problem at a field of the bundle's config.
func (b *Bundle) Problem(severity problem.Severity, field, message, fix string) problem.Problem {
	p := problem.Problem{Severity: severity, Bundle: b.Name, File: cmp.Or(b.File.File, b.Dir), Field: field, Message: message, Fix: fix}
	if b.File.File != "" && field != "" {
		p.Line = b.File.LineOf(field)
	}
	return p
}

// Root is the number of the layer that holds the config's own options.
const Root = -1

// Customizations returns how many there are. They are the layers from 0 on, in the order they are tried.
func (b *Bundle) Customizations() int {
	return len(b.Config.Targets) + len(b.Config.TargetCustomizations)
}

// Customization returns one of them.
func (b *Bundle) Customization(layer int) *Customization {
	if layer < len(b.Config.Targets) {
		return &b.Config.Targets[layer]
	}
	return &b.Config.TargetCustomizations[layer-len(b.Config.Targets)]
}

// Layer returns the options of the root or of one customization.
func (b *Bundle) Layer(layer int) *Options {
	if layer == Root {
		return &b.Config.Options
	}
	return &b.Customization(layer).Options
}

// Field returns the whole path of a field of a layer.
func (b *Bundle) Field(layer int, field string) string {
	var prefix string
	switch {
	case layer == Root:
		return field
	case layer < len(b.Config.Targets):
		prefix = fmt.Sprintf("targets[%d]", layer)
	default:
		prefix = fmt.Sprintf("targetCustomizations[%d]", layer-len(b.Config.Targets))
	}
	return strings.TrimSuffix(prefix+"."+field, ".")
}

var defaultTargets = []target.Target{{Criteria: target.Criteria{ClusterGroup: "default"}}}

// SourceSelects reports whether a source's targets select a cluster.
func SourceSelects(targets []target.Target, c target.Cluster) bool {
	if len(targets) == 0 {
		targets = defaultTargets
	}
	return target.Any(targets, c)
}

// Match reports whether a cluster gets the bundle, and appends the
// customizations that apply to it to matched. bySource is SourceSelects' answer.
func (b *Bundle) Match(c target.Cluster, bySource bool, matched []int) ([]int, bool) {
	override := b.Config.OverrideTargets
	switch {
	case override == nil && !bySource,
		len(override) > 0 && !target.Any(override, c),
		override != nil && len(override)+b.Customizations() == 0 && !target.Any(defaultTargets, c):
		return matched, false
	}
	before := len(matched)
	for i := range b.Customizations() {
		custom := b.Customization(i)
		if !custom.Matches(c) {
			continue
		}
		if custom.DoNotDeploy {
			return matched, false
		}
		matched = append(matched, i)
		if b.Config.TargetCustomizationMode != AllMatches {
			break
		}
	}
	return matched, len(matched) > before || !b.SelectedByCustomizations()
}

// SelectedByCustomizations reports whether only the clusters that match a customization get the bundle.
func (b *Bundle) SelectedByCustomizations() bool {
	if b.Config.OverrideTargets != nil {
		return len(b.Config.OverrideTargets) == 0 && b.Customizations() > 0
	}
	return b.Dir == "" && len(b.Config.Targets) > 0
}

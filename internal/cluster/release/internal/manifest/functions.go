package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	templates "text/template/parse"

	"helm.sh/helm/v3/pkg/chart"
)

// addedFunctions are those that Helm 4 has and Helm 3 lacks. Helm 3's engine takes
// no new functions, so each is a named template, and a call becomes an include.
var addedFunctions = []struct{ name, lenient, body string }{
	// toYaml gives no text only when it fails.
	{"mustToYaml", "toYaml", `{{ toYaml . | required "mustToYaml: the value cannot be written as YAML" }}`},
	// toToml gives its error as its text, which no TOML starts like.
	{"mustToToml", "toToml", `{{ $text := toToml . }}` +
		`{{ if regexMatch "^(toml: |unsupported type)" $text }}{{ fail (print "mustToToml: " $text) }}{{ end }}{{ $text }}`},
}

const addedPrefix = "slipway."

// addFunctions lets the templates of a chart and its subcharts call addedFunctions.
// It replaces their lists of templates, writes to no file, and moves no line.
func addFunctions(c *chart.Chart) {
	files := make([]*chart.File, 0, len(c.Templates))
	var definitions []byte
	for _, file := range c.Templates {
		text := file.Data
		for _, function := range addedFunctions {
			calls := callsOf(function.name, text)
			for _, at := range slices.Backward(calls) {
				text = slices.Concat(text[:at], fmt.Appendf(nil, "include %q", addedPrefix+function.name), text[at+len(function.name):])
			}
			if len(calls) > 0 && !bytes.Contains(definitions, []byte(function.body)) {
				definitions = fmt.Appendf(definitions, "{{ define %q }}%s{{ end }}", addedPrefix+function.name, function.body)
			}
		}
		files = append(files, &chart.File{Name: file.Name, Data: text})
	}
	if definitions != nil {
		files = append(files, &chart.File{Name: "templates/_slipway.functions", Data: definitions})
	}
	c.Templates = files
	for _, sub := range c.Dependencies() {
		addFunctions(sub)
	}
}

// callsOf returns the offsets at which a template calls a function, in order.
// It finds none in a template that does not parse, whose fault Helm reports.
func callsOf(function string, text []byte) []int {
	if !bytes.Contains(text, []byte(function)) {
		return nil
	}
	file, named := &templates.Tree{Mode: templates.SkipFuncCheck}, map[string]*templates.Tree{}
	if _, err := file.Parse(string(text), "", "", named); err != nil {
		return nil
	}
	var offsets []int
	var pending []templates.Node
	for _, tree := range named {
		pending = append(pending, tree.Root)
	}
	for ; len(pending) > 0; pending = pending[1:] {
		if call, ok := pending[0].(*templates.IdentifierNode); ok && call.Ident == function {
			offsets = append(offsets, int(call.Pos))
		}
		pending = append(pending, childrenOf(pending[0])...)
	}
	slices.Sort(offsets)
	return offsets
}

func childrenOf(node templates.Node) (children []templates.Node) {
	switch node := node.(type) {
	case *templates.ListNode:
		if node != nil {
			children = node.Nodes
		}
	case *templates.PipeNode:
		if node != nil {
			for _, command := range node.Cmds {
				children = append(children, command.Args...)
			}
		}
	case *templates.ActionNode:
		children = []templates.Node{node.Pipe}
	case *templates.TemplateNode:
		children = []templates.Node{node.Pipe}
	case *templates.ChainNode:
		children = []templates.Node{node.Node}
	case *templates.IfNode:
		children = []templates.Node{node.Pipe, node.List, node.ElseList}
	case *templates.WithNode:
		children = []templates.Node{node.Pipe, node.List, node.ElseList}
	case *templates.RangeNode:
		children = []templates.Node{node.Pipe, node.List, node.ElseList}
	}
	return children
}

// explainMissingFunction adds the fix to the error of a call that addFunctions could not see.
func explainMissingFunction(err error) error {
	for _, function := range addedFunctions {
		if strings.Contains(err.Error(), fmt.Sprintf("function %q not defined", function.name)) {
			return fmt.Errorf("%w: Slipway has Helm 4's %s in templates, but not in text that is given to tpl: use %s there", err, function.name, function.lenient)
		}
	}
	return err
}

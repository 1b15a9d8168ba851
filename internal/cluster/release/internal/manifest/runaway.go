package manifest

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	templates "text/template/parse"
	"time"

	"helm.sh/helm/v3/pkg/chart"
)

// overdue is what a template fails with when it is past its deadline.
const overdue = "the chart's templates take too long: look for a loop or an include that does not end"

// maxCount bounds a number that a template gives to one of the builders, each
// of which takes its memory in a single call, where no check can come between.
const maxCount = 10_000_000

var builders = []string{"until", "untilStep", "seq", "repeat", "indent", "nindent", "randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes"}

// stopAt makes the templates of a chart and its dependencies fail once deadline
// has passed. Helm has no way to stop one, so each loop and each named template
// gets a check of the clock, which prints nothing and moves no line.
func stopAt(deadline time.Time, c *chart.Chart) error {
	check := fmt.Appendf(nil, "{{- if gt now.Unix %d}}{{fail %q}}{{end}}", deadline.Unix(), overdue)
	files := make([]*chart.File, len(c.Templates))
	for i, file := range c.Templates {
		data, err := withCheck(file.Data, check)
		if err != nil {
			return fmt.Errorf("%s/%s:%w", c.ChartFullPath(), file.Name, err)
		}
		files[i] = &chart.File{Name: file.Name, Data: data}
	}
	c.Templates = files
	for _, dependency := range c.Dependencies() {
		if err := stopAt(deadline, dependency); err != nil {
			return err
		}
	}
	return nil
}

// withCheck's error begins with a line number.
func withCheck(text, check []byte) ([]byte, error) {
	file, named := &templates.Tree{Mode: templates.SkipFuncCheck}, map[string]*templates.Tree{}
	if _, err := file.Parse(string(text), "", "", named); err != nil {
		return text, nil //nolint:nilerr // Helm says what is wrong with it.
	}
	var found hazards
	for tree := range maps.Values(named) {
		// An empty definition does not replace another of its name.
		if tree != file && !templates.IsEmptyTree(tree.Root) {
			found.starts = append(found.starts, tree.Root.Pos)
		}
		found.inList(tree.Root)
	}
	if n := found.huge; n != nil {
		line := 1 + bytes.Count(text[:n.Pos], []byte("\n"))
		return nil, fmt.Errorf("%d: %s is too large for a template to build: the limit is %d", line, n.Text, maxCount)
	}
	slices.Sort(found.starts)
	var parts [][]byte
	var from templates.Pos
	for _, start := range found.starts {
		parts, from = append(parts, text[from:start]), start
	}
	return bytes.Join(append(parts, text[from:]), check), nil
}

// hazards is what a walk of a template finds.
type hazards struct {
	// starts are where the bodies of loops and named templates begin.
	starts []templates.Pos
	// huge is a number over maxCount that is given to a builder.
	huge *templates.NumberNode
}

func (h *hazards) inList(list *templates.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *templates.ActionNode:
			h.inPipe(node.Pipe)
		case *templates.TemplateNode:
			h.inPipe(node.Pipe)
		case *templates.IfNode:
			h.inBranch(&node.BranchNode)
		case *templates.WithNode:
			h.inBranch(&node.BranchNode)
		case *templates.RangeNode:
			h.starts = append(h.starts, node.List.Pos)
			h.inBranch(&node.BranchNode)
		}
	}
}

func (h *hazards) inBranch(branch *templates.BranchNode) {
	h.inPipe(branch.Pipe)
	h.inList(branch.List)
	h.inList(branch.ElseList)
}

func (h *hazards) inPipe(pipe *templates.PipeNode) {
	if pipe == nil {
		return
	}
	for i, command := range pipe.Cmds {
		args := command.Args
		if i > 0 && len(pipe.Cmds[i-1].Args) == 1 {
			args = append(slices.Clone(args), pipe.Cmds[i-1].Args[0])
		}
		name, _ := args[0].(*templates.IdentifierNode)
		for _, arg := range args {
			switch arg := arg.(type) {
			case *templates.PipeNode:
				h.inPipe(arg)
			case *templates.NumberNode:
				if name != nil && slices.Contains(builders, name.Ident) && math.Abs(arg.Float64) > maxCount {
					h.huge = arg
				}
			}
		}
	}
}

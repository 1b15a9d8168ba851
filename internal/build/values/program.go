package values

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"
	"unicode"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// program is one ${ } template that cannot run away. text/template cannot be
// interrupted, so each step, function call and printed byte is paid for from a
// budget, and the template fails in its own goroutine when that is spent.
type program struct {
	field  string
	text   string
	parsed *template.Template
	// funcs are the functions that the template names.
	funcs   []string
	mutates bool
	// namesGitRepo gives the template .GitRepo. One that prints its whole context, as in ${ toJson . }, must keep its digest.
	namesGitRepo bool
	// namesImages does the same for .Images and .ImageTags.
	namesImages bool
	// printed are the pipelines whose results are printed.
	printed []*parse.PipeNode
	// idle holds runners: binding functions to a budget costs more than most runs.
	idle sync.Pool
}

type runner struct {
	template *template.Template
	budget   budget
	output   bytes.Buffer
}

func parseTemplate(text string) (*template.Template, error) {
	// A template checks and copies each function that it is given, which for all of them takes far longer than parsing.
	named := template.FuncMap{}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if f, ok := allFuncs()[word]; ok {
			named[word] = f
		}
	}
	return template.New("values").Delims(openAction, "}").Option("missingkey=error").Funcs(named).Parse(text)
}

// standsAlone reports whether a string means the same as a template of its own
// as it does among its neighbours.
func standsAlone(text string) bool {
	_, err := parseTemplate(text)
	return err == nil && !strings.HasPrefix(text, "${-") && !strings.HasSuffix(strings.TrimSpace(text), "-}")
}

func compile(field, text string) (*program, error) {
	p := &program{field: field, text: text, namesGitRepo: strings.Contains(text, "GitRepo"), namesImages: imageUse.MatchString(text)}
	var err error
	if p.parsed, err = parseTemplate(text); err != nil {
		return nil, p.explain(err)
	}
	for _, t := range p.parsed.Templates() {
		p.meter(t.Root)
	}
	// A function's result is weighed when it is made, and can grow only by being changed.
	if p.mutates = len(p.uses(mutatingFuncs)) > 0; p.mutates {
		for _, pipe := range p.printed {
			pipe.Cmds = append(pipe.Cmds, weighCommand(pipe.Pos))
		}
	}

	// A template that runs away for any cluster is refused once, not once for each.
	trial := p.newRunner()
	trial.template.Option("missingkey=zero")
	data, _ := NewContext(target.Cluster{}).data(true)
	if err := trial.execute(data); errors.Is(err, errRunaway) {
		return nil, p.explain(err)
	}
	return p, nil
}

func (p *program) uses(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(p.funcs, name) })
}

const nodesPerWrite = 8

var emptyWrite = &parse.TextNode{NodeType: parse.NodeText}

// meter puts empty writes, which the runner charges for, into every list of
// nodes, and so into each turn of a loop and each call of a template.
func (p *program) meter(node parse.Node) {
	switch n := node.(type) {
	case *parse.ListNode:
		if n == nil {
			return
		}
		for _, child := range n.Nodes {
			p.meter(child)
		}
		var metered []parse.Node
		for run := range slices.Chunk(n.Nodes, nodesPerWrite) {
			metered = append(append(metered, emptyWrite), run...)
		}
		metered = append(metered, emptyWrite)
		n.Nodes = metered
	case *parse.ActionNode:
		p.meter(n.Pipe)
		if len(n.Pipe.Decl) == 0 {
			p.printed = append(p.printed, n.Pipe)
		}
	case *parse.IfNode:
		p.meterBranch(&n.BranchNode)
	case *parse.RangeNode:
		p.meterBranch(&n.BranchNode)
	case *parse.WithNode:
		p.meterBranch(&n.BranchNode)
	case *parse.TemplateNode:
		p.meter(n.Pipe)
	case *parse.ChainNode:
		p.meter(n.Node)
	case *parse.PipeNode:
		if n != nil {
			for _, command := range n.Cmds {
				p.meter(command)
			}
		}
	case *parse.CommandNode:
		for _, arg := range n.Args {
			p.meter(arg)
		}
	case *parse.IdentifierNode:
		p.note(n.Ident)
	}
}

func (p *program) meterBranch(n *parse.BranchNode) {
	p.meter(n.Pipe)
	p.meter(n.List)
	p.meter(n.ElseList)
}

// weighCommand returns a command that passes a value on, and charges for its size.
func weighCommand(pos parse.Pos) *parse.CommandNode {
	name := parse.NewIdentifier(weighFunc).SetPos(pos)
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: pos, Args: []parse.Node{name}}
}

func (p *program) note(name string) {
	if !slices.Contains(p.funcs, name) {
		p.funcs = append(p.funcs, name)
	}
}

func (p *program) newRunner() *runner {
	r := &runner{template: template.Must(p.parsed.Clone()).Option("missingkey=error")}
	r.template.Funcs(r.budget.bind(p.funcs))
	return r
}

func (r *runner) execute(data map[string]any) error {
	r.budget = fullBudget
	r.output = bytes.Buffer{}
	return r.template.Execute(r, data)
}

// Write implements io.Writer.
func (r *runner) Write(data []byte) (int, error) {
	if r.output.Len()+len(data) > maxOutput || !r.budget.spend(writeCost+len(data)) {
		return 0, errRunaway
	}
	return r.output.Write(data)
}

func (p *program) run(c *Context) ([]byte, error) {
	data, err := c.data(p.mutates)
	if err != nil {
		return nil, err
	}
	if p.namesGitRepo {
		data = c.withGitRepo(data)
	}
	if p.namesImages {
		data = c.withImages(data)
	}
	r, ok := p.idle.Get().(*runner)
	if !ok {
		r = p.newRunner()
	}
	defer p.idle.Put(r)
	if err := r.execute(data); err != nil {
		missing := missingKey.FindStringSubmatch(err.Error())
		if missing != nil && (missing[1] == imagesField || missing[1] == imageTagsField) {
			return nil, p.missingImage(missing[2], c.Images)
		}
		if missing != nil && missing[1] == missing[2] {
			fields := slices.Sorted(maps.Keys(c.withImages(c.withGitRepo(data))))
			explained := p.explain(err)
			explained.Fix = cmp.Or(problem.Suggest(missing[1], fields), "a template starts from ."+strings.Join(fields, ", ."))
			return nil, explained
		}
		return nil, errors.Join(p.explain(err), ErrThisCluster)
	}
	return r.output.Bytes(), nil
}

var (
	errorPlace = regexp.MustCompile(`^template: [^:]*:(\d+)(?::\d+)?: (?:executing "[^"]*" )?`)
	missingKey = regexp.MustCompile(`at <\.(\w+)[^>]*>: map has no entry for key "(\w+)"`)
	actionText = regexp.MustCompile(`\$\{[^}]{0,80}\}?`)
)

// explain rewords an error, whose line is one of a text that the user never saw.
func (p *program) explain(err error) problem.Problem {
	if errors.Is(err, errRunaway) {
		return fault(p.field, errRunaway.Error(), "make its loops and its output smaller")
	}
	message := err.Error()
	if place := errorPlace.FindStringSubmatch(message); place != nil {
		message = message[len(place[0]):]
		line, _ := strconv.Atoi(place[1])
		if lines := strings.Split(p.text, "\n"); !strings.HasPrefix(message, "at <") && line >= 1 && line <= len(lines) {
			if action := actionText.FindString(lines[line-1]); action != "" {
				message = fmt.Sprintf("at %s: %s", action, message)
			}
		}
	}
	var fix string
	switch {
	case strings.Contains(message, "no entry for key"):
		fix = `give the cluster that key, or read it with get, as in ${ get .ClusterLabels "env" | default "dev" }`
	case strings.Contains(message, "not defined"), strings.Contains(message, "bad character"):
		fix = "write a plain ${ as " + escapedAction + ", or set helm.disablePreProcess"
	}
	return fault(p.field, "template: "+message, fix)
}

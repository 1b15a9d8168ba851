package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const openAction = "${"

// template is literal text with expressions between. Each is evaluated by
// itself, so that its result can be escaped; hence there is no if or range.
type template struct {
	// literals has one more element than there are expressions.
	literals []string
	// expressions yields each result under its position.
	expressions *values.Template
}

func compile(field, text string) (template, error) {
	tree := parse.New(field)
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, openAction, "}", map[string]*parse.Tree{}); err != nil {
		return template{}, invalid(field, err.Error(), "")
	}
	t, sources := template{literals: []string{""}}, map[string]string{}
	for _, node := range tree.Root.Nodes {
		last := len(t.literals) - 1
		if literal, ok := node.(*parse.TextNode); ok {
			t.literals[last] += string(literal.Text)
			continue
		}
		action, ok := node.(*parse.ActionNode)
		if !ok || len(action.Pipe.Decl) > 0 {
			return template{}, invalid(field, "may hold only expressions, not if, range, with or variables", "choose with ternary or default")
		}
		sources[strconv.Itoa(last)] = fmt.Sprintf("%s %s | toJson }", openAction, action.Pipe)
		t.literals = append(t.literals, "")
	}
	var err error
	t.expressions, err = values.Compile(values.Input{TemplateValues: sources})
	return t, inField(field, err)
}

// render passes each result through escape, with all the text before it.
func render(field, text string, cluster target.Cluster, escape func(before, value string) (string, bool)) (string, error) {
	t, err := compile(field, text)
	if err != nil {
		return "", err
	}
	out := t.literals[0]
	if len(t.literals) == 1 {
		return out, nil
	}
	output, err := t.expressions.Run(values.NewContext(cluster))
	if err != nil {
		return "", inField(field, err)
	}
	encoded, err := output.Values()
	if err != nil {
		return "", inField(field, err)
	}
	var results map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&results); err != nil {
		return "", err
	}
	for i, literal := range t.literals[1:] {
		var escaped string
		fits := false
		switch result := results[strconv.Itoa(i)].(type) {
		case string, json.Number, bool:
			escaped, fits = escape(out, fmt.Sprint(result))
		}
		if !fits {
			return "", invalid(field, fmt.Sprintf("the result of expression %d cannot stand in that place", i+1), "make it give plain text; in a query, put it within double quotes")
		}
		out += escaped + literal
	}
	return out, nil
}

func inField(field string, err error) error {
	if p, ok := errors.AsType[problem.Problem](err); ok {
		return invalid(field, p.Message, strings.TrimSuffix(p.Fix, ", or set helm.disablePreProcess"))
	}
	return err
}

var (
	inAuthority = regexp.MustCompile(`^[^/?#]*(//[^/?#]*)?$`)
	hostText    = regexp.MustCompile(`^[\w.:-]+$`)
	// bareWord is a name, a number or a duration.
	bareWord = regexp.MustCompile(`^[\w.:]+$`)
	// completeTokens spans PromQL up to a string or comment that is still open.
	completeTokens = regexp.MustCompile(`^(?:[^"'#` + "`" + `]|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|#.*\n)*`)
)

// escapeForURL lets only an expression at the very start give a whole URL.
func escapeForURL(before, value string) (string, bool) {
	switch {
	case before == "":
		return value, value != ""
	case strings.ContainsAny(before, "?#"):
		return url.QueryEscape(value), true
	case inAuthority.MatchString(before):
		return value, hostText.MatchString(value)
	default:
		// An empty segment, or one of dots, would name another path.
		return url.PathEscape(value), strings.Trim(value, ".") != ""
	}
}

// escapeForPromQL makes a value match itself alone, in a regular expression's matcher too.
func escapeForPromQL(before, value string) (string, bool) {
	closed := completeTokens.FindString(before)
	if len(closed) == len(before) || before[len(closed)] == '#' {
		return value, bareWord.MatchString(value)
	}
	if strings.HasSuffix(strings.TrimSpace(closed), "~") {
		value = regexp.QuoteMeta(value)
	}
	quoted := strconv.Quote(value)
	switch quoted = quoted[1 : len(quoted)-1]; before[len(closed)] {
	case '"':
		return quoted, true
	case '\'':
		return strings.NewReplacer(`\\`, `\\`, `\"`, `"`, `'`, `\'`).Replace(quoted), true
	default:
		return value, !strings.Contains(value, "`")
	}
}

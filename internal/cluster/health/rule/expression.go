package rule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// The bounds of one expression.
const (
	maxLength = 4 << 10
	// maxCost is in CEL's units, of which a step takes about one.
	maxCost = 100_000
	// maxSize is for one value, in elements or tens of characters. One that is deeper than maxDepth exceeds it.
	maxSize   = 1 << 20
	maxDepth  = 100
	maxRegexp = 500
	// maxTime stops what the cost misjudges.
	maxTime = 2 * time.Second
)

// self is the variable that holds the whole object.
const self = "self"

var (
	// texts and blocks are the top-level fields that are variables too. One that an object lacks is empty.
	texts  = []string{"apiVersion", "kind"}
	blocks = []string{"metadata", "spec", "status", "data"}
	// unbounded functions take the product of their arguments' sizes, and CEL counts a call's cost only afterwards.
	unbounded = []string{"replace", "join", "format", "indexOf", "lastIndexOf"}
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.OptionalTypes(), ext.Strings(), cel.CrossTypeNumericComparisons(true),
		cel.Function("sum", cel.MemberOverload("list_sum", []*cel.Type{cel.ListType(cel.DynType)}, cel.DynType, cel.UnaryBinding(sum))),
		cel.DefaultUTCTimeZone(true), cel.RegexProgramSizeLimit(maxRegexp),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	}
	for _, name := range slices.Concat(texts, blocks, []string{self}) {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	return cel.NewEnv(options...)
})

// sum adds up a list of whole numbers, as the function of that name in Kubernetes' CEL does.
func sum(list ref.Val) ref.Val {
	var total types.Int
	for items := list.(traits.Lister).Iterator(); items.HasNext() == types.True; {
		n, ok := items.Next().(types.Int)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		total += n
	}
	return total
}

// expression is one of a rule's three.
type expression struct {
	outcome Outcome
	text    string
	program cel.Program
}

func (e *expression) compile() error {
	if len(e.text) > maxLength {
		return fault(fmt.Sprintf("the expression has %d bytes", len(e.text)), fmt.Sprintf("keep it within %d", maxLength))
	}
	env, err := environment()
	if err != nil {
		return fmt.Errorf("set up CEL: %w", err)
	}
	checked, issues := env.Compile(e.text)
	if issues.Err() != nil {
		return syntaxFault(issues.Errors()[0])
	}
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return fault(fmt.Sprintf("the expression gives a %s", result), "make it a comparison, which is true or false")
	}
	for _, call := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.CallKind)) {
		if name := call.AsCall().FunctionName(); slices.Contains(unbounded, name) {
			return fault(name+"() is not available, as its cost has no bound", "use contains, startsWith, split or matches")
		}
	}
	sizes := types.NewSizeCalculator(types.SizeCalculatorMaxDepth(maxDepth), types.SizeCalculatorMaxTraversal(maxSize))
	e.program, err = env.Program(checked, cel.CostLimit(maxCost), cel.InterruptCheckFrequency(1),
		cel.MemoryTracking(types.MemoryTrackerSizeCalculator(sizes)), cel.MemoryLimit(maxSize))
	if err != nil {
		return fault("not valid CEL: "+err.Error(), "")
	}
	// What costs too much for an empty object does for every object.
	if _, err := e.evaluate(nil); errors.Is(err, errTooCostly) {
		return fault(err.Error(), "nest fewer loops")
	}
	return nil
}

func syntaxFault(issue *cel.Error) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	fix := ""
	switch {
	case strings.HasPrefix(message, "undeclared reference"):
		fix = "the variables are " + strings.Join(slices.Concat(texts, blocks), ", ") + " and " + self + ", the whole object"
	case strings.Contains(message, "has() macro"):
		fix = "give has() a field, as in has(status.phase) or has(self.status)"
	}
	place := fmt.Sprintf("%d:%d", issue.Location.Line(), issue.Location.Column()+1)
	return fault(fmt.Sprintf("not valid CEL at %s: %s", place, strings.Join(strings.Fields(message), " ")), fix)
}

func fault(message, fix string) error {
	return problem.Problem{Severity: problem.Error, Message: message, Fix: fix}
}

var errTooCostly = errors.New("it exceeds the cost limit")

func (e *expression) evaluate(object map[string]any) (bool, error) {
	variables := map[string]any{self: object}
	for _, name := range texts {
		variables[name], _ = object[name].(string)
	}
	for _, name := range blocks {
		if variables[name] = object[name]; object[name] == nil {
			variables[name] = map[string]any{}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	value, _, err := e.program.ContextEval(ctx, variables)
	if _, stopped := errors.AsType[interpreter.EvalCancelledError](err); stopped || err != nil && ctx.Err() != nil {
		return false, errTooCostly
	}
	if err != nil {
		return false, e.withoutValues(err)
	}
	isTrue, ok := value.Value().(bool)
	if !ok {
		return false, fmt.Errorf("it gives a %s, not true or false", value.Type().TypeName())
	}
	return isTrue, nil
}

// withoutValues words CEL's error anew, since its own text may quote the object.
func (e *expression) withoutValues(err error) error {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	switch {
	case missing && (strings.Contains(e.text, "."+key) || strings.Contains(e.text, "'"+key+"'")):
		return fmt.Errorf("the object has no field %s", key)
	case missing:
		return errors.New("the object lacks a field that it reads")
	case strings.HasPrefix(err.Error(), "index out of bounds"):
		return errors.New("it reads past the end of a list")
	}
	return errors.New("a value does not have the type or form that it needs")
}

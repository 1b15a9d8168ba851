package values

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// A budget counts in bytes handled. The same template and cluster always cost the same.
const (
	fullBudget budget = 64 << 20
	maxOutput         = 4 << 20
	// writeCost ends recursion before text/template does, with a far larger stack.
	writeCost = 1024
	callCost  = 256
	itemCost  = 64
	// slowCost lets a template make a few keys or password hashes.
	slowCost = 8 << 20
	maxDepth = 200

	weighFunc = "_weigh"
)

var errRunaway = errors.New("the template does too much work, or prints more than 4 MiB")

var (
	slowFuncs = []string{
		"bcrypt", "htpasswd", "genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert",
		"genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
	}
	randomTextFuncs = []string{"randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes"}
	volatileFuncs   = slices.Concat(slowFuncs, randomTextFuncs, []string{"now", "ago", "randInt", "uuidv4", "shuffle", "encryptAES"})
	mutatingFuncs   = []string{"set", "unset", "merge", "mergeOverwrite", "mustMerge", "mustMergeOverwrite"}
)

// allFuncs is Sprig, less what reads the hub's environment or network, plus the
// built-in functions that print their arguments, so that they are charged for too.
var allFuncs = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(funcs, name)
	}
	maps.Copy(funcs, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		"eq": equal, "ne": func(a, b any) (bool, error) {
			same, err := equal(a, b)
			return !same, err
		},
		// Sprig's own come in random order, which would change the digest on every plan.
		"keys": sortedKeys, "values": sortedValues,
	})
	maps.Copy(funcs, inUTC(funcs["dateInZone"].(func(string, any, string) string)))
	return funcs
})

// inUTC replaces the functions that use the machine's time zone, so that every worker and the CLI get the same values.
func inUTC(dateInZone func(layout string, date any, zone string) string) template.FuncMap {
	parse := func(layout, text string) (time.Time, error) { return time.ParseInLocation(layout, text, time.UTC) }
	return template.FuncMap{
		"date":       func(layout string, date any) string { return dateInZone(layout, date, "UTC") },
		"htmlDate":   func(date any) string { return dateInZone(time.DateOnly, date, "UTC") },
		"mustToDate": parse,
		"toDate": func(layout, text string) time.Time {
			date, _ := parse(layout, text) // Sprig gives the zero time too.
			return date
		},
	}
}

// builtInEqual is the only way to reach text/template's own eq, whose errors print both values.
var builtInEqual = template.Must(template.New("eq").Parse("{{if eq .A .B}}true{{end}}"))

func equal(a any, others ...any) (bool, error) {
	if len(others) == 0 {
		return false, errors.New("missing argument for comparison")
	}
	for _, b := range others {
		var same strings.Builder
		if builtInEqual.Execute(&same, struct{ A, B any }{a, b}) != nil {
			return false, fmt.Errorf("cannot compare %T with %T", a, b)
		}
		if same.Len() > 0 {
			return true, nil
		}
	}
	return false, nil
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	list := []any{}
	for _, key := range sortedKeys(dict) {
		list = append(list, dict[key])
	}
	return list
}

type budget int

func (b *budget) spend(cost int) bool {
	*b -= budget(cost)
	return *b >= 0
}

// weigh charges for all of a value. It stops early on one that is huge or holds itself.
func (b *budget) weigh(v reflect.Value, depth int) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if depth > maxDepth || !b.spend(itemCost+depth) {
		return false
	}
	switch v.Kind() {
	case reflect.String:
		return b.spend(v.Len())
	case reflect.Slice:
		for i := range v.Len() {
			if !b.weigh(v.Index(i), depth+1) {
				return false
			}
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			if !b.weigh(key, depth+1) || !b.weigh(item, depth+1) {
				return false
			}
		}
	default:
	}
	return true
}

// bind returns the named functions, each charging this budget for what it takes and gives.
func (b *budget) bind(names []string) template.FuncMap {
	bound := template.FuncMap{weighFunc: func(value any) (any, error) {
		if !b.weigh(reflect.ValueOf(value), 0) {
			return nil, errRunaway
		}
		return value, nil
	}}
	for _, name := range names {
		f, ok := allFuncs()[name]
		if !ok {
			continue
		}
		inner := reflect.ValueOf(f)
		call := inner.Call
		if inner.Type().IsVariadic() {
			call = inner.CallSlice
		}
		bound[name] = reflect.MakeFunc(inner.Type(), func(args []reflect.Value) []reflect.Value {
			b.require(args, 0)
			b.require(nil, forecast(name, args))
			results := call(args)
			b.require(results[:1], 0)
			return results
		}).Interface()
	}
	return bound
}

func (b *budget) require(values []reflect.Value, extra float64) {
	ok := extra <= float64(*b) && b.spend(callCost+int(max(extra, 0)))
	for _, v := range values {
		ok = ok && b.weigh(v, 0)
	}
	if !ok {
		// A function's signature may have no error; text/template returns a panic as one.
		panic(errRunaway) //nolint:forbidigo // see above
	}
}

var formatWidth = regexp.MustCompile(`[0-9]+|\*`)

// forecast bounds the cost of a call that can far exceed the size of its
// arguments, so that it is refused before it allocates.
func forecast(name string, args []reflect.Value) float64 {
	number := func(i int) float64 { return float64(args[i].Int()) }
	length := func(i int) float64 {
		v := args[i]
		if v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.String && v.Kind() != reflect.Slice {
			return 1
		}
		return float64(v.Len())
	}
	switch name {
	case "repeat":
		return number(0) * length(1)
	case "indent", "nindent":
		return number(0) * float64(strings.Count(args[1].String(), "\n")+1)
	case "until":
		return math.Abs(number(0)) * itemCost
	case "untilStep":
		return steps(number(0), number(1), number(2))
	case "seq":
		return seqSteps(args[0])
	case "replace":
		return float64(strings.Count(args[2].String(), args[0].String())) * length(1)
	case "join":
		return length(0) * length(1)
	case "wrapWith":
		return length(1) * length(2) / max(number(0), 1)
	case "split", "splitList":
		return float64(strings.Count(args[1].String(), args[0].String())) * itemCost
	case "splitn":
		return float64(strings.Count(args[2].String(), args[0].String())) * itemCost
	case "uniq", "mustUniq":
		return length(0) * length(0) * 4
	case "without", "mustWithout":
		return length(0) * length(1) * 4
	case "regexReplaceAll", "mustRegexReplaceAll", "regexReplaceAllLiteral", "mustRegexReplaceAllLiteral":
		return (length(0) + length(2)) * (length(1) + 1)
	case "printf":
		return formatCost(args[0].String(), args[1])
	case "derivePassword":
		return slowCost
	}
	switch {
	case slices.Contains(slowFuncs, name):
		return slowCost
	case slices.Contains(randomTextFuncs, name):
		return number(0) * callCost
	case strings.Contains(strings.ToLower(name), "regex") && len(args) > 1:
		return length(0) * length(1)
	default:
		return 0
	}
}

func steps(from, to, step float64) float64 {
	// Near the ends of the integers, a counter wraps around and never arrives.
	if max(math.Abs(from), math.Abs(to), math.Abs(step)) > 1<<53 {
		return math.Inf(1)
	}
	return math.Abs(to-from) / max(math.Abs(step), 1) * itemCost
}

func seqSteps(list reflect.Value) float64 {
	at := func(i int) float64 { return float64(list.Index(i).Int()) }
	switch list.Len() {
	case 1:
		return steps(1, at(0), 1)
	case 2:
		return steps(at(0), at(1), 1)
	case 3:
		return steps(at(0), at(2), at(1))
	default:
		return 0
	}
}

// formatCost allows for widths, which pad each item of a list, and for verbs that repeat an argument.
func formatCost(format string, args reflect.Value) float64 {
	const maxWidth = 1e6 // fmt refuses more
	left := fullBudget
	left.weigh(args, 0)
	size := float64(fullBudget - left)
	var widths float64
	for _, verb := range strings.Split(format, "%")[1:] {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# 0123456789.*[]"))]
		for _, digits := range formatWidth.FindAllString(flags, -1) {
			width, err := strconv.ParseFloat(digits, 64)
			if err != nil {
				width = maxWidth
			}
			widths += width
		}
	}
	return size*float64(strings.Count(format, "[")) + widths*size/itemCost
}

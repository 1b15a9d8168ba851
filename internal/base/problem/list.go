package problem

import (
	"cmp"
	"errors"
	"slices"
)

// From returns the Problem in err, or else one with err's text.
func From(err error) Problem {
	if p, ok := errors.AsType[Problem](err); ok {
		return p
	}
	return Problem{Severity: Error, Message: err.Error()}
}

// All returns every Problem that err wraps or joins, in order.
func All(err error) []Problem {
	switch e := err.(type) { //nolint:errorlint // this walks the chain itself
	case Problem:
		return []Problem{e}
	case interface{ Unwrap() error }:
		return All(e.Unwrap())
	case interface{ Unwrap() []error }:
		var all []Problem
		for _, inner := range e.Unwrap() {
			all = append(all, All(inner)...)
		}
		return all
	default:
		return nil
	}
}

// FirstError returns the first problem that is an error, or nil.
func FirstError(problems []Problem) *Problem {
	at := slices.IndexFunc(problems, func(p Problem) bool { return p.Severity == Error })
	if at < 0 {
		return nil
	}
	first := problems[at]
	return &first
}

// Sort orders problems by file and line, and drops repeats.
func Sort(problems []Problem) []Problem {
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Bundle, b.Bundle),
			cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Error(), b.Error()),
		)
	})
	return slices.Compact(problems)
}

package applyfile

import (
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// ParseProvider reads a file that holds an identity provider. It refuses unknown keys: a misspelt one could widen a rule.
func ParseProvider(file File) (access.Provider, []problem.Problem) {
	var provider access.Provider
	docs, err := yamlfile.Split(file.Name, file.Data)
	if err != nil {
		return provider, broken(err).problems
	}
	if len(docs) != 1 {
		return provider, []problem.Problem{{
			Severity: problem.Error, File: file.Name,
			Message: "the file must hold one YAML document", Fix: "write one provider in it, with keys such as issuer and rules",
		}}
	}
	e := &entry{doc: docs[0]}
	for _, p := range e.doc.Decode(&provider) {
		e.add(p)
	}
	e.validate(func(field string) string { return field }, provider.Validate())
	return provider, e.problems
}

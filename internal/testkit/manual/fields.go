package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const module = "github.com/slipway-cd/slipway/"

var (
	capitalized = regexp.MustCompile(`\b[A-Z]\w+`)
	linkingVerb = regexp.MustCompile(`^(is|are) `)
)

// Comments returns the comments on a struct's own fields, each on one line, by the fields' names.
// There are none for a type of another module.
func Comments(t testing.TB, owner reflect.Type) map[string]string {
	t.Helper()
	comments := map[string]string{}
	folder, ours := strings.CutPrefix(owner.PkgPath(), module)
	if !ours {
		return comments
	}
	names, err := filepath.Glob(filepath.Join(Root(t), folder, "*.go"))
	require.NoError(t, err)
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			spec, isType := node.(*ast.TypeSpec)
			if !isType || spec.Name.Name != owner.Name() {
				continue
			}
			for inner := range ast.Preorder(spec) {
				if field, ok := inner.(*ast.Field); ok && len(field.Names) > 0 {
					comments[field.Names[0].Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
				}
			}
		}
	}
	return comments
}

// Fields returns a row for each key of T that is not omitted, with prefix before the key. The meaning is
// the field's comment, which must begin with the field's name. Other fields that it names become their keys.
func Fields[T any](t testing.TB, prefix string, omit ...string) [][]string {
	t.Helper()
	fields := yamlfile.Fields(reflect.TypeFor[T]())
	asKey := func(word string) string {
		if i := slices.IndexFunc(fields, func(f yamlfile.Field) bool { return f.Name == word }); i >= 0 {
			return code(fields[i].Key)
		}
		return word
	}
	var rows [][]string
	for _, f := range fields {
		if slices.Contains(omit, f.Key) {
			continue
		}
		meaning, found := strings.CutPrefix(Comments(t, f.Owner)[f.Name], f.Name+" ")
		require.True(t, found, "%s.%s needs a comment for the docs, which begins with its name", f.Owner, f.Name)
		meaning = capitalized.ReplaceAllStringFunc(linkingVerb.ReplaceAllString(meaning, ""), asKey)
		rows = append(rows, []string{code(prefix + f.Key), strings.ToUpper(meaning[:1]) + meaning[1:]})
	}
	return rows
}

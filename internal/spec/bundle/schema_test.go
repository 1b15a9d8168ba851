package bundle_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

const schemaFile = "../../../docs/fleet.schema.json"

var update = flag.Bool("update", false, "write "+schemaFile)

type schema struct {
	Schema      string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        any                `json:"type,omitempty"`
	Enum        []bundle.Mode      `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]bool    `json:"patternProperties,omitempty"`
	Additional  any                `json:"additionalProperties,omitempty"`
	Defs        map[string]*schema `json:"$defs,omitempty"`
}

type generator struct {
	// comments are by "package.Type.Field".
	comments map[string]string
	defs     map[string]*schema
}

func (g *generator) readComments(t *testing.T, pkg string) {
	names, err := filepath.Glob(filepath.Join("..", "..", "*", pkg, "*.go"))
	require.NoError(t, err)
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		var owner string
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				owner = spec.Name.Name
			} else if field, ok := node.(*ast.Field); ok && field.Doc != nil && len(field.Names) > 0 {
				g.comments[pkg+"."+owner+"."+field.Names[0].Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
			}
		}
	}
}

func (g *generator) of(t reflect.Type) *schema {
	orNull := func(name string) []string { return []string{name, "null"} }
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]() || kind == reflect.Interface:
		return &schema{}
	case t == reflect.TypeFor[intstr.IntOrString]():
		return &schema{Type: []string{"integer", "string"}}
	case t == reflect.TypeFor[bundle.Mode]():
		return &schema{Enum: []bundle.Mode{bundle.FirstMatch, bundle.AllMatches}}
	case kind == reflect.Pointer:
		return g.of(t.Elem())
	case kind == reflect.String:
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind == reflect.Slice:
		return &schema{Type: orNull("array"), Items: g.of(t.Elem())}
	case kind == reflect.Map:
		return &schema{Type: orNull("object"), Additional: g.of(t.Elem())}
	case kind != reflect.Struct:
		return &schema{Type: "integer"}
	}
	object := &schema{Type: orNull("object"), Properties: map[string]*schema{}, Patterns: map[string]bool{"^x-": true}, Additional: false}
	g.defs[t.Name()] = object
	for _, f := range yamlfile.Fields(t) {
		property := g.of(f.Type)
		comment := g.comments[path.Base(f.Owner.PkgPath())+"."+f.Owner.Name()+"."+f.Name]
		property.Description = strings.Replace(comment, f.Name, f.Key, 1)
		object.Properties[f.Key] = property
	}
	return &schema{Ref: "#/$defs/" + t.Name()}
}

func TestSchemaIsCurrent(t *testing.T) {
	g := generator{comments: map[string]string{}, defs: map[string]*schema{}}
	for _, pkg := range []string{"bundle", "assignment", "source", "target"} {
		g.readComments(t, pkg)
	}
	root := g.of(reflect.TypeFor[bundle.Config]())
	root.Schema, root.Title, root.Defs = "https://json-schema.org/draft/2020-12/schema", "fleet.yaml, as Slipway reads it", g.defs
	want, err := json.MarshalIndent(root, "", "  ")
	require.NoError(t, err)
	want = append(want, '\n')
	if *update {
		require.NoError(t, os.WriteFile(schemaFile, want, 0o644))
	}
	got, err := os.ReadFile(schemaFile)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "run: go test ./internal/spec/bundle -run Schema -update")
}

func TestSchemaJudgesFiles(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(schemaFile)
	require.NoError(t, err)
	validate := func(text []byte) error {
		var value any
		require.NoError(t, yaml.Unmarshal(text, &value))
		return compiled.Validate(value)
	}
	examples, err := filepath.Glob("../../../examples/*/fleet.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, name := range examples {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.NoError(t, validate(data), name)
	}
	for _, text := range []string{"helm: {valueFiles: []}", "paused: 1", "targetCustomizationMode: all", "targets: [{clusterSelector: {env: prod}}]"} {
		assert.Error(t, validate([]byte(text)), text)
	}
}

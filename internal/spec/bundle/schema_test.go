package bundle_test

import (
	"encoding/json"
	"os"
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
	"github.com/slipway-cd/slipway/internal/testkit/manual"
)

const schemaFile = "../../../docs/fleet.schema.json"

//go:generate go test . -run TestSchemaIsCurrent -update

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
	t    *testing.T
	defs map[string]*schema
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
		comment := manual.Comments(g.t, f.Owner)[f.Name]
		property.Description = strings.Replace(comment, f.Name, f.Key, 1)
		object.Properties[f.Key] = property
	}
	return &schema{Ref: "#/$defs/" + t.Name()}
}

func TestSchemaIsCurrent(t *testing.T) {
	g := generator{t: t, defs: map[string]*schema{}}
	root := g.of(reflect.TypeFor[bundle.Config]())
	root.Schema, root.Title, root.Defs = "https://json-schema.org/draft/2020-12/schema", "fleet.yaml, as Slipway reads it", g.defs
	want, err := json.MarshalIndent(root, "", "  ")
	require.NoError(t, err)
	manual.KeepPage(t, "fleet.schema.json", string(want)+"\n")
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

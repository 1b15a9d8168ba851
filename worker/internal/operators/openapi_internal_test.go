package operators

import (
	"encoding/json"
	"flag"
	"os"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

//go:generate go test . -run TestTheDescriptionIsCurrent -update

var update = flag.Bool("update", false, "write docs/openapi.json again")

// DescriptionFile is the API's OpenAPI description.
const DescriptionFile = "../../../docs/openapi.json"

func TestTheDescriptionIsCurrent(t *testing.T) {
	described, err := json.MarshalIndent(describe(), "", "  ")
	require.NoError(t, err)
	// The reflector has JSON Schema's place for definitions built in.
	text := strings.ReplaceAll(string(described), `"#/$defs/`, `"#/components/schemas/`) + "\n"
	if *update {
		require.NoError(t, os.WriteFile(DescriptionFile, []byte(text), 0o600))
	}
	written, err := os.ReadFile(DescriptionFile)
	require.NoError(t, err)
	assert.Equal(t, text, string(written), "run: go generate ./worker/internal/operators")
}

type object = map[string]any

func describe() object {
	types, paths := schemas{}, map[string]object{}
	for _, r := range new(API).routes() {
		method, at, _ := strings.Cut(string(r.pattern), " ")
		if paths[at] == nil {
			paths[at] = object{}
		}
		paths[at][strings.ToLower(method)] = types.operation(r)
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Slipway", "version": "v1", "description": "The hub's API. Later releases add fields and routes."},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         types,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer", "description": "What `slipway token create` prints, or the secret of a session."}},
		},
	}
}

// schemas gathers the named types.
type schemas map[string]*jsonschema.Schema

func (s schemas) operation(r route) object {
	parameters := []object{}
	for _, match := range placeholder.FindAllStringSubmatch(string(r.pattern), -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, name := range r.pattern.Query() {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
	}
	operation := object{
		"description": "It takes the role " + string(r.role) + ".",
		"parameters":  parameters,
		"responses": object{
			"200":     object{"description": "Done.", "content": s.content(r.serve.out)},
			"default": object{"description": "Refused, or failed.", "content": s.content(reflect.TypeFor[transport.Error]())},
		},
	}
	if r.role == anyone {
		operation["description"], operation["security"] = "It takes no token.", []object{}
	}
	if action := actions[r.pattern]; action != "" {
		operation["summary"] = action
	}
	switch r.serve.in {
	case reflect.TypeFor[none]():
	case reflect.TypeFor[[]byte]():
		operation["requestBody"] = object{"required": true, "content": object{"application/octet-stream": object{}}}
	default:
		operation["requestBody"] = object{"required": true, "content": s.content(r.serve.in)}
	}
	return operation
}

func (s schemas) content(t reflect.Type) object {
	// The hub takes a field that is left out as empty, so none is required.
	reflector := jsonschema.Reflector{Anonymous: true, RequiredFromJSONSchemaTags: true, AllowAdditionalProperties: true, Namer: nameOf, Mapper: textual}
	schema := reflector.ReflectFromType(t)
	for name, definition := range schema.Definitions {
		s[name] = definition
	}
	schema.Version, schema.Definitions = "", nil
	return object{"application/json": object{"schema": schema}}
}

// nameOf tells the API's own types from those of the same name that it takes from other packages.
func nameOf(t reflect.Type) string {
	if t.Name() == "" || t.PkgPath() == reflect.TypeFor[api.Route]().PkgPath() {
		return t.Name()
	}
	return path.Base(t.PkgPath()) + "." + t.Name()
}

// textual describes the types that write their own JSON.
func textual(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[duration.Duration]():
		return &jsonschema.Schema{Type: "string", Examples: []any{"1h30m"}}
	case reflect.TypeFor[intstr.IntOrString]():
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "integer"}, {Type: "string"}}}
	default:
		return nil
	}
}

package operators_test

import (
	"bytes"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/operators"
)

// checkDescribed holds an answer of the API to its description, which must also name every field in it.
func checkDescribed(t *testing.T, route api.Route, got answer) {
	t.Helper()
	method, path, _ := strings.Cut(string(route), " ")
	if !strings.HasPrefix(path, "/api/") {
		return
	}
	text, err := os.ReadFile(operators.DescriptionFile)
	require.NoError(t, err)
	strict := bytes.ReplaceAll(text, []byte(`"properties": {`), []byte(`"additionalProperties": false, "properties": {`))
	description, err := jsonschema.UnmarshalJSON(bytes.NewReader(strict))
	require.NoError(t, err)

	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("openapi.json", description))
	escaped := url.PathEscape(strings.ReplaceAll(path, "/", "~1"))
	schema, err := compiler.Compile("openapi.json#/paths/" + escaped + "/" + strings.ToLower(method) + "/responses/200/content/application~1json/schema")
	require.NoError(t, err)
	body, err := jsonschema.UnmarshalJSON(strings.NewReader(got.body))
	require.NoError(t, err)
	require.NoError(t, schema.Validate(body), got.body)
}

func TestATokenAsItIsPrintedIsABearerToken(t *testing.T) {
	h := newHub(t)
	issued := decoded[api.IssuedToken](h, h.call(h.root, api.CreateToken, api.NewToken{Name: "ci", Role: api.RoleViewer, Workspaces: []string{home}}))
	require.True(t, strings.HasPrefix(issued.Text, "slipway-token-"))
	h.ok(h.call(issued.Text, api.ListClusters, nil, home))
	h.expect(h.call(issued.Text, api.ExportWorkspace, nil, home), 403, "the token ci has the role viewer")
	h.expect(h.call(issued.Text[:len(issued.Text)-9], api.ListClusters, nil, home), 401, "")
}

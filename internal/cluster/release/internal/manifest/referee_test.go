package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

type files map[string]string

// testChart is a chart named app, and the values that it is given.
type testChart struct {
	files files
	given map[string]any
}

func (c testChart) tree() tree.Tree {
	all := files{"Chart.yaml": chartYAML("app", "")}
	maps.Copy(all, c.files)
	t := tree.Tree{}
	for name, text := range all {
		t[name] = []byte(text)
	}
	return t
}

func (c testChart) request() Request {
	return Request{
		Release: assignment.Release{Namespace: "shop", Name: "web"}, Revision: 1,
		Content: assignment.Content{Chart: c.tree()}, Values: c.given,
	}
}

// template returns what the program helm or helm4 makes of the chart.
func (c testChart) template(t *testing.T, program string) (string, error) {
	t.Helper()
	helm, err := programs.Find(t.Context(), program)
	require.NoError(t, err)
	given, err := json.Marshal(c.given)
	require.NoError(t, err)
	folder := fstest.MapFS{"given.json": {Data: given}}
	for name, data := range c.tree() {
		folder["app/"+name] = &fstest.MapFile{Data: data}
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, folder))

	cmd := exec.CommandContext(t.Context(), helm, "template", "web", "./app", "--namespace", "shop", "--values", "given.json")
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = []string{"HOME=" + dir, "KUBECONFIG=" + filepath.Join(dir, "none")}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, &stderr)
	}
	return string(out), nil
}

// objectsIn returns a stream's objects as JSON, in their order.
func objectsIn(t *testing.T, stream string) []string {
	t.Helper()
	objects, err := Parse(stream)
	require.NoError(t, err)
	var encoded []string
	for _, object := range objects {
		data, err := json.Marshal(object.Object)
		require.NoError(t, err)
		encoded = append(encoded, string(data))
	}
	return encoded
}

func chartYAML(name, dependencies string) string {
	return fmt.Sprintf("{apiVersion: v2, name: %s, version: 1.0.0, dependencies: [%s]}", name, dependencies)
}

// showing is a template of a ConfigMap that holds the result of a pipeline.
func showing(pipeline string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Template.Name | replace \"/\" \".\" }}\ndata:\n  v: {{ " + pipeline + " | quote }}\n"
}

func TestMain(m *testing.M) {
	// Helm's library logs each conflict among the generated values.
	log.SetOutput(io.Discard)
	os.Exit(m.Run())
}

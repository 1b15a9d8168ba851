package revision_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// repo maps paths to contents. A content that starts with "-> " is a link.
type repo map[string]string

func (r repo) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range r {
		if to, isLink := strings.CutPrefix(text, "-> "); isLink {
			fsys[name] = &fstest.MapFile{Data: []byte(to), Mode: fs.ModeSymlink}
		} else {
			fsys[name] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return fsys
}

const chartYAML = "apiVersion: v2\nname: web\nversion: 1.0.0\n"

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func everywhere(edit ...func(*source.Spec)) source.Source {
	src := source.Source{Name: "shop", Spec: source.Spec{Targets: []target.Target{{Criteria: target.All()}}}}
	for _, e := range edit {
		e(&src.Spec)
	}
	return src
}

func cluster(name string, labels ...string) target.Cluster {
	c := target.Cluster{Workspace: "default", Name: name, Labels: map[string]string{}}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		c.Labels[key] = value
	}
	return c
}

// build returns the revision as it comes back from the store, so that every test covers that too.
func build(t testing.TB, files repo, src source.Source, env ...revision.Env) *revision.Revision {
	t.Helper()
	built, err := revision.Build(t.Context(), files.fs(), src, append(env, revision.Env{})[0])
	require.NoError(t, err)
	root, blobs, err := pack(built)
	require.NoError(t, err)
	loaded, err := revision.Load(t.Context(), root, getFrom(blobs))
	require.NoError(t, err)
	return loaded
}

func pack(r *revision.Revision) (digest.Digest, map[digest.Digest][]byte, error) {
	blobs := map[digest.Digest][]byte{}
	root, err := r.Pack(func(d digest.Digest, data []byte) error {
		blobs[d] = data
		return nil
	})
	return root, blobs, err
}

func getFrom(blobs map[digest.Digest][]byte) func(context.Context, digest.Digest) ([]byte, error) {
	return func(_ context.Context, d digest.Digest) ([]byte, error) {
		if data, ok := blobs[d]; ok {
			return data, nil
		}
		return nil, fs.ErrNotExist
	}
}

type opened struct {
	revision.Outcome
	spec    assignment.Spec
	content assignment.Content
}

func open(t testing.TB, r *revision.Revision, o revision.Outcome) opened {
	t.Helper()
	require.Nil(t, o.Problem)
	spec, err := o.Assignment.Open()
	require.NoError(t, err)
	data, ok := r.Content(o.Content)
	require.True(t, ok)
	content, err := assignment.DecodeContent(data, spec.Content)
	require.NoError(t, err)
	return opened{o, spec, content}
}

func only(t testing.TB, r *revision.Revision, c target.Cluster) opened {
	t.Helper()
	outcomes := r.Assign(c, nil)
	require.Len(t, outcomes, 1)
	return open(t, r, outcomes[0])
}

// objects lists the names of the manifests.
func (o opened) objects(t testing.TB) []string {
	t.Helper()
	docs, err := yamlfile.Split("", o.content.Manifests)
	require.NoError(t, err)
	var names []string
	for _, doc := range docs {
		data, err := doc.JSON()
		require.NoError(t, err)
		var object struct{ Metadata struct{ Name string } }
		require.NoError(t, json.Unmarshal(data, &object))
		names = append(names, object.Metadata.Name)
	}
	return names
}

func names(outcomes []revision.Outcome) []string {
	var bundles []string
	for _, o := range outcomes {
		bundles = append(bundles, o.Bundle)
	}
	return bundles
}

func texts(problems []problem.Problem) string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, string(p.Severity)+": "+p.Error())
	}
	return strings.Join(lines, "\n")
}

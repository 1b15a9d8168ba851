package revision_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/build/revision"
)

func TestResourcesNamedByURL(t *testing.T) {
	server, env := chartRepo(t)
	url := server.Put("operator.yaml", []byte("---\n"+configMap("remote")+"---\n")) + "?token=hidden"
	files := repo{
		"fleet.yaml": "kustomize: {dir: dev}" + forProd("kustomize: {dir: prod}, helm: {chart: chart}") +
			"- {clusterName: lost, kustomize: {dir: lost}}\n- {clusterName: page, kustomize: {dir: page}}\n- {clusterName: git, kustomize: {dir: git}}",
		"chart/Chart.yaml":          chartYAML,
		"base/kustomization.yaml":   "resources: ['" + url + "']",
		"dev/kustomization.yaml":    "resources: [../base]\nnamePrefix: dev-",
		"prod/kustomization.yaml":   "bases: ['" + url + "']",
		"lost/kustomization.yaml":   "resources:\n- " + server.URL + "/lost.yaml?token=hidden",
		"page/kustomization.yaml":   "resources: [" + server.Put("page", []byte("password: hidden")) + "]",
		"git/kustomization.yaml":    "resources: [" + server.URL + "/org/repo//base]",
		"unused/kustomization.yaml": "resources: [" + server.URL + "/unused.yaml]",
	}
	r := build(t, files, everywhere(), env())
	assert.Len(t, server.Requests(), 3, "each URL in use is fetched once")
	server.SetDown(true)

	assert.Equal(t, []string{"dev-remote"}, only(t, r, dev).objects(t))
	post := only(t, r, prod).content.PostRender
	assert.NotContains(t, fmt.Sprintf("%s", post.Files), "hidden")
	stream, err := render.PostRender(*post, []byte(configMap("helm")))
	require.NoError(t, err)
	assert.Equal(t, configMap("helm")+"---\n"+configMap("remote"), string(stream))

	for name, want := range map[string]string{
		"lost": "lost/kustomization.yaml:2: " + server.URL + "/lost.yaml", "page": "not a file of Kubernetes objects", "git": "Git submodule",
	} {
		p := r.Assign(cluster(name), nil)[0].Problem
		require.ErrorContains(t, p, want)
		assert.NotContains(t, p.Error(), "hidden")
	}

	_, err = revision.Build(t.Context(), files.fs(), everywhere(), env())
	require.Error(t, err)
	assert.Empty(t, problem.All(err), "an outage may pass")
}

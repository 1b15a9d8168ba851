package revision_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

var nginx = source.Image{Name: "web", Repository: "docker.io/library/nginx", Tag: "1.2.0", Digest: "sha256:" + strings.Repeat("a", 64)}

func withNginx() revision.Env { return revision.Env{Images: []source.Image{nginx}} }

const cronJob = `apiVersion: batch/v1
kind: CronJob
metadata: {name: job}
spec:
  startingDeadlineSeconds: 9007199254740993
  jobTemplate:
    spec:
      template:
        spec:
          initContainers: [{name: a, image: OURS1}]
          containers: [{name: b, image: OURS2}, {name: c, image: "r.test/nginx:1"}, {name: d, image: nginx-tools}]
zscript: |
  one
  ---
  two
`

func TestManifestsGetImagesByRepository(t *testing.T) {
	const notAContainer = "data: {image: 'nginx:1'}\n"
	files := func(first, second string, kustomized bool) repo {
		r := repo{
			"a.yaml": strings.NewReplacer("OURS1", first, "OURS2", second).Replace(cronJob),
			"b.yaml": configMap("b") + notAContainer,
			"c.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: c}, spec: {containers: [{name: c, image: " + first + "}]}}",
		}
		if kustomized {
			r["kustomization.yaml"] = "resources: [a.yaml, b.yaml, c.yaml]"
		}
		return r
	}
	for _, kustomized := range []bool{false, true} {
		env := withNginx()
		env.Sandbox = revision.NewSandbox()
		r := build(t, files("nginx", `"library/nginx:old@sha256:0"`, kustomized), everywhere(), env)
		assert.Empty(t, r.Problems())
		ref := `"` + nginx.Ref() + `"`
		byHand := build(t, files(ref, ref, kustomized), everywhere())
		assert.Equal(t, string(only(t, byHand, cluster("a")).content.Manifests), string(only(t, r, cluster("a")).content.Manifests))
	}
}

func TestValuesReadImages(t *testing.T) {
	of := func(values string, env revision.Env) (*revision.Revision, revision.Outcome) {
		r := build(t, repo{"Chart.yaml": chartYAML, "fleet.yaml": "helm: {values: " + values + "}"}, everywhere(), env)
		return r, r.Assign(cluster("a"), nil)[0]
	}
	r, outcome := of(`{image: "${ .Images.web }", tag: "${ .ImageTags.web }", cluster: "${ .ClusterName }"}`, withNginx())
	assert.Empty(t, r.Problems())
	assert.JSONEq(t, `{"image": "`+nginx.Ref()+`", "tag": "1.2.0@`+nginx.Digest+`", "cluster": "a"}`, string(open(t, r, outcome).spec.Values))

	r, _ = of(`{image: "${ .Images.wbe }"}`, withNginx())
	problems, _ := r.Lint()
	assert.Contains(t, texts(problems), "the source has no image wbe")
	_, outcome = of(`{image: "${ .Images.web }"}`, revision.Env{})
	require.NotNil(t, outcome.Problem)
	assert.Contains(t, outcome.Problem.Error(), "the source has no images")
}

func TestAnImageChangesOnlyWhatUsesIt(t *testing.T) {
	files := repo{
		"raw/fleet.yaml": "", "raw/a.yaml": configMap("nginx"),
		"chart/Chart.yaml": chartYAML, "chart/fleet.yaml": `helm: {values: {all: "${ toJson . | quote }"}}`,
	}
	without, with := build(t, files, everywhere()), build(t, files, everywhere(), withNginx())
	want := without.Assign(cluster("a"), nil)
	require.Len(t, want, 2)
	require.Nil(t, want[0].Problem)
	assert.Equal(t, want, with.Assign(cluster("a"), nil))
	assert.Contains(t, texts(with.Problems()), "no bundle uses the image web")
	assert.NotEqual(t, without.Fingerprint(), with.Fingerprint())
}

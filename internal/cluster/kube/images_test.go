package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

func TestImages(t *testing.T) {
	for text, want := range map[string][]string{
		"{kind: Pod, spec: {containers: [{image: b}, {image: b}, {}], initContainers: [{image: a}]}}":    {"a", "b"},
		"{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: job}]}}}}}}": {"job"},
		"{kind: Prometheus, spec: {image: prom, containers: [{image: sidecar}]}}":                        {"prom", "sidecar"},
		"{kind: Odd, spec: {image: {name: x}, containers: [7, {image: 7}], more: {containers: none}}}":   nil,
		"{kind: ConfigMap, data: {image: no-image}}":                                                     nil,
	} {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
		assert.Equal(t, want, kube.Images(object), text)
	}
}

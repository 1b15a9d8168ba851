package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

const (
	workspace  = "default"
	sourceName = "site"
	// fixedValues is how many entries of a bundle's values, about 1 KiB, are the same on every cluster.
	fixedValues = 20
)

func newCluster(i int) api.NewCluster {
	return api.NewCluster{
		Name:   fmt.Sprintf("c%06d", i),
		Labels: map[string]string{"env": []string{"dev", "staging", "prod"}[i%3], "region": fmt.Sprint("region-", i%7)},
	}
}

// templates stands for every cluster in a bundle's values.
var templates = api.NewCluster{
	Name:   "${ .ClusterName }",
	Labels: map[string]string{"env": "${ .ClusterLabels.env }", "region": "${ .ClusterLabels.region }"},
}

func bundleName(i int) string { return fmt.Sprintf("app-%02d", i) }

// valuesOf returns a bundle's values on a cluster.
func valuesOf(bundle, version string, c api.NewCluster) map[string]any {
	values := map[string]any{
		"message": fmt.Sprintf("%s %s on %s", bundle, version, c.Name),
		"env":     c.Labels["env"],
		"ingress": map[string]any{"class": "nginx", "host": fmt.Sprintf("%s.%s.%s.example.com", bundle, c.Name, c.Labels["region"])},
	}
	for i := range fixedValues {
		values[fmt.Sprint("part", i)] = map[string]any{"image": "registry.example.com/team/app", "replicas": float64(i)}
	}
	return values
}

// folder returns charts that all differ, with the values of c, which may be templates.
func folder(bundles int, version string, c api.NewCluster) fstest.MapFS {
	files := fstest.MapFS{}
	for i := range bundles {
		name := bundleName(i)
		config, _ := yaml.Marshal(map[string]any{"name": name, "helm": map[string]any{"values": valuesOf(name, version, c)}}) // Such values always encode.
		files[name+"/fleet.yaml"] = &fstest.MapFile{Data: config}
		files[name+"/Chart.yaml"] = &fstest.MapFile{Data: []byte("apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n")}
		files[name+"/templates/map.yaml"] = &fstest.MapFile{
			Data: []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  message: {{ .Values.message | quote }}\n"),
		}
	}
	return files
}

// verify fails unless every bundle on every cluster holds that cluster's own values.
func verify(held map[string]map[string]json.RawMessage, clusters []api.NewCluster, bundles int, version string) error {
	for _, c := range clusters {
		if len(held[c.Name]) != bundles {
			return fmt.Errorf("%s runs %d bundles, not %d", c.Name, len(held[c.Name]), bundles)
		}
		for i := range bundles {
			var got map[string]any
			name := bundleName(i)
			if json.Unmarshal(held[c.Name][name], &got) != nil || !reflect.DeepEqual(got, valuesOf(name, version, c)) {
				return fmt.Errorf("%s on %s does not hold its own values of %s, but %s", name, c.Name, version, held[c.Name][name])
			}
		}
	}
	return nil
}

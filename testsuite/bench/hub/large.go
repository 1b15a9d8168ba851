package main

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

func configMap(version string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map\ndata:\n  version: " + version + "\n"
}

// dataFile returns 24 MB of short records, each of which has the key.
func dataFile(key string) string {
	var text strings.Builder
	text.WriteString("records:\n")
	for i := 0; text.Len() < 24_000_000; i++ {
		fmt.Fprintf(&text, "- id: %d\n  name: record-%[1]d\n  %s: g%d\n", i, key, i%100)
	}
	return text.String()
}

// largeCharts returns charts with a file of random digits each, which no other chart or seed shares.
func largeCharts(charts, bytes, seed int) remotes.Files {
	random := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	files := remotes.Files{}
	for i := range charts {
		name, data := bundleName(i), make([]byte, bytes/2)
		_, _ = random.Read(data) // It never fails.
		files[name+"/Chart.yaml"] = "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n"
		files[name+"/data.txt"] = hex.EncodeToString(data)
		files[name+"/templates/map.yaml"] = configMap(`{{ .Files.Get "data.txt" | sha256sum | quote }}`)
	}
	return files
}

const indexEntry = `  - annotations:
      category: Infrastructure
      images: |
        - name: %[1]s
          image: registry.example.com/team/%[1]s:%[2]s
        - name: shell
          image: registry.example.com/team/shell:12
      licenses: Apache-2.0
    apiVersion: v2
    appVersion: %[2]s
    created: "2025-01-01T00:00:00.000000000Z"
    dependencies:
    - name: common
      repository: oci://registry.example.com/charts
      tags:
      - common
      version: 2.x.x
    description: A chart that stands for one of a large public repository, with a
      description that runs over two lines.
    digest: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    home: https://example.com
    icon: https://example.com/assets/%[1]s.png
    keywords:
    - web
    - http
    maintainers:
    - name: The team
      url: https://example.com/charts
    name: %[1]s
    sources:
    - https://example.com/charts/tree/main/%[1]s
    urls:
    - %[1]s-%[2]s.tgz
    version: %[2]s
`

// largeIndex returns an index of that many bytes, laid out as Helm writes it, with one version of the chart web.
func largeIndex(bytes int, version string) []byte {
	text := []byte("apiVersion: v1\nentries:\n")
	for chart := 0; len(text) < bytes; chart++ {
		name := fmt.Sprint("chart-", chart)
		text = fmt.Appendf(text, "  %s:\n", name)
		for minor := range 200 {
			text = fmt.Appendf(text, indexEntry, name, fmt.Sprintf("1.%d.0", minor))
		}
	}
	return fmt.Appendf(append(text, "  web:\n"...), indexEntry, "web", version)
}

// chartSources returns sources that follow the chart web.
func chartSources(count int, repo string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `---
apiVersion: slipway.dev/v1
kind: Source
metadata: {name: web-%d}
spec:
  chart: {defaultNamespace: web-%[1]d, helm: {repo: %q, chart: web, version: 1.x}}
  pollingInterval: 5s
  targets: [{clusterSelector: {}}]
`, i, repo)
	}
	return text.String()
}

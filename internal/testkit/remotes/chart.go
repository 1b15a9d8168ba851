package remotes

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/tree"
)

// PackChart returns a chart's tgz. Unless files has a Chart.yaml, it gets one.
func PackChart(name, version string, files Files) []byte {
	all := Files{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\n", name, version)}
	maps.Copy(all, files)
	fsys := fstest.MapFS{}
	for file, content := range all {
		fsys[name+"/"+file] = &fstest.MapFile{Data: []byte(content)}
	}
	return must(tree.Archive(fsys))
}

// ChartRepo is a Helm repository at URL, and a server of plain files.
type ChartRepo struct {
	*Server

	mu      sync.Mutex
	files   map[string][]byte
	entries map[string][]indexEntry
}

type indexEntry struct {
	APIVersion string   `json:"apiVersion"`
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	URLs       []string `json:"urls"`
}

// StartChartRepo starts a repository with no charts.
func StartChartRepo(options Options) *ChartRepo {
	c := &ChartRepo{files: map[string][]byte{}, entries: map[string][]indexEntry{}}
	c.writeIndex()
	c.Server = Serve(options, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		data, ok := c.files[r.URL.Path]
		c.mu.Unlock()
		if !ok {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(data)
	}))
	return c
}

// Add publishes a chart, made as by PackChart, and returns its archive's URL.
func (c *ChartRepo) Add(name, version string, files Files) string {
	file := fmt.Sprintf("archives/%s-%s.tgz", name, version)
	url := c.Put(file, PackChart(name, version, files))
	c.List(name, version, file)
	return url
}

// List adds to the index a chart that is at any URL, absolute or relative.
func (c *ChartRepo) List(name, version, url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries[name] = append(c.entries[name], indexEntry{"v2", name, version, []string{url}})
	c.writeIndex()
}

// Put serves any file, and returns its URL.
func (c *ChartRepo) Put(name string, data []byte) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files["/"+name] = data
	return c.URL + "/" + name
}

func (c *ChartRepo) writeIndex() {
	c.files["/index.yaml"] = must(yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": c.entries}))
}

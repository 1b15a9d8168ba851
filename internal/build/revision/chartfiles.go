package revision

import (
	"bytes"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// helmReads reports whether Helm gives a chart's file a meaning. The others reach templates only through .Files.
func helmReads(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{
		chartFile, chartValues, "Chart.lock", "values.schema.json", "requirements.yaml", "requirements.lock", "templates", "crds", "charts",
	}, top)
}

// isInput reports whether a file of the chart in dir is the bundle's config or
// one of its values files. The chart's own values stay, whoever else lists them.
func (b *builder) isInput(dir, file string) bool {
	return file != chartValues && slices.Contains(b.inputs, path.Join(dir, file))
}

// withoutOthers returns the chart in a folder of the bundle, less what lies
// among its files but may be meant for other clusters.
func (b *builder) withoutOthers(ctx context.Context, dir string) (tree.Tree, error) {
	others := []string{render.OverlaysDir}
	for _, kustomizeDir := range b.kustomizeDirs(b.folder) {
		others = append(others, kustomizeDir)
		selected, err := b.env.Sandbox.selectFiles(ctx, b.resolved, kustomizeDir)
		if err != nil {
			return nil, err
		}
		others = append(others, selected...)
	}
	for name := range b.folder {
		if bundle.IsConfig(name) || path.Base(name) == chartFile {
			others = append(others, path.Dir(name))
		}
	}
	others = slices.DeleteFunc(others, func(other string) bool { return bundle.Within(dir, other) })

	files := b.folder.Sub(dir)
	maps.DeleteFunc(files, func(file string, _ []byte) bool {
		inOther := func(other string) bool { return bundle.Within(path.Join(dir, file), other) }
		return b.isInput(dir, file) || !helmReads(file) && slices.ContainsFunc(others, inOther)
	})
	return files, nil
}

// localChart readies a chart of the repository: it applies .helmignore, and
// decrypts and decodes the files that Helm reads. dir is relative to the bundle.
func (b *builder) localChart(dir string, files tree.Tree) (tree.Tree, error) {
	dir = path.Join(b.Dir, dir)
	b.chartDirs = append(b.chartDirs, dir)
	if err := b.applyHelmIgnore(dir, files); err != nil {
		return nil, err
	}
	for _, name := range files.Paths() {
		data := bytes.TrimPrefix(files[name], []byte("\uFEFF"))
		if helmReads(name) && render.IsManifest(name) {
			var err error
			if data, err = b.decrypt(path.Join(dir, name), data); err != nil {
				return nil, err
			}
		}
		if helmReads(name) && (render.IsManifest(name) || path.Ext(name) == ".tpl") && (!utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0) {
			// Helm copes with stray bytes, such as Latin-1 in a comment, but not with zero bytes.
			switch text, err := yamlfile.Text(path.Join(dir, name), data); {
			case err == nil:
				data = text
			case bytes.IndexByte(data, 0) >= 0:
				return nil, err
			}
		}
		if (path.Base(name) == chartValues || path.Base(name) == chartFile) && !strings.Contains("/"+name, "/templates/") {
			if err := yamlfile.CheckSize(path.Join(dir, name), data); err != nil {
				return nil, err
			}
			if err := yamlfile.CheckAliases(path.Join(dir, name), data); err != nil {
				return nil, err
			}
		}
		files[name] = data
	}
	return files, nil
}

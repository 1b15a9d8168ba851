package charts

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const chartFile = "Chart.yaml"

// metadata is what is needed of a Chart.yaml, a requirements.yaml or a lock file.
type metadata struct {
	Name, Version string
	Dependencies  []dependency
}

type dependency struct {
	Name, Version, Repository string
}

func (d dependency) isLocal() bool { return strings.HasPrefix(d.Repository, "file://") }

// UnmarshalYAML lets a key be given twice, as Helm does.
func (m *metadata) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: not a map", node.Line)
	}
	fields := map[string]any{"name": &m.Name, "version": &m.Version, "dependencies": &m.Dependencies}
	for pair := range slices.Chunk(node.Content, 2) {
		if field, ok := fields[pair[0].Value]; ok {
			if err := pair[1].Decode(field); err != nil {
				return err
			}
		}
	}
	return nil
}

// readMetadata gives the chart's name and version, and its dependencies at their locked versions.
func readMetadata(files tree.Tree) (metadata, error) {
	if _, ok := files[chartFile]; !ok {
		return metadata{}, permanent("there is no Chart.yaml", "name the chart's own folder")
	}
	var meta, lock metadata
	for _, file := range []struct {
		name string
		into *metadata
	}{{chartFile, &meta}, {"requirements.yaml", &meta}, {"requirements.lock", &lock}, {"Chart.lock", &lock}} {
		if err := yamlfile.CheckSize("", files[file.name]); err != nil {
			return metadata{}, outbound.About(file.name, err)
		}
		if err := yaml.Unmarshal(files[file.name], file.into); err != nil {
			return metadata{}, permanent(file.name+": "+err.Error(), "")
		}
	}
	for i, d := range meta.Dependencies {
		meta.Dependencies[i].Version = lockedVersion(d, i, lock.Dependencies)
	}
	return meta, nil
}

// lockedVersion returns d's own constraint if the lock has nothing that meets
// it, for then Chart.yaml is the newer. The entry at d's position comes first,
// since nothing else tells two aliases of one chart apart.
func lockedVersion(d dependency, position int, lock []dependency) string {
	if d.isLocal() || d.Repository == "" {
		return d.Version
	}
	for _, locked := range slices.Concat(lock[min(position, len(lock)):], lock) {
		sameRepo := strings.TrimSuffix(locked.Repository, "/") == strings.TrimSuffix(d.Repository, "/")
		if locked.Name == d.Name && sameRepo && satisfies(locked.Version, d.Version) {
			return locked.Version
		}
	}
	return d.Version
}

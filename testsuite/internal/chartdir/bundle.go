package chartdir

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// Bundle is one version of a chart, as a folder that Slipway deploys and whose chart and values Helm is given.
type Bundle struct {
	Dir string

	of Chart
	// values are files in Dir.
	values []string
}

// WriteBundle copies one version of the chart, and its values, to dir.
func (c Chart) WriteBundle(version, dir string) (Bundle, error) {
	b := Bundle{Dir: dir, of: c}
	if err := LayOver(b.ChartDir(), os.DirFS(filepath.Join(c.Dir, version))); err != nil {
		return Bundle{}, err
	}
	for _, name := range []string{"values.yaml", "values-" + version + ".yaml"} {
		if !c.Has(name) {
			continue
		}
		if err := copyFile(filepath.Join(dir, name), os.DirFS(c.Dir), name); err != nil {
			return Bundle{}, err
		}
		b.values = append(b.values, name)
	}
	return b, nil
}

// Has reports whether the chart's folder has a file or folder.
func (c Chart) Has(name string) bool {
	_, err := os.Stat(filepath.Join(c.Dir, name))
	return err == nil
}

// ChartDir is the folder that Helm is given.
func (b Bundle) ChartDir() string { return filepath.Join(b.Dir, "chart") }

// ValuesFlags give Helm the bundle's values.
func (b Bundle) ValuesFlags() []string {
	var flags []string
	for _, name := range b.values {
		flags = append(flags, "--values", filepath.Join(b.Dir, name))
	}
	return flags
}

// Unattended reports whether a kind would get its status from an operator or an aggregated API,
// as an autoscaler does its metrics. None runs in a local cluster.
func Unattended(kind schema.GroupKind) bool {
	return !scheme.Scheme.IsGroupRegistered(kind.Group) && kind.Kind != "CustomResourceDefinition" || kind.Kind == "HorizontalPodAutoscaler"
}

// Configure writes the bundle's fleet.yaml. It exempts the unattended kinds from Slipway's verdict
// on health. A timeout of zero leaves the default, with which post hooks do not wait for health.
func (b Bundle) Configure(unattended []metav1.TypeMeta, timeout time.Duration) error {
	var exemptions []map[string]string
	for _, kind := range unattended {
		exemptions = append(exemptions, map[string]string{"apiVersion": kind.APIVersion, "kind": kind.Kind, "current": "true"})
	}
	config, err := yaml.Marshal(map[string]any{
		"name":             b.of.Name,
		"defaultNamespace": b.of.Namespace,
		"healthCheckExprs": exemptions,
		"diff":             map[string]any{"comparePatches": b.of.ComparePatches},
		"helm": map[string]any{
			"chart": "chart", "releaseName": b.of.Name, "valuesFiles": b.values,
			"timeoutSeconds": timeout.Seconds(),
			// Helm does none of these either.
			"disablePreProcess": true, "disableDependencyUpdate": true, "disableDNS": true,
		},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.Dir, "fleet.yaml"), config, 0o600)
}

// LayOver copies files into dir, in place of any that are there.
func LayOver(dir string, files fs.FS) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(filepath.Join(dir, name), 0o750)
		}
		return copyFile(filepath.Join(dir, name), files, name)
	})
}

func copyFile(to string, files fs.FS, name string) error {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o600)
}

package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// defaultFailure makes any chart's upgrade fail at its very end, and gives the rollback an object to remove.
//
//go:embed failure
var defaultFailure embed.FS

// bundle is one version of an input, as a folder that Slipway deploys and whose chart and values Helm is given.
type bundle struct {
	dir string
	// values are files in dir.
	values []string
}

func (b bundle) chart() string { return filepath.Join(b.dir, "chart") }

// writeBundles writes the three versions of an input under dir.
func writeBundles(in input, dir string) (map[string]bundle, error) {
	failure, err := fs.Sub(defaultFailure, "failure")
	if err != nil {
		return nil, err
	}
	if own := filepath.Join(in.dir, failingVersion); exists(own) {
		failure = os.DirFS(own)
	}

	bundles := map[string]bundle{}
	for version, base := range map[string]string{firstVersion: firstVersion, secondVersion: secondVersion, failingVersion: secondVersion} {
		b, err := writeBundle(in, base, filepath.Join(dir, version))
		if err != nil {
			return nil, fmt.Errorf("prepare %s of %s: %w", version, in.name, err)
		}
		bundles[version] = b
	}
	if err := layOver(bundles[failingVersion].chart(), failure); err != nil {
		return nil, fmt.Errorf("prepare the failing version of %s: %w", in.name, err)
	}
	return bundles, nil
}

func writeBundle(in input, version, dir string) (bundle, error) {
	b := bundle{dir: dir}
	if err := layOver(b.chart(), os.DirFS(filepath.Join(in.dir, version))); err != nil {
		return bundle{}, err
	}
	for _, name := range []string{"values.yaml", "values-" + version + ".yaml"} {
		if !exists(filepath.Join(in.dir, name)) {
			continue
		}
		if err := copyFile(filepath.Join(dir, name), os.DirFS(in.dir), name); err != nil {
			return bundle{}, err
		}
		b.values = append(b.values, name)
	}
	return b, nil
}

// configure writes the bundle's fleet.yaml. It exempts the unattended kinds from Slipway's verdict on health.
func (b bundle) configure(in input, unattended []metav1.TypeMeta) error {
	var exemptions []map[string]string
	for _, kind := range unattended {
		exemptions = append(exemptions, map[string]string{"apiVersion": kind.APIVersion, "kind": kind.Kind, "current": "true"})
	}
	config, err := yaml.Marshal(map[string]any{
		"name":             in.name,
		"defaultNamespace": in.Namespace,
		"healthCheckExprs": exemptions,
		"diff":             map[string]any{"comparePatches": in.ComparePatches},
		"helm": map[string]any{
			"chart": "chart", "releaseName": in.name, "valuesFiles": b.values,
			"timeoutSeconds": stepTimeout.Seconds(),
			// Helm does none of these either.
			"disablePreProcess": true, "disableDependencyUpdate": true, "disableDNS": true,
		},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.dir, "fleet.yaml"), config, 0o600)
}

// layOver copies files into dir, in place of any that are there.
func layOver(dir string, files fs.FS) error {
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

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

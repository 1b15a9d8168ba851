package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
)

// defaultFailure makes any chart's upgrade fail at its very end, and gives the rollback an object to remove.
//
//go:embed failure
var defaultFailure embed.FS

// writeBundles writes the three versions of an input under dir.
func writeBundles(in input, dir string) (map[string]chartdir.Bundle, error) {
	failure, err := fs.Sub(defaultFailure, "failure")
	if err != nil {
		return nil, err
	}
	if in.Has(failingVersion) {
		failure = os.DirFS(filepath.Join(in.Dir, failingVersion))
	}

	bundles := map[string]chartdir.Bundle{}
	for version, base := range map[string]string{firstVersion: firstVersion, secondVersion: secondVersion, failingVersion: secondVersion} {
		b, err := in.WriteBundle(base, filepath.Join(dir, version))
		if err != nil {
			return nil, fmt.Errorf("prepare %s of %s: %w", version, in.Name, err)
		}
		bundles[version] = b
	}
	if err := chartdir.LayOver(bundles[failingVersion].ChartDir(), failure); err != nil {
		return nil, fmt.Errorf("prepare the failing version of %s: %w", in.Name, err)
	}
	return bundles, nil
}

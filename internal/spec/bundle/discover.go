package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// configNames are the names of a config file, in order of preference.
var configNames = []string{"fleet.yaml", "fleet.yml"}

// IsConfig reports whether a path is that of a config file.
func IsConfig(name string) bool { return slices.Contains(configNames, path.Base(name)) }

// Discover returns where a source's bundles are. A path that matches nothing is
// an error, as it would otherwise read as the removal of its bundles.
func (r Repo) Discover(ctx context.Context, spec source.Spec) ([]source.Bundle, []problem.Problem, error) {
	d := discovery{repo: r}
	for i, b := range spec.Bundles {
		if err := d.listed(fmt.Sprintf("bundles[%d].base", i), b); err != nil {
			return nil, nil, err
		}
	}
	patterns := spec.Paths
	switch {
	case len(spec.Bundles) > 0:
		patterns = nil
	case len(patterns) == 0:
		patterns = []string{"."}
	}
	for _, pattern := range patterns {
		if err := d.glob(ctx, pattern); err != nil {
			return nil, nil, err
		}
	}
	slices.SortFunc(d.found, func(a, b source.Bundle) int {
		return cmp.Or(cmp.Compare(a.Base, b.Base), cmp.Compare(a.Options, b.Options))
	})
	return slices.Compact(d.found), d.warnings, errors.Join(d.faults...)
}

type discovery struct {
	repo     Repo
	found    []source.Bundle
	warnings []problem.Problem
	faults   []error
}

func (d *discovery) fail(field, message, fix string) {
	d.faults = append(d.faults, problem.Problem{Severity: problem.Error, Field: field, Message: message, Fix: fix})
}

func (d *discovery) listed(field string, b source.Bundle) error {
	b.Base = Clean(b.Base)
	switch info, err := d.repo.Stat(b.Base); {
	case isProblem(err):
		d.faults = append(d.faults, err)
	case errors.Is(err, fs.ErrNotExist), err == nil && !info.IsDir():
		d.fail(field, fmt.Sprintf("there is no folder %q", b.Base), d.repo.Missing(b.Base))
	case err != nil:
		return err
	default:
		d.found = append(d.found, b)
	}
	return nil
}

// globFS notes a folder that could not be had. fs.Glob would take it for empty, and so its bundles for removed.
type globFS struct {
	repo        Repo
	unavailable error
}

func (g *globFS) Open(name string) (fs.File, error) {
	file, err := g.repo.Open(name)
	if cause, ok := errors.AsType[tree.UnavailableError](err); ok {
		g.unavailable = cause
	}
	return file, err
}

func (d *discovery) glob(ctx context.Context, pattern string) error {
	watched := &globFS{repo: d.repo}
	matches, err := fs.Glob(watched, Clean(pattern))
	if watched.unavailable != nil {
		return watched.unavailable
	}
	if err != nil {
		d.fail("paths", fmt.Sprintf("%q is not a valid pattern", pattern), "use *, ? and [ ] as in a shell")
		return nil //nolint:nilerr // it is among the faults
	}
	folders := 0
	for _, match := range matches {
		resolved, info, err := d.repo.resolve(match)
		switch {
		case errors.As(err, new(tree.UnavailableError)):
			return err
		case isProblem(err), errors.Is(err, fs.ErrNotExist), err == nil && !info.IsDir():
			continue
		case err != nil:
			return err
		}
		folders++
		before := len(d.found)
		loose, err := d.scan(ctx, match, resolved)
		if err != nil {
			return err
		}
		if loose {
			d.found = append(d.found, source.Bundle{Base: match})
		}
		if len(d.found) == before {
			// The folder may have been a bundle until its last YAML file was renamed.
			d.warnings = append(d.warnings, problem.Problem{Field: "paths", Message: fmt.Sprintf("%q holds no bundle", match)}.AsIgnored())
		}
	}
	if folders == 0 {
		fix := cmp.Or(d.repo.Missing(Clean(pattern)), "paths name folders, from the repository's root")
		d.fail("paths", fmt.Sprintf("%q matches no folder of the repository", pattern), fix)
	}
	return nil
}

// scan finds the folders that have a config file, and reports whether YAML lies outside them all.
func (d *discovery) scan(ctx context.Context, dir, resolved string) (loose bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	entries, err := fs.ReadDir(d.repo.fsys, resolved)
	if err != nil {
		return false, err
	}
	d.warnings = append(d.warnings, d.repo.unreadConfigs(dir, entries)...)
	configured := false
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git" || !fs.ValidPath(name):
		case entry.IsDir():
			below, err := d.scan(ctx, path.Join(dir, name), path.Join(resolved, name))
			if err != nil {
				return false, err
			}
			loose = loose || below
		case IsConfig(name):
			configured = true
		case path.Ext(name) == ".yaml" || path.Ext(name) == ".yml":
			loose = true
		}
	}
	if configured {
		d.found = append(d.found, source.Bundle{Base: dir})
	}
	return loose && !configured, nil
}

package bundle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const ignoreFile = ".fleetignore"

// Files returns what a bundle in dir holds: all files but hidden and ignored
// ones, with links replaced by what they lead to. A folder that is too large is
// refused before any of it is read.
func (r Repo) Files(ctx context.Context, dir string) (tree.Tree, []problem.Problem, error) {
	top, _, err := r.resolve(dir)
	if err != nil {
		return nil, nil, err
	}
	l := listing{repo: r, dir: dir, top: top, found: map[string]string{}}
	if err := l.folder(ctx, ".", top, inherited{}); err != nil {
		return nil, nil, err
	}
	files := make(tree.Tree, len(l.found))
	for name, resolved := range l.found {
		if files[name], err = fs.ReadFile(r.fsys, resolved); err != nil {
			return nil, nil, err
		}
	}
	return files, l.warnings, nil
}

type listing struct {
	repo Repo
	// top is where dir leads.
	dir, top string
	// found maps each file's name in the bundle to where it really is.
	found    map[string]string
	size     int64
	entries  int
	warnings []problem.Problem
}

// inherited is what a folder takes from those above it.
type inherited struct {
	patterns []string
	// above holds where those folders really are, to see a link that leads back to one.
	above []string
	// nested is set inside another bundle, which answers for its own faults.
	nested bool
}

func (l *listing) folder(ctx context.Context, name, resolved string, in inherited) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := fs.ReadDir(l.repo.fsys, resolved)
	if err != nil {
		return err
	}
	if l.entries += len(entries); l.entries > tree.MaxEntries {
		return fault(l.dir, fmt.Sprintf("the bundle holds more than %d files and folders", tree.MaxEntries), "list some in "+ignoreFile)
	}
	in.above = append(slices.Clip(in.above), resolved)
	in.nested = in.nested || name != "." && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return IsConfig(e.Name()) })
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ignoreFile }) {
		patterns, err := l.readIgnore(path.Join(l.dir, name, ignoreFile), in.nested)
		if err != nil && (!in.nested || !isProblem(err)) {
			return err
		}
		in.patterns = slices.Concat(in.patterns, patterns)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || ignored(in.patterns, entry.Name(), entry.IsDir()) {
			continue
		}
		if err := l.entry(ctx, path.Join(name, entry.Name()), path.Join(resolved, entry.Name()), entry, in); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) entry(ctx context.Context, name, resolved string, entry fs.DirEntry, in inherited) error {
	info, err := entry.Info()
	if entry.Type()&fs.ModeSymlink != 0 || !fs.ValidPath(name) {
		resolved, info, err = l.follow(path.Join(l.dir, name), in)
	}
	switch {
	case in.nested && isProblem(err):
		return nil
	case err != nil:
		return err
	case info.IsDir() && !ignored(in.patterns, entry.Name(), true):
		return l.folder(ctx, name, resolved, in)
	case !info.Mode().IsRegular():
		return nil
	}
	if l.size += info.Size(); l.size > tree.MaxBytes {
		return fault(l.dir, fmt.Sprintf("the bundle holds more than %d MiB", tree.MaxBytes>>20), "list large files, such as "+name+", in "+ignoreFile)
	}
	l.found[name] = resolved
	return nil
}

func (l *listing) follow(link string, in inherited) (string, fs.FileInfo, error) {
	resolved, info, err := l.repo.resolve(link)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil, fault(link, "the link leads to nothing", "remove it, or list it in "+ignoreFile)
	case err != nil:
		return "", nil, err
	case slices.ContainsFunc(in.above, func(dir string) bool { return Within(dir, resolved) }):
		return "", nil, fault(link, "the link leads to a folder that holds it", "remove it, or list it in "+ignoreFile)
	case !Within(resolved, l.top) && !in.nested:
		l.warnings = append(l.warnings, warning(link, "the link leaves the bundle: it is followed, where Fleet refuses it", ""))
	}
	return resolved, info, nil
}

func (l *listing) readIgnore(name string, quiet bool) ([]string, error) {
	data, err := l.repo.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault(name, "the link leads to nothing", "remove it")
	}
	if err != nil {
		return nil, err
	}
	patterns, problems := parseIgnore(name, data)
	if p := problem.FirstError(problems); p != nil {
		return nil, *p
	}
	if !quiet {
		l.warnings = append(l.warnings, problems...)
	}
	return patterns, nil
}

func parseIgnore(name string, data []byte) (patterns []string, problems []problem.Problem) {
	text, err := yamlfile.Text(name, data)
	if err != nil {
		return nil, []problem.Problem{problem.From(err)}
	}
	for i, line := range strings.Split(string(text), "\n") {
		pattern := strings.TrimRight(line, " \t")
		if strings.HasSuffix(pattern, `\`) && len(pattern) < len(line) {
			pattern = line[:len(pattern)+1]
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		var p problem.Problem
		_, err := path.Match(pattern, "")
		switch {
		case err != nil:
			p = fault(name, fmt.Sprintf("%q is not a valid pattern", pattern), "use *, ? and [ ] as in a shell")
		case pattern[0] == '!' || strings.Contains(strings.TrimSuffix(pattern, "/*"), "/"):
			p = warning(name, fmt.Sprintf("%q matches nothing: a pattern is tried on single names, and cannot negate", pattern), "write name, or folder/*").AsIgnored()
		default:
			patterns = append(patterns, pattern)
			continue
		}
		p.Line = i + 1
		problems = append(problems, p)
	}
	return patterns, problems
}

func ignored(patterns []string, base string, isDir bool) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if folder, ok := strings.CutSuffix(pattern, "/*"); ok {
			return isDir && folder == base
		}
		matched, _ := path.Match(pattern, base) // parseIgnore has checked it
		return matched
	})
}

package bundle

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// MeantAsYAML reports whether a file's name ends in .yaml or .yml, give or take a slip.
// A further extension, such as .bak, is no slip.
func MeantAsYAML(name string) bool {
	ext := strings.TrimPrefix(path.Ext(strings.TrimRight(name, ". ")), ".")
	return strings.HasPrefix(strings.ToLower(ext), "y") && problem.Suggest(ext, []string{"yaml", "yml"}) != ""
}

// unreadConfigs warns of the files in a folder that seem meant as its config, and are not read as that.
// Without its config a bundle would read as removed, or be deployed with no options.
func (r Repo) unreadConfigs(dir string, entries []fs.DirEntry) []problem.Problem {
	// The entries are sorted, so the first config is the one that is read.
	at := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() && IsConfig(e.Name()) })
	var warnings []problem.Problem
	for i, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case entry.IsDir() || i == at:
		case IsConfig(name):
			warnings = append(warnings, warning(name, "the file is not read, because "+entries[at].Name()+" is", "join the two").AsIgnored())
		case at < 0 && r.isMisnamedConfig(name):
			warnings = append(warnings, warning(name, "the file is not read as the folder's config", "name it fleet.yaml, or something less like that").AsIgnored())
		}
	}
	return warnings
}

func (r Repo) isMisnamedConfig(name string) bool {
	stem, _, _ := strings.Cut(path.Base(name), ".")
	if !MeantAsYAML(name) || problem.Suggest(stem, []string{"fleet"}) == "" {
		return false
	}
	data, err := r.ReadFile(name)
	return err == nil && !bytes.Contains(data, []byte("apiVersion"))
}

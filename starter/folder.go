package starter

import (
	"fmt"
	"path"
	"path/filepath"

	"github.com/go-git/go-git/v5"

	"github.com/slipway-cd/slipway/internal/spec/source"
)

// folderName tells an uploaded folder from others of its name. In a Git checkout it is
// the repository and the path within it, and so is the same wherever that is checked out.
func folderName(dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", fmt.Errorf("find the folder %s: %w", dir, err)
	}
	outside := path.Join(filepath.Base(filepath.Dir(absolute)), filepath.Base(absolute))
	repo, err := git.PlainOpenWithOptions(absolute, &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
	if err != nil {
		return outside, nil
	}
	checkout, err := repo.Worktree()
	if err != nil {
		return outside, nil
	}
	origin, err := repo.Remote(git.DefaultRemoteName)
	if err != nil || len(origin.Config().URLs) == 0 {
		return outside, nil
	}
	within, err := filepath.Rel(checkout.Filesystem.Root(), absolute)
	if err != nil {
		return outside, nil
	}
	return path.Join(source.RepoName(origin.Config().URLs[0]), filepath.ToSlash(within)), nil
}

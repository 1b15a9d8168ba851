package git

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

// errNeedsHistory says that only a repository's history can tell which commit is meant.
var errNeedsHistory = errors.New("the commit is not among the remote's refs")

var commitPattern = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)

// tip is what a ref leads to.
type tip struct {
	// want is what to ask the remote for: an annotated tag, or else the commit.
	want, commit plumbing.Hash
	// listed is false for a commit that no ref points to, which a remote may refuse to serve.
	listed bool
}

// resolve finds ref in a remote's listing.
func resolve(refs *packp.AdvRefs, ref string) (tip, error) {
	switch {
	case (ref == "" || ref == "HEAD") && refs.Head != nil:
		return tip{*refs.Head, *refs.Head, true}, nil
	case len(refs.References) == 0:
		return tip{}, permanent("it has no commits", "push one")
	case ref == "" || ref == "HEAD":
		return tip{}, permanent("it has no default branch", "name one: "+branches(refs))
	case plumbing.IsHash(ref):
		return resolveHash(refs, plumbing.NewHash(ref)), nil
	}
	branch, tag := named(refs, "refs/heads/"+ref), named(refs, "refs/tags/"+ref)
	switch full := named(refs, ref); {
	case full.listed:
		return full, nil
	case branch.listed && tag.listed && branch.commit != tag.commit:
		return tip{}, permanent(fmt.Sprintf("%q is both a branch and a tag", ref), fmt.Sprintf("write refs/heads/%s or refs/tags/%[1]s", ref))
	case branch.listed:
		return branch, nil
	case tag.listed:
		return tag, nil
	case commitPattern.MatchString(ref):
		return tip{}, errNeedsHistory
	}
	return tip{}, permanent(fmt.Sprintf("there is no branch or tag %q", ref), "its branches are "+branches(refs))
}

func resolveHash(refs *packp.AdvRefs, hash plumbing.Hash) tip {
	for name := range refs.References {
		if t := named(refs, name); t.want == hash || t.commit == hash {
			return t
		}
	}
	return tip{want: hash, commit: hash}
}

func named(refs *packp.AdvRefs, name string) tip {
	hash, listed := refs.References[name]
	if commit, ok := refs.Peeled[name]; ok {
		return tip{hash, commit, listed}
	}
	return tip{hash, hash, listed}
}

// branches lists a few, for a message.
func branches(refs *packp.AdvRefs) string {
	const most = 8
	var names []string
	for _, name := range slices.Sorted(maps.Keys(refs.References)) {
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			names = append(names, fmt.Sprintf("%.60q", branch))
		}
	}
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

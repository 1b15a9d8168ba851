package charts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// pickVersion chooses as Helm does: the version spelt exactly as wanted, or
// else the highest that meets it as a constraint. Empty means the latest stable.
func pickVersion(available []string, wanted string) (string, error) {
	if wanted != "" && slices.Contains(available, wanted) {
		return wanted, nil
	}
	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return "", permanent(fmt.Sprintf("there is no version %q, and that is not a version range", wanted), "write one such as 1.2.3, ~1.2 or >=1.0.0 <2.0.0")
	}
	var versions []*semver.Version
	for _, text := range available {
		if v, err := semver.NewVersion(text); err == nil {
			versions = append(versions, v)
		}
	}
	slices.SortStableFunc(versions, func(a, b *semver.Version) int { return b.Compare(a) })
	if i := slices.IndexFunc(versions, constraint.Check); i >= 0 {
		return versions[i].Original(), nil
	}
	message := fmt.Sprintf("no version matches %q", wanted)
	if wanted == "" {
		message = "there is no stable version"
	}
	var newest []string
	for _, v := range versions[:min(len(versions), 5)] {
		newest = append(newest, v.Original())
	}
	if len(newest) == 0 {
		return "", permanent(message, "")
	}
	return "", permanent(message, "the newest are "+strings.Join(newest, ", "))
}

// satisfies reports whether version meets the constraint. An empty one allows any.
func satisfies(version, constraint string) bool {
	_, err := pickVersion([]string{version}, constraint)
	return constraint == "" || err == nil
}

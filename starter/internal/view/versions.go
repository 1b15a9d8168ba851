package view

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Versions has a row for each version of each bundle, with the clusters that run it. The most common comes first.
func Versions(l screen.Look, clusters []api.ClusterStatus) string {
	type version struct {
		bundleID
		commit, chart, images string
	}
	var order []version
	where := map[version][]string{}
	for _, c := range clusters {
		for _, r := range c.Releases {
			v := version{bundleID{r.Bundle, r.Source}, commitCell(r), words.Chart(r.Software), strings.Join(imageCells(r, nil), "\n")}
			if where[v] == nil {
				order = append(order, v)
			}
			where[v] = append(where[v], clusterCell(c))
		}
	}
	if len(order) == 0 {
		return "There are no releases.\n"
	}
	slices.SortStableFunc(order, func(a, b version) int {
		return cmp.Or(cmp.Compare(a.bundle, b.bundle), cmp.Compare(a.source, b.source), len(where[b])-len(where[a]))
	})
	var rows [][]string
	for _, v := range order {
		on := Count(len(where[v]), "cluster") + ": " + Names(where[v])
		rows = append(rows, withImages([]string{v.bundle, v.commit, v.chart}, strings.Split(v.images, "\n"), on)...)
	}
	return l.Table([]string{"BUNDLE", "COMMIT", "CHART", "IMAGES", "ON"}, rows)
}

// VersionOfEach has a row for each release. If keep is set, it shows only the images that keep picks.
func VersionOfEach(l screen.Look, clusters []api.ClusterStatus, keep func(image string) bool) string {
	var rows [][]string
	for _, c := range clusters {
		for _, r := range c.Releases {
			rows = append(rows, withImages([]string{clusterCell(c), r.Bundle, commitCell(r), words.Chart(r.Software)}, imageCells(r, keep), "")...)
		}
	}
	if len(rows) == 0 {
		return "There are no releases.\n"
	}
	// The last column is empty, so that no terminal cuts an image short.
	return l.Table([]string{"CLUSTER", "BUNDLE", "COMMIT", "CHART", "IMAGES", ""}, rows)
}

// ImagesUnknown names the clusters that a search for an image cannot rule out.
func ImagesUnknown(l screen.Look, clusters []string) string {
	text := "Not all images are known on " + Names(clusters) + ": some are masked, a release has failed or is being applied, or the agent is too old to report them."
	return when(len(clusters) > 0, l.Hang(stateMark(l, wire.StatePending)+" ", text))
}

// withImages returns a row with the first image and then the last cell, and a row for each further image.
func withImages(before, images []string, last string) [][]string {
	rows := [][]string{slices.Concat(before, []string{cmp.Or(images...), last})}
	for _, image := range images[min(len(images), 1):] {
		rows = append(rows, append(make([]string, len(before)), image))
	}
	return rows
}

func imageCells(r api.ReleaseStatus, keep func(string) bool) []string {
	switch {
	case r.Software != nil:
		return slices.DeleteFunc(slices.Clone(r.Software.Images), func(image string) bool { return keep != nil && !keep(image) })
	case r.Revision > 0 || r.Commit != "":
		return []string{"(not reported)"}
	default:
		return []string{"(" + string(r.State) + ")"}
	}
}

func imagesOf(s *wire.Software) []string {
	if s == nil {
		return nil
	}
	return s.Images
}

func commitCell(r api.ReleaseStatus) string {
	return join(" ", short(r.Commit), when(r.HeldBy != 0, "(undone)"), when(r.PinnedBy != 0, "(pinned)"))
}

// clusterCell marks a cluster whose versions are only its last word.
func clusterCell(c api.ClusterStatus) string {
	return c.Name + when(c.State == api.ClusterOffline, " (offline)")
}

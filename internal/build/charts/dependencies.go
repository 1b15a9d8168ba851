package charts

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/tree"
)

const (
	maxDepth     = 16
	maxSubcharts = 2000
)

// Complete returns the chart with each missing dependency as a folder under
// charts/, at the version in Chart.lock if that has one. It does the same for
// the subcharts that are folders; a packaged chart is taken as it is, as Helm does.
//
// local serves the file:// dependencies outside the chart, by their path from
// its folder. It is nil for a chart that has no such surroundings.
func (r *Resolver) Complete(ctx context.Context, chart tree.Tree, local func(relDir string) (tree.Tree, error)) (tree.Tree, error) {
	c := completer{resolver: r, top: chart, local: local}
	if err := c.spend(chart); err != nil {
		return nil, err
	}
	return c.complete(ctx, chart, ".", 0)
}

type completer struct {
	resolver  *Resolver
	top       tree.Tree
	local     func(relDir string) (tree.Tree, error)
	bytes     int
	subcharts int
}

// subchart is an entry of charts/.
type subchart struct {
	metadata
	// entry is its path, such as charts/redis or charts/redis-1.0.0.tgz.
	entry string
	files tree.Tree
}

func (s subchart) packaged() bool { return path.Ext(s.entry) == ".tgz" }

func (s subchart) serves(d dependency) bool {
	return s.Name == d.Name && (d.Repository == "" || satisfies(s.Version, d.Version))
}

// complete works on a chart whose folder is dir, seen from the top chart's.
func (c *completer) complete(ctx context.Context, files tree.Tree, dir string, depth int) (tree.Tree, error) {
	meta, err := readMetadata(files)
	if err != nil {
		return nil, err
	}
	present, err := c.subchartsOf(files, depth)
	if err != nil {
		return nil, err
	}
	missing, stale := reconcile(meta.Dependencies, present)
	files = maps.Clone(files)
	for _, s := range present {
		switch {
		case slices.Contains(stale, s.entry):
			maps.DeleteFunc(files, func(name string, _ []byte) bool { return strings.HasPrefix(name+"/", s.entry+"/") })
			continue
		case s.packaged():
			err = c.measure(s.files, depth+1)
		default:
			s.files, err = c.complete(ctx, s.files, path.Join(dir, s.entry), depth+1)
			graft(files, s.entry, s.files)
		}
		if err != nil {
			return nil, outbound.About(s.entry, err)
		}
	}
	for _, d := range missing {
		added, err := c.obtain(ctx, d, dir, depth+1)
		if err != nil {
			return nil, outbound.About(fmt.Sprintf("dependency %q", d.Name), err)
		}
		// Helm knows a subchart by its Chart.yaml, so the folder need only be safe, and one for all aliases.
		graft(files, "charts/"+digest.Of(added[chartFile]).Short(), added)
	}
	return files, nil
}

// reconcile returns the dependencies to fetch, and the entries of charts/ that
// they replace. A chart with a subchart for every name is whole, as for Helm.
func reconcile(wanted []dependency, present []subchart) (missing []dependency, stale []string) {
	if !slices.ContainsFunc(wanted, func(d dependency) bool {
		return !slices.ContainsFunc(present, func(s subchart) bool { return s.Name == d.Name })
	}) {
		return nil, nil
	}
	for _, d := range wanted {
		if !slices.ContainsFunc(present, func(s subchart) bool { return s.serves(d) }) {
			missing = append(missing, d)
		}
	}
	for _, s := range present {
		if !slices.ContainsFunc(wanted, s.serves) && slices.ContainsFunc(missing, func(d dependency) bool { return d.Name == s.Name }) {
			stale = append(stale, s.entry)
		}
	}
	return missing, stale
}

func (c *completer) obtain(ctx context.Context, d dependency, dir string, depth int) (tree.Tree, error) {
	ref := Ref{Repo: d.Repository, Chart: d.Name, Version: d.Version}
	switch {
	case d.isLocal():
		return c.obtainLocal(ctx, d, dir, depth)
	case d.Repository == "":
		return nil, permanent("it has no repository, and is not in charts/", "add one or the other")
	case isOCI(d.Repository):
		ref.Repo = strings.TrimSuffix(d.Repository, "/") + "/" + d.Name
	case !isHTTP(d.Repository):
		return nil, permanent("its repository is not an HTTP(S), oci:// or file:// URL", "write the URL, not a name from `helm repo add`")
	}
	chart, err := c.resolver.Fetch(ctx, ref)
	if err == nil {
		err = c.spend(chart.Files)
	}
	if err == nil {
		err = c.measure(chart.Files, depth)
	}
	return chart.Files, err
}

func (c *completer) obtainLocal(ctx context.Context, d dependency, dir string, depth int) (tree.Tree, error) {
	rel := strings.TrimPrefix(d.Repository, "file://")
	dir = path.Join(dir, rel)
	var files tree.Tree
	var err error
	switch {
	case path.IsAbs(rel):
		err = permanent("its file:// path is absolute", "give a path from the chart's folder, within the repository")
	case fs.ValidPath(dir):
		files = c.top.Sub(dir)
		// A .helmignore may have kept the folder out of the chart.
		if len(files) == 0 && c.local != nil {
			files, err = c.local(dir)
		}
	case c.local == nil:
		err = permanent("its file:// path is outside the chart", "package the chart with its dependencies")
	default:
		files, err = c.local(dir)
	}
	if err != nil {
		return nil, err
	}
	meta, err := readMetadata(files)
	if err != nil {
		return nil, outbound.About(d.Repository, err)
	}
	if !(subchart{metadata: meta}).serves(d) {
		return nil, permanent(fmt.Sprintf("%s holds %q at version %q, which is not what Chart.yaml asks for", d.Repository, meta.Name, meta.Version), "make their names and versions agree")
	}
	if err := c.spend(files); err != nil {
		return nil, err
	}
	return c.complete(ctx, files, dir, depth)
}

// subchartsOf reads charts/ as Helm does, and counts what its archives unpack to.
func (c *completer) subchartsOf(files tree.Tree, depth int) ([]subchart, error) {
	if c.subcharts++; depth > maxDepth || c.subcharts > maxSubcharts {
		return nil, permanent(fmt.Sprintf("there are more than %d levels of subcharts, or %d in all", maxDepth, maxSubcharts), "look for charts that depend on each other")
	}
	var found []subchart
	for _, name := range files.Sub("charts").Paths() {
		first, rest, _ := strings.Cut(name, "/")
		s := subchart{entry: "charts/" + first}
		var err error
		switch {
		case strings.IndexAny(first, "_.") == 0:
			continue
		case s.packaged() && rest == "":
			var chart Chart
			if chart, err = Unpack(files[s.entry]); err == nil {
				s.files, err = chart.Files, c.spend(chart.Files)
			}
		case rest == chartFile:
			s.files = files.Sub(s.entry)
		default:
			continue
		}
		if err == nil {
			s.metadata, err = readMetadata(s.files)
		}
		if err != nil {
			return nil, outbound.About(s.entry, err)
		}
		found = append(found, s)
	}
	return found, nil
}

// measure counts the archives within archives, which Helm would unpack in a cluster.
func (c *completer) measure(files tree.Tree, depth int) error {
	present, err := c.subchartsOf(files, depth)
	for _, s := range present {
		if err := c.measure(s.files, depth+1); err != nil {
			return err
		}
	}
	return err
}

func (c *completer) spend(files tree.Tree) error {
	for _, data := range files {
		c.bytes += len(data)
	}
	if c.bytes > tree.MaxBytes {
		return permanent(fmt.Sprintf("the chart and its dependencies hold more than %d MiB unpacked", tree.MaxBytes>>20), "")
	}
	return nil
}

func graft(onto tree.Tree, dir string, files tree.Tree) {
	for name, data := range files {
		onto[dir+"/"+name] = data
	}
}

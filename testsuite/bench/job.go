package main

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

//go:embed all:charts
var charts embed.FS

// chart names a folder of charts. Each makes a ConfigMap, named like its release, of the value "message".
type chart struct {
	folder string
	// objects counts a release's objects by resource.
	objects map[string]int
	// linked means that its bundles have valuesFrom and dependsOn.
	linked bool
}

var (
	minimal   = chart{folder: "minimal", objects: map[string]int{"configmaps": 1}}
	linked    = chart{folder: "linked", objects: minimal.objects, linked: true}
	realistic = chart{folder: "realistic", objects: map[string]int{
		"configmaps": 2, "secrets": 1, "services": 2, "serviceaccounts": 1,
		"deployments": 1, "statefulsets": 1, "ingresses": 1, "poddisruptionbudgets": 1,
	}}
)

// job is what some clusters must hold. Each bundle has a chart that no other has,
// in this job or another, and each release has values of its own.
type job struct {
	chart   chart
	serial  int
	members []*member
	bundles []string
	// revisions has the Helm revision that each bundle must be at.
	revisions map[string]int
	// changed has the bundles that the latest step changes.
	changed []string
}

// newJob returns the job of installing so many bundles.
func (l *lab) newJob(c chart, members []*member, bundles int) job {
	l.jobs++
	j := job{chart: c, serial: l.jobs, members: members, revisions: map[string]int{}}
	for i := range bundles {
		j.bundles = append(j.bundles, fmt.Sprintf("app-%05d", i))
	}
	return j.changing(j.bundles...)
}

// changing returns the next step, which gives some bundles new values.
func (j job) changing(bundles ...string) job {
	j.revisions, j.changed = maps.Clone(j.revisions), bundles
	for _, bundle := range bundles {
		j.revisions[bundle]++
	}
	return j
}

// removed returns the last step, which leaves nothing.
func (j job) removed() job { return job{chart: j.chart, members: j.members, changed: j.bundles} }

// releases counts those that the latest step changes.
func (j job) releases() int { return len(j.members) * len(j.changed) }

func (j job) message(bundle, cluster string) string {
	return fmt.Sprintf("%s on %s at revision %d of job %d", bundle, cluster, j.revisions[bundle], j.serial)
}

// chartOf returns the files of a bundle's chart.
func (j job) chartOf(bundle string) (remotes.Files, error) {
	files, root := remotes.Files{}, path.Join("charts", j.chart.folder)
	own := strings.NewReplacer("BUNDLE", bundle, "SERIAL", fmt.Sprint(j.serial))
	return files, fs.WalkDir(charts, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := charts.ReadFile(name)
		files[strings.TrimPrefix(name, root+"/")] = own.Replace(string(data))
		return err
	})
}

package starter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// renderedBundle is an entry of render's JSON.
type renderedBundle struct {
	Bundle  string             `json:"bundle"`
	Dir     string             `json:"dir,omitempty"`
	Release assignment.Release `json:"release"`
	Objects []json.RawMessage  `json:"objects"`

	stream []byte
}

func (a *app) renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render DIR",
		Short: "Print the objects that a cluster would get, with no hub",
		Long: `Print the objects that a cluster would get from a folder, with no hub.

Describe the cluster with --cluster, --label and --group, or give Fleet's Cluster
in a file. Charts are fetched with your own Git and Helm credentials, and SOPS
files are decrypted with your own age keys: the output holds secrets in the clear.

No cluster is asked: lookup finds nothing, and valuesFrom reads only the Secrets
and ConfigMaps in the files. If a bundle fails, the others are still printed.`,
		Example: `  slipway render . --label env=prod
  slipway render . --name shop --path apps/web -f clusters.yaml --cluster eu-1`,
	}
	o := a.offline(cmd)
	name := cmd.Flags().String("cluster", "", "the cluster's `NAME`, or which one of those in the files (default: local)")
	labels := cmd.Flags().StringArray("label", nil, "a label of the cluster, as `KEY=VALUE` (repeatable)")
	groups := cmd.Flags().StringSlice("group", nil, "the `NAME` of a group that the cluster is in (repeatable)")
	out := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given, err := parseLabels(*labels)
		if err != nil {
			return err
		}
		rev, err := o.build(cmd.Context(), args[0])
		if faults := problem.All(err); len(faults) > 0 {
			return a.printProblems(faults)
		}
		if err != nil {
			return err
		}
		cluster, err := o.cluster(*name, given, *groups)
		if err != nil {
			return err
		}
		bundles, problems := o.renderAll(cmd.Context(), rev, cluster)
		if err := cmp.Or(cmd.Context().Err(), a.printRendered(out, bundles)); err != nil {
			return err
		}
		if !rev.Targets(cluster) {
			a.sayf("No bundle targets the cluster %s.", cluster.Name)
		}
		return a.printProblems(problems)
	}
	return cmd
}

// cluster returns the one that the flags describe, or choose from the files and add to.
func (o *offline) cluster(name string, labels map[string]string, groups []string) (target.Cluster, error) {
	c := target.Cluster{Workspace: o.workspace, Name: cmp.Or(name, "local")}
	if len(o.clusters) > 0 {
		at := slices.IndexFunc(o.clusters, target.Criteria{ClusterName: name}.Matches)
		if at < 0 && (name != "" || len(o.clusters) > 1) {
			return c, usagef("--cluster must name one of the %d clusters in the files, such as %s", len(o.clusters), o.clusters[0].Name)
		}
		c = o.clusters[max(at, 0)]
	}
	all := map[string]string{}
	maps.Copy(all, c.Labels)
	maps.Copy(all, labels)
	c.Labels, c.Groups = all, target.GroupsOf(all, o.groups)
	for _, name := range groups {
		group := target.Group{Name: name}
		if at := slices.IndexFunc(o.groups, func(g target.Group) bool { return g.Name == name }); at >= 0 {
			group = o.groups[at]
		}
		c.Groups = append(c.Groups, group)
	}
	return c, nil
}

func (o *offline) renderAll(ctx context.Context, rev *revision.Revision, c target.Cluster) ([]renderedBundle, []problem.Problem) {
	var bundles []renderedBundle
	problems := rev.Problems()
	for _, outcome := range rev.Assign(c, o.resources) {
		problems = append(problems, outcome.Warnings...)
		if outcome.Empty {
			continue // The revision warns of it.
		}
		if outcome.Problem != nil {
			problems = append(problems, *outcome.Problem)
			continue
		}
		out, err := renderWith(ctx, o, rev, outcome, release.Render)
		for _, ref := range out.unread {
			problems = append(problems, problem.Problem{
				Severity: problem.Warning, Bundle: outcome.Bundle, File: outcome.Dir, Field: "helm.valuesFrom",
				Message: "rendered without the values in " + describeRef(ref), Fix: "give the object in a file, with -f",
			})
		}
		if err != nil {
			problems = append(problems, problem.From(err))
			continue
		}
		bundles = append(bundles, renderedBundle{Bundle: outcome.Bundle, Dir: outcome.Dir, Release: outcome.Assignment.Release, stream: out.result})
	}
	return bundles, problem.Sort(problems)
}

func (a *app) printRendered(out *output, bundles []renderedBundle) error {
	result := []renderedBundle{}
	var text bytes.Buffer
	for _, b := range bundles {
		docs, err := yamlfile.Split(b.Bundle, b.stream)
		if err != nil {
			return err
		}
		b.Objects = []json.RawMessage{}
		if len(docs) == 0 {
			a.sayf("Bundle %s has no objects.", b.Bundle)
		}
		for _, doc := range docs {
			if !out.json() {
				fmt.Fprintf(&text, "---\n# Bundle: %s, release: %s\n%s", b.Bundle, b.Release, doc.Data)
				if !bytes.HasSuffix(doc.Data, []byte("\n")) {
					text.WriteByte('\n')
				}
				continue
			}
			object, err := doc.JSON()
			if err != nil {
				return err
			}
			b.Objects = append(b.Objects, object)
		}
		result = append(result, b)
	}
	if a.out.Terminal() {
		return a.report(out, result, screen.Clean(text.String()))
	}
	return a.report(out, result, text.String())
}

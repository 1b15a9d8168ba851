package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/images"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// offline is what render and lint share: they stand in for the hub, with a
// folder as the source and files as the workspace.
type offline struct {
	*app
	name, targetNamespace string
	paths, files, manages []string
	images                imageFlag
	// outlineLocked lets a build go on without the key of a SOPS file.
	outlineLocked bool

	// These come from the files.
	sources   []source.Source
	clusters  []target.Cluster
	groups    []target.Group
	resources []assignment.Copy
}

func (a *app) offline(cmd *cobra.Command) *offline {
	o := &offline{app: a}
	cmd.Args = arguments(1, 1)
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.name, "name", "", "the `SOURCE`'s name, with which bundle names start (default: the folder's)")
	flags.StringArrayVar(&o.paths, "path", nil, "a `GLOB` of the folders to scan for bundles (repeatable; default: the root)")
	o.images.bind(cmd)
	managesFlag(cmd, &o.manages)
	flags.StringVar(&o.targetNamespace, "target-namespace", "", "the `NAMESPACE` to force on every bundle")
	flags.StringArrayVarP(&o.files, "file", "f", nil, "a `FILE` or folder as for apply: Clusters, ClusterGroups, a GitRepo, Secrets, ConfigMaps (repeatable)")
	return o
}

func (o *offline) readFiles() error {
	files, err := o.readManifests(o.files)
	if err != nil {
		return err
	}
	objects, problems := applyfile.Parse(files, o.workspace)
	if err := o.printProblems(problems); err != nil {
		return err
	}
	for _, object := range objects {
		o.add(object)
	}
	for i, c := range o.clusters {
		o.clusters[i].Groups = target.GroupsOf(c.Labels, o.groups)
	}
	return nil
}

func (o *offline) add(object api.Object) {
	switch c := object.Cluster; {
	case c != nil:
		o.clusters = append(o.clusters, target.Cluster{
			Workspace: object.Workspace, Name: c.Name, Labels: c.Labels, Annotations: c.Annotations, Values: c.TemplateValues,
		})
	case object.Source != nil:
		o.sources = append(o.sources, *object.Source)
	case object.Group != nil:
		o.groups = append(o.groups, *object.Group)
	case object.Resource != nil:
		o.resources = append(o.resources, *object.Resource)
	}
}

// source is the one that the files describe, if they do, under the flags. Otherwise it targets every cluster.
func (o *offline) source(dir string) (source.Source, error) {
	src := source.Source{Name: o.name, Spec: source.Spec{Targets: []target.Target{{Criteria: target.All()}}}}
	found := len(o.sources) == 0
	for _, candidate := range o.sources {
		if candidate.Name == o.name || o.name == "" && len(o.sources) == 1 {
			src, found = candidate, true
		}
	}
	if !found {
		return src, usagef("--name must name one of the %d sources in the files", len(o.sources))
	}
	if len(o.paths) > 0 {
		src.Spec.Paths, src.Spec.Bundles = o.paths, nil
	}
	if len(o.manages) > 0 {
		src.Spec.Manages = o.manages
	}
	if o.targetNamespace != "" {
		src.Spec.TargetNamespace = o.targetNamespace
	}
	given, err := o.images.parse()
	if err != nil {
		return src, err
	}
	src.Spec = src.Spec.WithImages(given)
	if err := source.ValidateImages(src.Spec.Images); err != nil {
		return src, usagef("--image: %w", err)
	}
	if src.Name == "" {
		src.Name, err = defaultName(dir)
	}
	return src, err
}

// build reads the folder as the hub would, with the user's own credentials.
func (o *offline) build(ctx context.Context, dir string) (*revision.Revision, error) {
	if !isDir(dir) {
		return nil, usagef("%s is not a folder: give the root of a repository", credential.Redact(dir))
	}
	if err := o.readFiles(); err != nil {
		return nil, err
	}
	src, err := o.source(dir)
	if err != nil {
		return nil, err
	}
	creds := credential.Local()
	resolved, err := images.Resolve(ctx, src.Spec.Images, creds)
	if err != nil {
		return nil, err
	}
	cache, err := os.MkdirTemp("", "slipway-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(cache)
	resolver := charts.NewResolver(git.NewCache(filepath.Join(cache, "git")), o.workspace, creds)
	local := revision.DefaultLocal(o.workspace)
	if at := slices.IndexFunc(o.clusters, func(c target.Cluster) bool { return c.Name == local.Name }); at >= 0 {
		local = o.clusters[at]
	}
	return revision.Build(ctx, os.DirFS(dir), src, revision.Env{
		Images: resolved, Charts: resolver, AgeKeys: credential.LocalAgeKeys(), NoRetry: true, OutlineLocked: o.outlineLocked, Sandbox: revision.NewSandbox(),
		Local: local, RenderChart: release.RenderAssigned,
	})
}

// rendered is what can be known of an outcome with no cluster.
type rendered[T any] struct {
	result T
	// unread lists the entries of valuesFrom that the files did not supply.
	unread []assignment.ValuesRef
}

// renderWith does what the agent would, short of a cluster, and ends with
// release.Render or release.Lint. Its error is a problem.Problem.
func renderWith[T any](
	ctx context.Context, o *offline, rev *revision.Revision, outcome revision.Outcome, render func(context.Context, release.Input) (T, error),
) (rendered[T], error) {
	in, unread, err := o.input(rev, outcome)
	out := rendered[T]{unread: unread}
	if err == nil {
		out.result, err = render(ctx, in)
	}
	if err != nil {
		p := problem.From(err)
		p.Bundle, p.File, p.Line = outcome.Bundle, outcome.Dir, 0
		return out, p
	}
	return out, nil
}

func (o *offline) input(rev *revision.Revision, outcome revision.Outcome) (in release.Input, unread []assignment.ValuesRef, err error) {
	a := outcome.Assignment
	in = release.Input{Source: rev.Source.Name, Bundle: a.Bundle, Release: a.Release, Digest: a.Digest}
	if in.Spec, err = a.Open(); err != nil {
		return in, nil, err
	}
	content, ok := rev.Content(outcome.Content)
	if !ok {
		return in, nil, errors.New("the content is missing")
	}
	if in.Content, err = assignment.DecodeContent(content, outcome.Content); err != nil {
		return in, nil, err
	}
	if in.Values, err = values.Parse(in.Spec.Values); err != nil {
		return in, nil, err
	}
	for _, ref := range in.Spec.ValuesFrom {
		data, ok := o.resource(ref)
		if !ok {
			unread = append(unread, ref)
			continue
		}
		over, err := values.Parse(data)
		if err != nil {
			return in, unread, fmt.Errorf("%s does not hold a map of values", describeRef(ref))
		}
		if ref.Kind == assignment.Secret {
			in.Spec.Secrets = append(in.Spec.Secrets, mask.Strings(over)...)
		}
		in.Values = values.Merge(in.Values, over)
	}
	return in, unread, nil
}

func (o *offline) resource(ref assignment.ValuesRef) ([]byte, bool) {
	for _, r := range o.resources {
		if data, ok := r.Data[ref.Key]; ok && r.Kind == ref.Kind && r.Name == ref.Name {
			return data, true
		}
	}
	return nil, false
}

func describeRef(ref assignment.ValuesRef) string {
	return fmt.Sprintf("key %s of %s %s/%s", ref.Key, ref.Kind, ref.Namespace, ref.Name)
}

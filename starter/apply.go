package starter

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f (FILE | DIR | -)",
		Short: "Create or replace sources, clusters and credentials from YAML",
		Long: `Create or replace objects from YAML or JSON, all or nothing. It deletes none.

It takes Slipway's Source and Policy, and these as kubectl prints them: Fleet's
GitRepo, HelmOp, Cluster, ClusterGroup, Schedule, Policy and GitRepoRestriction,
and Secrets and ConfigMaps. An object's metadata.namespace is its workspace; with none, --workspace is. Every
field and kind that is not acted on is named in a warning.

A change of a cluster's values or labels, of a group, or of a Secret or ConfigMap
starts a rollout of each source that reads it, through that source's gates. A
change that drops a safeguard of a source is listed and asked about, as by deploy.`,
		Example: `  slipway apply -f shop.yaml
  kubectl get gitrepos,clustergroups -n fleet-default -o yaml |
    slipway apply -f - --dry-run`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	paths := cmd.Flags().StringArrayP("file", "f", nil, "a `FILE`, a folder of .yaml, .yml and .json files, or - for stdin (repeatable)")
	dryRun := cmd.Flags().Bool("dry-run", false, "check everything, say what would change, and change nothing")
	yes := yesFlag(cmd, "losing settings")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		if len(*paths) == 0 {
			return usagef("say what to apply with -f: a file, a folder, or - for stdin")
		}
		files, err := a.readManifests(*paths)
		if err != nil {
			return err
		}
		objects, problems := applyfile.Parse(files, a.workspace)
		if err := a.printProblems(problems); err != nil {
			a.sayf("Nothing was applied.")
			return err
		}
		if len(objects) == 0 {
			return usagef("found nothing to apply in %s: `slipway apply --help` lists the kinds", strings.Join(*paths, ", "))
		}
		applied, err := sendAgreed(ctx, a, *yes, func(agreed bool) (api.Applied, error) {
			return h.Apply(ctx, api.Apply{Objects: objects, DryRun: *dryRun, Agreed: agreed})
		})
		if err != nil {
			return err
		}
		for _, text := range applied.Warnings {
			a.log.Print(view.Problems(a.log.Look, []problem.Problem{{Severity: problem.Warning, Message: text}}))
		}
		err = a.report(out, applied, view.Applied(a.out.Look, applied))
		a.sayStarted(applied.Rollouts)
		if *dryRun {
			a.sayf("This was a dry run: nothing was changed.")
		}
		return err
	})
	return cmd
}

func (a *app) readManifests(paths []string) ([]applyfile.File, error) {
	var files []applyfile.File
	for _, path := range paths {
		names, err := manifestNames(path)
		if err != nil {
			return nil, usagef("%s: %s", path, reason(err))
		}
		for _, name := range names {
			data, err := a.readFile(name)
			if err != nil {
				return nil, usagef("%s: %s", name, reason(err))
			}
			if name == stdinName {
				name = "stdin"
			}
			files = append(files, applyfile.File{Name: name, Data: data})
		}
	}
	return files, nil
}

// manifestNames finds the manifests under a folder at any depth, hidden ones aside.
// Anything else names itself.
func manifestNames(path string) ([]string, error) {
	if !isDir(path) || path == stdinName {
		return []string{path}, nil
	}
	var names []string
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := err == nil && name != "." && strings.HasPrefix(entry.Name(), "."); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			names = append(names, filepath.Join(path, name))
		}
		return nil
	})
	return names, err
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// sayStarted names the rollouts that a change of clusters, groups or resources has started.
func (a *app) sayStarted(started []api.StartedRollout) {
	for _, r := range started {
		words := []string{"rollout", "watch", r.Name()}
		if r.Workspace != a.workspace {
			words = append(words, "--workspace", r.Workspace)
		}
		a.suggest("The change goes out as "+r.Name()+". Watch it with", words...)
	}
}

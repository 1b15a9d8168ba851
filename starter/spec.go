package starter

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

// specFlags are the flags with which deploy and plan describe a source.
type specFlags struct {
	*app
	name, ref, rolloutFile string
	healthFile             string
	targets                targetFlags
	images                 imageFlag
	manages                []string
	// spec holds the flags that are fields of it as they stand.
	spec         source.Spec
	correctDrift bool
}

func (a *app) specFlags(cmd *cobra.Command) *specFlags {
	f := &specFlags{app: a}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.name, "name", "", "the `SOURCE`'s name, with which bundle names start (default: the folder's or repository's)")
	flags.StringVar(&f.ref, "ref", "", "the Git `REF`: a branch, tag or commit (default: the remote's default branch)")
	flags.StringArrayVar(&f.spec.Paths, "path", nil, "a `GLOB` of the folders to scan for bundles (repeatable; default: the root)")
	f.images.bind(cmd)
	f.targets.bind(a, cmd)
	managesFlag(cmd, &f.manages)
	flags.StringVar(&f.rolloutFile, "rollout", "", "a `FILE` with the rollout block: waves, gates, windows and limits")
	flags.StringVar(&f.healthFile, "health-rules", "", "a `FILE` with healthCheckExprs for every bundle")
	flags.BoolVar(&f.spec.Follow, "follow", false, "keep rolling out new commits and images")
	durationFlag(cmd, &f.spec.PollingInterval, "polling-interval", 0, "how often --follow looks for what is new (default 15s, and 1m for images)")
	flags.BoolVar(&f.spec.DisablePolling, "disable-polling", false, "leave --follow to webhooks and 'source sync'")
	flags.StringVar(&f.spec.WebhookSecret, "webhook-credential", "", "the `NAME` of the credential that authenticates webhooks")
	flags.StringVar(&f.spec.TargetNamespace, "target-namespace", "", "the `NAMESPACE` to force on every bundle")
	flags.StringVar(&f.spec.ServiceAccount, "service-account", "", "the `ACCOUNT`, in the agent's namespace, to deploy as")
	flags.BoolVar(&f.correctDrift, "correct-drift", false, "repair objects that someone edits or deletes")
	flags.BoolVar(&f.spec.Adopt, "adopt", false, "take over releases and objects that someone else installed")
	flags.BoolVar(&f.spec.AllowEmpty, "allow-empty", false, "let an upgrade leave a release with no objects")
	flags.BoolVar(&f.spec.KeepResources, "keep-resources", false, "leave a removed release's objects running")
	flags.BoolVar(&f.spec.DeleteNamespace, "delete-namespace", false, "let a release's Namespaces be deleted with it")
	flags.BoolVar(&f.spec.DeleteClaims, "delete-claims", false, "let a release's PersistentVolumeClaims be deleted with it")
	flags.Int64Var(&f.spec.ForceSyncGeneration, "force-sync-generation", 0, "a `NUMBER` that upgrades every release when it changes")
	completeFlag(cmd, "name", a.complete(sourceNames))
	return f
}

func managesFlag(cmd *cobra.Command, workspaces *[]string) {
	cmd.Flags().StringSliceVar(workspaces, "manages", nil, "a `WORKSPACE` whose GitRepos and other settings the source holds, for the hub (repeatable)")
}

// onlyOverrides reports whether the flags leave a source as it is, but for its ref, images, rollout and what it manages.
func (f *specFlags) onlyOverrides() bool {
	return f.targets.given() == 0 && !f.correctDrift && f.healthFile == "" && reflect.ValueOf(f.spec).IsZero()
}

// source returns the source that the flags describe at a folder or URL. It
// uploads a folder, once all else has been checked.
func (f *specFlags) source(ctx context.Context, h *client.Client, location string) (source.Source, error) {
	src := source.Source{Name: f.name, Spec: f.spec}
	src.Spec.Manages = f.manages
	folder, err := isFolder(location)
	if err != nil {
		return src, err
	}
	switch {
	case folder && f.ref != "":
		return src, usagef("a folder is uploaded as it is, so --ref means nothing: give the repository's URL, or leave --ref out")
	case folder && f.spec.Follow:
		return src, usagef("a folder is uploaded once, so it cannot be followed: give the repository's URL, or leave --follow out")
	case !f.spec.Follow && (f.spec.PollingInterval != 0 || f.spec.DisablePolling || f.spec.WebhookSecret != ""):
		return src, usagef("--polling-interval, --disable-polling and --webhook-credential need --follow")
	}
	if src.Name == "" {
		if src.Name, err = defaultName(location); err != nil {
			return src, err
		}
	}
	if f.correctDrift {
		src.Spec.CorrectDrift = &source.CorrectDrift{Enabled: true}
	}
	if src.Spec.Images, err = f.images.parse(); err != nil {
		return src, err
	}
	if src.Spec.Targets, err = f.targets.resolve(); err != nil {
		return src, err
	}
	if rollout, err := f.rollout(); err != nil {
		return src, err
	} else if rollout != nil {
		src.Spec.Rollout = *rollout
	}
	if src.Spec.HealthCheckExprs, err = f.healthRules(); err != nil {
		return src, err
	}
	if !folder {
		src.Spec.Repo, src.Spec.Revision = location, f.ref
		return src, nil
	}
	if src.Spec.Folder, err = folderName(location); err != nil {
		return src, err
	}
	uploaded, err := upload(ctx, h, location)
	src.Spec.Upload = uploaded.Digest
	return src, err
}

// rollout is nil without --rollout.
func (f *specFlags) rollout() (*source.Rollout, error) {
	if f.rolloutFile == "" {
		return nil, nil //nolint:nilnil // No file is no fault.
	}
	data, err := f.readFile(f.rolloutFile)
	if err != nil {
		return nil, usagef("--rollout %s: %s", f.rolloutFile, reason(err))
	}
	rollout, problems := applyfile.ParseRollout(applyfile.File{Name: f.rolloutFile, Data: data})
	return &rollout, f.printProblems(problems)
}

// healthRules is nil without --health-rules.
func (f *specFlags) healthRules() ([]assignment.HealthRule, error) {
	options, err := f.readHealthRules(f.healthFile)
	if err == nil && f.healthFile != "" && len(options.HealthCheckExprs) == 0 {
		return nil, usagef("--health-rules %s: the file has no healthCheckExprs", f.healthFile)
	}
	return options.HealthCheckExprs, err
}

// isFolder is false for a URL, and fails for what is neither.
func isFolder(location string) (bool, error) {
	info, err := os.Stat(location)
	_, urlErr := credential.ParseURL(location)
	switch {
	case err == nil && info.IsDir():
		return true, nil
	case err == nil:
		return false, usagef("%s is a file: give the folder that holds it, or a Git URL", location)
	case strings.HasPrefix(location, "file://"):
		return false, usagef("the hub reads no file:// URL: give the folder's path, and it is uploaded")
	case urlErr == nil && filepath.VolumeName(location) == "": // C:\shop is not a path on the host C.
		return false, nil
	case errors.Is(err, fs.ErrNotExist):
		return false, usagef("%s is neither a folder nor a Git URL such as https://github.com/acme/shop", credential.Redact(location))
	default:
		return false, usagef("%s: %s", credential.Redact(location), reason(err))
	}
}

// defaultName makes a source's name from the last part of a folder's path or a URL.
func defaultName(location string) (string, error) {
	var last string
	if u, err := credential.ParseURL(location); err == nil {
		last = u.Path
	} else if last, err = filepath.Abs(location); err != nil {
		return "", err
	}
	last = strings.TrimSuffix(strings.TrimRight(last, "/"), ".git")
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(last)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	if len(words) == 0 {
		return "", usagef("no source name can be made from %s: give --name", credential.Redact(location))
	}
	return strings.Join(words, "-"), nil
}

func upload(ctx context.Context, h *client.Client, folder string) (api.Upload, error) {
	archive, err := tree.Archive(os.DirFS(folder))
	if err != nil {
		return api.Upload{}, usagef("cannot upload %s: %w", folder, err)
	}
	return h.Upload(ctx, archive)
}

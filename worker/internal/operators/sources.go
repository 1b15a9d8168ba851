package operators

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

func (a *API) upload(ctx context.Context, r request, archive []byte) (api.Upload, error) {
	if _, err := tree.OpenArchive(archive); err != nil {
		return api.Upload{}, bad("%v", err)
	}
	d := digest.Of(archive)
	return api.Upload{Digest: d}, a.Store.Update(ctx, func(tx *store.Tx) error { return tx.PutBlob(ctx, r.workspace, d, archive) })
}

func checkSource(src source.Source) error {
	if err := cmp.Or(checkName("source", src.Name), checkLabels(src.Labels)); err != nil {
		return err
	}
	err := src.Spec.Validate()
	if err == nil && src.Spec.Repo != "" {
		err = git.ValidateURL(src.Spec.Repo)
	}
	if err != nil {
		return bad("%v", err)
	}
	return nil
}

// checkTargets refuses a deploy that would reach nobody. Taken at its word, it would remove everything.
func (a *API) checkTargets(ctx context.Context, workspace string, spec source.Spec) error {
	targets := spec.Targets
	clusters, err := a.Store.Clusters(ctx, workspace)
	if err != nil {
		return err
	}
	w, err := a.Planner.Workspace(ctx, workspace)
	if err != nil {
		return err
	}
	matched := func(targets ...target.Target) bool {
		return slices.ContainsFunc(clusters, func(c store.Cluster) bool { return target.Any(targets, w.Target(c)) })
	}
	for _, t := range targets {
		if t.ClusterName != "" && !matched(t) {
			return bad("no cluster is named %q in the workspace %s: see `slipway cluster list`", t.ClusterName, workspace)
		}
	}
	switch {
	case len(clusters) == 0 && spec.Managing(): // It may hold nothing for clusters.
	case len(clusters) == 0:
		return bad("the workspace %s has no cluster to match: add one with `slipway cluster add NAME`", workspace)
	case len(targets) > 0 && !matched(targets...):
		selector := metav1.FormatLabelSelector(targets[0].ClusterSelector)
		return bad("the selector %q matches no cluster in the workspace %s: `slipway cluster list` shows their labels", selector, workspace)
	}
	return nil
}

func (a *API) deploy(ctx context.Context, r request, in api.Deploy) (api.Rollout, error) {
	ref := r.source()
	if err := checkSource(source.Source{Name: ref.Name, Spec: in.Spec}); err != nil {
		return api.Rollout{}, err
	}
	if in.Spec.From != nil {
		return api.Rollout{}, bad("a source with from is applied, and then promoted to")
	}
	if err := a.checkTargets(ctx, r.workspace, in.Spec); err != nil {
		return api.Rollout{}, err
	}
	var changes []api.SettingChange
	started, err := a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		src, err := sourceOrNew(ctx, tx, ref)
		switch {
		case err != nil:
			return rollout.Rollout{}, err
		case src.Spec.Paused || in.Spec.Paused:
			return rollout.Rollout{}, planner.RefusePaused(ref)
		case src.Spec.Follow && !in.Replace && !sameJSON(src.Spec, in.Spec):
			return rollout.Rollout{}, conflict("the source %s follows %s, and deploy would change it: add --replace, or run `slipway source sync %[1]s`", ref.Name, from(src.Spec))
		}
		if err := r.maySet(ctx, &tx.Queries, src, in.Spec); err != nil {
			return rollout.Rollout{}, err
		}
		changes = deployChanges(src, in.Spec, in.Named)
		if err := cmp.Or(checkNames(ctx, &tx.Queries, ref.Workspace, src.Spec, in.Spec), refuseLosses(changes, in.Agreed)); err != nil {
			return rollout.Rollout{}, err
		}
		return planner.Deploy(ctx, tx, src, in.Spec, r.by)
	})
	started.Settings = changes
	return started, err
}

// start adds a rollout, and has it taken up.
func (a *API) start(ctx context.Context, r request, add func(*store.Tx) (rollout.Rollout, error)) (api.Rollout, error) {
	var added rollout.Rollout
	err := a.Store.Update(ctx, func(tx *store.Tx) (err error) {
		if added, err = add(tx); err != nil {
			return err
		}
		return planner.NoteRequester(ctx, tx, added.ID.SourceID, added.ID.Number-1, r.who.Person)
	})
	if err != nil {
		return api.Rollout{}, orRefused(err)
	}
	a.Loops.Wake(ctx, added.ID.SourceID)
	return a.summary(ctx, added)
}

// sourceOrNew returns a source, or a blank one with what must outlive a removal.
func sourceOrNew(ctx context.Context, tx *store.Tx, ref rollout.SourceID) (store.Source, error) {
	src, err := tx.Source(ctx, ref)
	if src.Removed || errors.Is(err, store.ErrNotFound) {
		history := rollout.History{Removed: src.History.Removed, Uninstalled: src.History.Uninstalled}
		return store.Source{ID: ref, LastRollout: src.LastRollout, History: history}, nil
	}
	return src, err
}

// existing returns a source that has not been removed.
func existing(ctx context.Context, q *store.Queries, ref rollout.SourceID) (store.Source, error) {
	src, err := q.Source(ctx, ref)
	if src.Removed {
		err = store.ErrNotFound
	}
	return src, orMissing(err, "source", ref.Name, ref.Workspace)
}

// sameJSON overlooks the order of keys, which raw JSON keeps and YAML does not.
func sameJSON(a, b any) bool {
	decoded := func(v any) (out any, err error) {
		data, err := json.Marshal(v)
		if err != nil {
			return nil, err
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		err = decoder.Decode(&out)
		return out, err
	}
	x, errX := decoded(a)
	y, errY := decoded(b)
	return errX == nil && errY == nil && reflect.DeepEqual(x, y)
}

func (a *API) sync(ctx context.Context, r request) (api.Rollout, error) {
	return a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		src, err := existing(ctx, &tx.Queries, r.source())
		if err != nil {
			return rollout.Rollout{}, err
		}
		return planner.Sync(ctx, tx, src, r.by)
	})
}

func (a *API) pauseSource(ctx context.Context, r request, in api.Pause) (none, error) {
	err := a.Store.Update(ctx, func(tx *store.Tx) error {
		src, err := existing(ctx, &tx.Queries, r.source())
		if err != nil {
			return err
		}
		if err := planner.PauseSource(ctx, tx, &src, in.Paused, r.by); err != nil {
			return err
		}
		src.PausedByHand = in.Paused
		return tx.PutSource(ctx, src)
	})
	if err != nil {
		return none{}, err
	}
	a.Loops.Wake(ctx, r.source())
	a.Loops.Poll()
	a.Loops.Sweep(r.workspace)
	return none{}, nil
}

func (a *API) removeSource(ctx context.Context, r request, in api.Remove) (api.Rollout, error) {
	if in.Uninstall {
		a.Planner.AwaitReports(ctx)
	}
	src, err := existing(ctx, &a.Store.Queries, r.source())
	if err != nil {
		return api.Rollout{}, err
	}
	// It may read every record, so it does not hold the store's writer.
	coveted, err := a.Planner.Coveted(ctx, src)
	if err != nil {
		return api.Rollout{}, err
	}
	return a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		src, err := existing(ctx, &tx.Queries, r.source())
		if err := cmp.Or(err, r.mayRemove(src), r.administersManaged("removing the source "+src.Name, src.Spec.Manages)); err != nil {
			return rollout.Rollout{}, err
		}
		if in.Uninstall {
			if err := r.mayUninstall(ctx, &tx.Queries, src.ID); err != nil {
				return rollout.Rollout{}, err
			}
		}
		if coveted != "" && !in.Agreed {
			return rollout.Rollout{}, web.Refuse(api.StatusNeedsAgreement, "%s", coveted)
		}
		return planner.RemoveSource(ctx, tx, src, r.by, in.Uninstall)
	})
}

func (a *API) listSources(ctx context.Context, r request) ([]api.Source, error) {
	sources, err := a.Store.Sources(ctx, r.workspace)
	if err != nil {
		return nil, err
	}
	views := []api.Source{}
	for _, src := range slices.DeleteFunc(sources, func(s store.Source) bool { return s.Removed || !r.sees(s.Name) }) {
		view, err := a.sourceView(ctx, src)
		if err != nil {
			return nil, err
		}
		views = append(views, view)
	}
	return views, nil
}

func (a *API) sourceView(ctx context.Context, src store.Source) (view api.Source, err error) {
	view = api.Source{
		Name: src.Name, From: from(src.Spec), Ref: src.Spec.Ref(), Follow: src.Spec.Follow, Paused: src.Spec.Paused,
		Problem: src.Poll.Problem, ProblemSince: src.Poll.ProblemSince,
	}
	if src.Spec.From != nil {
		view.Upstream = src.Spec.From.Source
	}
	for _, wave := range src.Spec.Rollout.Waves {
		view.WaveNames = append(view.WaveNames, wave.Name)
	}
	if view.Pins, err = a.pinViews(ctx, src); err != nil {
		return view, err
	}
	if err := a.addManaged(ctx, &view, src); err != nil {
		return view, err
	}
	if view.Unsent, err = a.Store.Unsent(ctx, src.ID); err != nil {
		return view, err
	}
	latest, err := a.latest(ctx, src.ID)
	if latest == nil {
		return view, err
	}
	if view.Latest = new(api.Rollout); latest.State == rollout.Failed {
		*view.Latest, err = a.detail(ctx, *latest, false)
	} else {
		*view.Latest, err = a.summary(ctx, *latest)
	}
	return view, err
}

// from says where a source's bundles come from.
func from(spec source.Spec) string {
	if spec.From != nil {
		return "source " + spec.From.Source
	}
	if spec.Upload != "" {
		return "upload"
	}
	if spec.Repo != "" {
		return credential.Redact(spec.Repo)
	}
	chart, _ := spec.ChartRef()
	if chart.Repo == "" {
		return credential.Redact(chart.Chart)
	}
	return strings.TrimSpace(credential.Redact(chart.Repo) + " " + chart.Chart)
}

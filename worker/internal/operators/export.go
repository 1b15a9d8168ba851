package operators

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// export leaves out a pause by a command, which no file could then end.
func (a *API) export(ctx context.Context, r request) (api.Export, error) {
	out := api.Export{Objects: []api.Object{}}
	managed, err := managedIn(ctx, &a.Store.Queries, []string{r.workspace})
	if err != nil {
		return out, err
	}
	add := func(o api.Object) {
		o.Workspace = r.workspace
		id := idOf(o)
		if record, fromGit := managed[id]; fromGit && holdsValues(o) {
			out.LeftOut = append(out.LeftOut, fmt.Sprintf("%s %s (the source %s may have decrypted its values)", id.kind, id.name, fullName(record.By)))
			return
		}
		out.Objects = append(out.Objects, o)
	}
	f, err := a.Planner.Fleet(ctx, r.workspace)
	if err != nil {
		return out, err
	}
	for _, group := range f.Groups {
		add(api.Object{Group: &group})
	}
	for _, c := range f.Clusters {
		if !c.Leaving {
			add(api.Object{Cluster: &api.ClusterSpec{
				Name: c.Name, Labels: c.Labels, Annotations: c.Annotations, TemplateValues: c.Values, Paused: c.Paused && !c.PausedByHand,
			}})
		}
	}
	for _, schedule := range f.Schedules {
		add(api.Object{Schedule: &schedule})
	}
	for _, p := range f.Policies {
		add(api.Object{Policy: &p})
	}
	for _, resource := range f.Resources {
		if resource.Kind == assignment.ConfigMap {
			add(api.Object{Resource: &resource.Copy})
		} else {
			out.LeftOut = append(out.LeftOut, string(resource.Kind)+" "+resource.Name)
		}
	}
	credentials, err := store.Credentials.List(ctx, &a.Store.Queries, r.workspace)
	if err != nil {
		return out, fmt.Errorf("read the credentials: %w", err)
	}
	for _, c := range credentials {
		out.LeftOut = append(out.LeftOut, "credential "+c.Name)
	}
	sources, err := a.Store.Sources(ctx, r.workspace)
	if err != nil {
		return out, fmt.Errorf("read the sources: %w", err)
	}
	for _, src := range sources {
		src.Spec.Paused = src.Spec.Paused && !src.PausedByHand
		switch {
		case src.Removed:
		case mayHoldToken(src.Spec):
			out.LeftOut = append(out.LeftOut, "Source "+src.Name+" (one of its URLs has a user or a query)")
		default:
			add(api.Object{Source: &src.Source})
		}
	}
	return out, nil
}

func mayHoldToken(spec source.Spec) bool {
	chart, _ := spec.ChartRef()
	urls := []string{spec.Repo, chart.Repo, chart.Chart}
	for _, receiver := range spec.Rollout.Notify {
		if receiver.Webhook != nil {
			urls = append(urls, receiver.Webhook.URL)
		}
	}
	for _, wave := range spec.Rollout.Waves {
		for _, check := range wave.Checks {
			if check.HTTP != nil {
				urls = append(urls, check.HTTP.URL)
			}
			if check.Prometheus != nil {
				urls = append(urls, check.Prometheus.URL)
			}
		}
	}
	return slices.ContainsFunc(urls, func(url string) bool { return credential.Redact(url) != url })
}

// holdsValues reports whether an object has free values, which a managing source may have made from what SOPS encrypts.
func holdsValues(o api.Object) bool {
	return o.Resource != nil || (o.Cluster != nil && len(o.Cluster.TemplateValues) > 0) || (o.Source != nil && len(o.Source.Spec.Chart) > 0)
}

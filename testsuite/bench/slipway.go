package main

import (
	"context"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

const (
	slipwayName = "slipway"
	source      = "bench"
)

// slipway deploys from Git with the real CLI, which returns when every release is ready.
type slipway struct{ *lab }

func (slipway) name() string { return slipwayName }

func (s slipway) prepare(_ context.Context, j job) (func(context.Context) error, error) {
	files := remotes.Files{}
	for _, bundle := range j.changed {
		own, err := j.chartOf(bundle)
		if err != nil {
			return nil, err
		}
		own["fleet.yaml"] = fmt.Sprintf("name: %s\ndefaultNamespace: %s\nhelm:\n  values:\n    message: %q\n",
			bundle, slipwayName, j.message(bundle, "${ .ClusterName }"))
		if supplier, dependency := j.links(bundle); supplier != "" {
			own["fleet.yaml"] += fmt.Sprintf("  valuesFrom:\n    - configMapKeyRef: {name: %s, key: values.yaml}\ndependsOn:\n  - name: %s\n", supplier, dependency)
		}
		for name, content := range own {
			files[path.Join(bundle, name)] = content
		}
	}
	repo := s.git.Repo(fmt.Sprint("job-", j.serial))
	repo.Commit("Set the values", files)
	return s.deploying(repo.URL, j), nil
}

// deploying returns the deploy of a repository or a folder to the job's clusters.
func (s slipway) deploying(origin string, j job) func(context.Context) error {
	args := []string{"deploy", origin, "--name", source, "--require-all"}
	for _, m := range j.members {
		args = append(args, "--cluster", m.name)
	}
	return func(ctx context.Context) error {
		_, err := s.execute(s.hub.Command(ctx, args...))
		return err
	}
}

func (s slipway) remove(ctx context.Context, _ job) error {
	_, err := s.execute(s.hub.Command(ctx, "source", "remove", source, "--uninstall", "--require-all"))
	return err
}

// check also fails if, after a removal, the hub still lists anything or a cluster keeps the source's values.
func (s slipway) check(ctx context.Context, j job) error {
	if err := check(ctx, j, slipwayName); err != nil || len(j.bundles) > 0 {
		return err
	}
	status, err := s.status(ctx)
	if err != nil {
		return err
	}
	var left []string
	for _, src := range status.Sources {
		left = append(left, "the source "+src.Name)
	}
	for _, c := range status.Clusters {
		for _, r := range c.Releases {
			left = append(left, fmt.Sprintf("the status of %s on %s", r.Bundle, c.Name))
		}
	}
	for _, m := range j.members {
		sets, err := m.Client.CoreV1().Secrets("").List(ctx, metav1.ListOptions{FieldSelector: "type=slipway.dev/set"})
		if err != nil {
			return err
		}
		for i := range sets.Items {
			left = append(left, fmt.Sprintf("the Secret %s on %s", sets.Items[i].Name, m.name))
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("the removal left %s", strings.Join(left, ", "))
	}
	return nil
}

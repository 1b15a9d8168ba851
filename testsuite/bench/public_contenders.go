package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
)

// publicSlipway uploads the chart's folder with the real CLI, which returns when the release is ready.
type publicSlipway struct{ *publicChart }

func (publicSlipway) name() string { return slipwayName }

func (p publicSlipway) prepare(_ context.Context, j job) (func(context.Context) error, error) {
	b, err := p.bundle(j.serial)
	if err != nil {
		return nil, err
	}
	return slipway{p.lab}.deploying(b.Dir, j), b.Configure(p.unattended(), 0)
}

func (p publicSlipway) remove(ctx context.Context, j job) error {
	if err := (slipway{p.lab}).remove(ctx, j); err != nil {
		return err
	}
	return p.publicChart.remove(ctx, j)
}

// publicHelm runs helm install on the same folder. It waits for hooks, and not for readiness.
type publicHelm struct{ *publicChart }

func (publicHelm) name() string { return helmName }

func (p publicHelm) prepare(_ context.Context, j job) (func(context.Context) error, error) {
	b, err := p.bundle(j.serial)
	if err != nil {
		return nil, err
	}
	args := append([]string{
		"install", p.Name, b.ChartDir(), "--namespace", p.Namespace, "--create-namespace",
		"--kubeconfig", j.members[0].users[helmName].Kubeconfig, "--qps=1000", "--burst-limit=1000",
	}, b.ValuesFlags()...)
	return func(ctx context.Context) error {
		_, err := p.runHelm(ctx, args)
		return err
	}, nil
}

// publicFloor creates objects that were rendered before the clock starts, a kind at a time on an open connection.
// It waits only for CRDs to be established: it runs no hook to its end, and writes no record.
type publicFloor struct{ *publicChart }

func (publicFloor) name() string { return floorName }

func (p publicFloor) prepare(ctx context.Context, j job) (func(context.Context) error, error) {
	client, err := dynamic.NewForConfig(j.members[0].users[floorName].Config)
	if err != nil {
		return nil, err
	}
	if _, err := p.objects[0].api(client).List(ctx, metav1.ListOptions{}); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		for left := p.objects; len(left) > 0; {
			end := slices.IndexFunc(left, func(o placed) bool { return o.GetKind() != left[0].GetKind() })
			if end < 0 {
				end = len(left)
			}
			if err := inParallel(ctx, floorConcurrency, left[:end], func(ctx context.Context, o placed) error { return create(ctx, client, o) }); err != nil {
				return err
			}
			left = left[end:]
		}
		return nil
	}, nil
}

func create(ctx context.Context, client dynamic.Interface, o placed) error {
	live, err := o.api(client).Create(ctx, o.Unstructured, metav1.CreateOptions{})
	if err == nil && o.GetKind() == crdKind {
		err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, false, func(ctx context.Context) (bool, error) {
			live, err = o.api(client).Get(ctx, o.GetName(), metav1.GetOptions{})
			return err == nil && established(live), err
		})
	}
	if err != nil {
		return fmt.Errorf("create the %s %s: %w", o.GetKind(), o.GetName(), err)
	}
	return nil
}

func established(crd *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(crd.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(entry any) bool {
		condition, _ := entry.(map[string]any)
		return condition["type"] == "Established" && condition["status"] == "True"
	})
}

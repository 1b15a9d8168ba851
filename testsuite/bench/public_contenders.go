package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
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
// It waits only for the CRDs' kinds to be served: it runs no hook to its end, and writes no record.
type publicFloor struct{ *publicChart }

func (publicFloor) name() string { return floorName }

func (p publicFloor) prepare(ctx context.Context, j job) (func(context.Context) error, error) {
	config := j.members[0].users[floorName].Config
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	if _, err := p.objects[0].api(client).List(ctx, metav1.ListOptions{}); err != nil {
		return nil, err
	}
	create := func(ctx context.Context, o placed) error {
		if _, err := o.api(client).Create(ctx, o.Unstructured, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create the %s %s: %w", o.GetKind(), o.GetName(), err)
		}
		return nil
	}
	return func(ctx context.Context) error {
		for left := p.objects; len(left) > 0; {
			end := slices.IndexFunc(left, func(o placed) bool { return o.GetKind() != left[0].GetKind() })
			if end < 0 {
				end = len(left)
			}
			if slices.Contains(p.defined, left[0].resource) {
				if err := awaitServed(ctx, kinds, left[0].resource); err != nil {
					return err
				}
			}
			if err := inParallel(ctx, floorConcurrency, left[:end], create); err != nil {
				return err
			}
			left = left[end:]
		}
		return awaitServed(ctx, kinds, p.defined...)
	}, nil
}

// awaitServed asks discovery, which costs the API server far less than reading a CRD.
func awaitServed(ctx context.Context, kinds discovery.DiscoveryInterface, resources ...schema.GroupVersionResource) error {
	for _, resource := range resources {
		err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			list, err := kinds.ServerResourcesForGroupVersion(resource.GroupVersion().String())
			return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
		})
		if err != nil {
			return fmt.Errorf("wait for %s to be served: %w", resource, err)
		}
	}
	return nil
}

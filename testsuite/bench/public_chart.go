package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/restmapper"

	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
)

const crdKind = "CustomResourceDefinition"

// publicChart is a chart from outside, and what the helm CLI renders of it.
type publicChart struct {
	*lab
	chartdir.Chart

	// objects has the namespace, the CRDs, the hooks of an install, and then the rest in Helm's order.
	objects []placed
	// defined has what its CRDs serve.
	defined []schema.GroupVersionResource
}

// placed is an object, and where it is served.
type placed struct {
	*unstructured.Unstructured

	resource schema.GroupVersionResource
}

func (o placed) api(client dynamic.Interface) dynamic.ResourceInterface {
	return client.Resource(o.resource).Namespace(o.GetNamespace())
}

func (o placed) hookEvents() string { return o.GetAnnotations()[release.HookAnnotation] }

// readPublic reads the charts of a folder whose names match. Only their first version counts.
func readPublic(dir, only string) ([]chartdir.Chart, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("read -only: %w", err)
	}
	folders, err := chartdir.List(dir, pattern)
	if err != nil {
		return nil, err
	}
	charts := make([]chartdir.Chart, len(folders))
	for i, folder := range folders {
		if charts[i], err = chartdir.Read(folder); err != nil {
			return nil, err
		}
		if _, err := charts[i].Version(chartdir.First); err != nil {
			return nil, err
		}
		if len(charts[i].Before["install"]) > 0 {
			return nil, fmt.Errorf("%s has commands to run before its install, which the benchmark could not undo: leave it out with -only", folder)
		}
	}
	return charts, nil
}

// renderPublic asks the helm CLI, and none of Slipway's code, what a chart's objects are.
func (l *lab) renderPublic(ctx context.Context, chart chartdir.Chart) (*publicChart, error) {
	p, m := &publicChart{lab: l, Chart: chart}, l.members[0]
	b, err := p.bundle(0)
	if err != nil {
		return nil, err
	}
	groups, err := restmapper.GetAPIGroupResources(m.Client.Discovery())
	if err != nil {
		return nil, err
	}
	server, err := m.Client.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	args := []string{"template", p.Name, b.ChartDir(), "--namespace", p.Namespace, "--include-crds", "--kube-version", server.GitVersion}
	for _, group := range groups {
		for _, version := range group.Group.Versions {
			args = append(args, "--api-versions", version.GroupVersion)
		}
	}
	stream, err := l.runHelm(ctx, append(args, b.ValuesFlags()...))
	if err != nil {
		return nil, err
	}
	return p, p.place(stream, restmapper.NewDiscoveryRESTMapper(groups))
}

// bundle writes the chart for a job. A comment makes it one that the hub has never seen.
func (p *publicChart) bundle(serial int) (chartdir.Bundle, error) {
	b, err := p.WriteBundle(chartdir.First, filepath.Join(p.dir, "public", p.Name))
	if err != nil {
		return b, err
	}
	file := filepath.Join(b.ChartDir(), "Chart.yaml")
	text, err := os.ReadFile(file)
	if err != nil {
		return b, err
	}
	return b, os.WriteFile(file, fmt.Appendf(text, "\n# Job %d\n", serial), 0o600)
}

// place notes the objects that installing a stream creates, in an order that works.
func (p *publicChart) place(stream string, builtIn meta.RESTMapper) error {
	objects, err := decodeStream("{apiVersion: v1, kind: Namespace, metadata: {name: " + p.Namespace + "}}\n---\n" + stream)
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o placed) bool { return o.hookEvents() != "" && !strings.Contains(o.hookEvents(), "-install") })
	rank := func(o placed) int {
		return slices.Index([]bool{o.GetKind() == "Namespace", o.GetKind() == crdKind, strings.Contains(o.hookEvents(), "pre-install"), true}, true)
	}
	slices.SortStableFunc(objects, func(a, b placed) int { return rank(a) - rank(b) })

	defined := meta.NewDefaultRESTMapper(nil)
	for i, o := range objects {
		gvk := o.GroupVersionKind()
		mapping, err := meta.MultiRESTMapper{builtIn, defined}.RESTMapping(gvk.GroupKind(), gvk.Version)
		if err != nil {
			return fmt.Errorf("place %s: %w", o.GetName(), err)
		}
		objects[i].resource = mapping.Resource
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			o.SetNamespace("")
		} else if o.GetNamespace() == "" {
			o.SetNamespace(p.Namespace)
		}
		if o.GetKind() == crdKind {
			p.define(defined, o.Object)
		}
	}
	p.objects = objects
	return nil
}

func decodeStream(stream string) ([]placed, error) {
	var objects []placed
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		o := &unstructured.Unstructured{}
		switch err := decoder.Decode(&o.Object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("read what helm rendered: %w", err)
		case o.IsList():
			items, _ := o.ToList() // It is one.
			for i := range items.Items {
				objects = append(objects, placed{Unstructured: &items.Items[i]})
			}
		case len(o.Object) > 0:
			objects = append(objects, placed{Unstructured: o})
		}
	}
}

// define notes what a CRD serves, and adds it to a mapper.
func (p *publicChart) define(mapper *meta.DefaultRESTMapper, crd map[string]any) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(crd, append([]string{"spec"}, path...)...)
		return value
	}
	scope := meta.RESTScopeRoot
	if text("scope") == "Namespaced" {
		scope = meta.RESTScopeNamespace
	}
	versions, _, _ := unstructured.NestedSlice(crd, "spec", "versions")
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		gv := schema.GroupVersion{Group: text("group"), Version: fmt.Sprint(version["name"])}
		resource := gv.WithResource(text("names", "plural"))
		mapper.AddSpecific(gv.WithKind(text("names", "kind")), resource, resource, scope)
		if served, _ := version["served"].(bool); served {
			p.defined = append(p.defined, resource)
		}
	}
}

// unattended returns the chart's kinds that nothing here gives a status.
func (p *publicChart) unattended() []metav1.TypeMeta {
	var kinds []metav1.TypeMeta
	for _, o := range p.objects {
		kind := metav1.TypeMeta{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()}
		if chartdir.Unattended(o.GroupVersionKind().GroupKind()) && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// check fails unless the cluster has all the chart's objects. Hooks may have come and gone.
func (p *publicChart) check(ctx context.Context, j job) error {
	client, err := metadata.NewForConfig(j.members[0].Config)
	if err != nil {
		return err
	}
	return inParallel(ctx, floorConcurrency, p.objects, func(ctx context.Context, o placed) error {
		if o.hookEvents() != "" {
			return nil
		}
		_, err := client.Resource(o.resource).Namespace(o.GetNamespace()).Get(ctx, o.GetName(), metav1.GetOptions{})
		return err
	})
}

// remove deletes the chart's objects, last first, and waits until they are gone. The records go with the namespace.
func (p *publicChart) remove(ctx context.Context, j job) error {
	client, err := metadata.NewForConfig(j.members[0].Config)
	if err != nil {
		return err
	}
	left := slices.Clone(p.objects)
	slices.Reverse(left)
	var refusal error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		// A webhook can refuse the delete of another object, until the next round.
		left = slices.DeleteFunc(left, func(o placed) bool {
			if o.GetName() == "" {
				return true
			}
			err := client.Resource(o.resource).Namespace(o.GetNamespace()).Delete(ctx, o.GetName(), metav1.DeleteOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				refusal = err
			}
			return apierrors.IsNotFound(err)
		})
		return len(left) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("delete the %s %s: %w", left[0].GetKind(), left[0].GetName(), errors.Join(err, refusal))
	}
	return nil
}

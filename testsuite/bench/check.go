package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
)

// resources has every kind that the charts make.
var resources = []schema.GroupVersionResource{
	{Version: "v1", Resource: "configmaps"},
	{Version: "v1", Resource: "secrets"},
	{Version: "v1", Resource: "services"},
	{Version: "v1", Resource: "serviceaccounts"},
	{Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "apps", Version: "v1", Resource: "statefulsets"},
	{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"},
	{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"},
}

// holdings is what one namespace of one cluster holds.
type holdings struct {
	records []*release.Release
	// messages and suppliers have those of the ConfigMaps, by name.
	messages, suppliers map[string]string
	// objects counts all but the records, by resource.
	objects map[string]int
}

// check asks every cluster whether a namespace holds just what the job says.
func check(ctx context.Context, j job, namespace string) error {
	return inParallel(ctx, 4, j.members, func(ctx context.Context, m *member) error {
		held, err := holdingsOf(ctx, m, namespace, j.chart)
		if err == nil {
			err = held.match(j, m.name)
		}
		if err != nil {
			return fmt.Errorf("on %s: %w", m.name, err)
		}
		return nil
	})
}

func holdingsOf(ctx context.Context, m *member, namespace string, c chart) (holdings, error) {
	held := holdings{messages: map[string]string{}, suppliers: map[string]string{}, objects: map[string]int{}}
	records, err := m.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + recordType})
	if err != nil {
		return held, err
	}
	for i := range records.Items {
		r, err := decodeRecord(&records.Items[i])
		if err != nil {
			return held, err
		}
		held.records = append(held.records, r)
		held.objects["secrets"]--
	}
	configMaps, err := m.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return held, err
	}
	for i := range configMaps.Items {
		held.messages[configMaps.Items[i].Name] = configMaps.Items[i].Data["message"]
		held.suppliers[configMaps.Items[i].Name] = configMaps.Items[i].Data["supplier"]
	}
	client, err := metadata.NewForConfig(m.Config)
	if err != nil {
		return held, err
	}
	for _, resource := range c.resources() {
		list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return held, err
		}
		held.objects[resource.Resource] += len(list.Items)
	}
	return held, nil
}

// resources returns those that the chart's releases write to.
func (c chart) resources() []schema.GroupVersionResource {
	return slices.DeleteFunc(slices.Clone(resources), func(r schema.GroupVersionResource) bool {
		return c.objects[r.Resource] == 0 && r.Resource != "secrets"
	})
}

// match returns the first way in which the holdings differ from the job.
func (h holdings) match(j job, cluster string) error {
	deployed := map[string]bool{}
	for _, r := range h.records {
		revision, want := j.revisions[r.Name], j.message(r.Name, cluster)
		switch {
		case r.Version > revision:
			return fmt.Errorf("%s has a revision %d that it should not", r.Name, r.Version)
		case r.Version < revision && r.Info.Status == release.StatusSuperseded:
		case r.Version < revision || r.Info.Status != release.StatusDeployed:
			return fmt.Errorf("revision %d of %s is %s: %s", r.Version, r.Name, r.Info.Status, r.Info.Description)
		case r.Config["message"] != want:
			return fmt.Errorf("the release %s has the value %q, not %q", r.Name, r.Config["message"], want)
		case h.messages[r.Name] != want:
			return fmt.Errorf("the ConfigMap %s says %q, not %q", r.Name, h.messages[r.Name], want)
		default:
			deployed[r.Name] = true
		}
	}
	for _, bundle := range j.bundles {
		if !deployed[bundle] {
			return fmt.Errorf("revision %d of %s is missing", j.revisions[bundle], bundle)
		}
		if want, _ := j.links(bundle); want != "" && h.suppliers[bundle] != want {
			return fmt.Errorf("%s has the values of %q, not of %s", bundle, h.suppliers[bundle], want)
		}
	}
	for _, r := range j.chart.resources() {
		if got, want := h.objects[r.Resource], j.chart.objects[r.Resource]*len(j.bundles); got != want {
			return fmt.Errorf("there are %d %s, not %d", got, r.Resource, want)
		}
	}
	return nil
}

// deleteAll empties a namespace of all that the job may have made.
func deleteAll(ctx context.Context, j job, namespace string) error {
	return inParallel(ctx, 4, j.members, func(ctx context.Context, m *member) error {
		for _, resource := range j.chart.resources() {
			if err := m.Dynamic.Resource(resource).Namespace(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// strays counts the requests in the releases' namespace that do not name the bundle.
func strays(requests []cluster.Request, bundle string) (count int) {
	for _, r := range requests {
		if r.Namespace == slipwayName && !strings.Contains(r.Name+" "+r.URI, bundle) {
			count++
		}
	}
	return count
}

package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
)

// capabilitiesMaxAge bounds how old an answer of Capabilities is.
const capabilitiesMaxAge = time.Minute

// ErrUnavailable means that an aggregated API is registered, and does not answer.
var ErrUnavailable = errors.New("is not available")

// Resource is where the objects of one kind are served.
type Resource struct {
	schema.GroupVersionResource

	Namespaced bool
}

// Capabilities is what a cluster serves. It is shared, and never written to.
type Capabilities struct {
	Version version.Info
	// APIVersions holds each "group/version" and "group/version/Kind", sorted.
	APIVersions []string
}

// Resource finds a kind, in its preferred version if gvk names none. A known
// kind costs no request; an unknown one makes it ask the cluster again.
//
// meta.IsNoMatchError is true of the error if the cluster does not serve the
// kind. An aggregated API that is down fails only its own kinds, with ErrUnavailable.
func (c *Clients) Resource(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	if known := c.discovery.latest.Load(); known != nil {
		if resource, ok := known.resources[gvk]; ok {
			return resource, nil
		}
	}
	fresh, err := c.discovery.since(ctx, time.Now())
	if err != nil {
		return Resource{}, err
	}
	return fresh.find(gvk)
}

// Preferred finds a kind in the version that the cluster preferred at t or later.
// It is for a caller who suspects that Resource's answer is no longer served.
func (c *Clients) Preferred(ctx context.Context, kind schema.GroupKind, t time.Time) (Resource, error) {
	known, err := c.discovery.since(ctx, t)
	if err != nil {
		return Resource{}, err
	}
	return known.find(kind.WithVersion(""))
}

// Capabilities returns what the cluster served at most a minute ago, and after
// the last call of Rediscover.
func (c *Clients) Capabilities(ctx context.Context) (*Capabilities, error) {
	known, err := c.discovery.since(ctx, time.Now().Add(-capabilitiesMaxAge))
	if err != nil {
		return nil, err
	}
	return &known.capabilities, nil
}

// Rediscover asks the cluster again what it serves. Call it after adding or removing an API.
func (c *Clients) Rediscover(ctx context.Context) error {
	_, err := c.discovery.since(ctx, time.Now())
	return err
}

type discoveryCache struct {
	client discovery.DiscoveryInterface
	latest atomic.Pointer[snapshot]
	flight singleflight.Group
}

// since returns a snapshot that was begun at t or later. Concurrent callers share their requests.
func (d *discoveryCache) since(ctx context.Context, t time.Time) (*snapshot, error) {
	for {
		if known := d.latest.Load(); known != nil && !known.begun.Before(t) {
			return known, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case result := <-d.flight.DoChan("", func() (any, error) { return nil, d.refresh() }):
			if result.Err != nil {
				return nil, fmt.Errorf("discover the cluster's APIs: %w", result.Err)
			}
		}
	}
}

func (d *discoveryCache) refresh() error {
	s := &snapshot{begun: time.Now(), resources: map[schema.GroupVersionKind]Resource{}}
	info, err := d.client.ServerVersion()
	if err != nil {
		return err
	}
	s.capabilities.Version = *info

	groups, lists, err := d.client.ServerGroupsAndResources()
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		s.down = partial.Groups
	} else if err != nil {
		return err
	}
	s.index(groups, lists)
	d.latest.Store(s)
	return nil
}

// snapshot is one answer of discovery.
type snapshot struct {
	begun        time.Time
	capabilities Capabilities
	// resources holds each kind under each of its versions, and under no version.
	resources map[schema.GroupVersionKind]Resource
	down      map[schema.GroupVersion]error
}

func (s *snapshot) index(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) {
	served := make(map[string][]metav1.APIResource, len(lists))
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	var names []string
	for _, group := range groups {
		// Versions are listed in order of preference.
		for _, v := range group.Versions {
			gv := schema.GroupVersion{Group: group.Name, Version: v.Version}
			names = append(names, v.GroupVersion)
			for _, r := range served[v.GroupVersion] {
				names = append(names, v.GroupVersion+"/"+r.Kind)
				if strings.Contains(r.Name, "/") {
					continue
				}
				resource := Resource{GroupVersionResource: gv.WithResource(r.Name), Namespaced: r.Namespaced}
				s.resources[gv.WithKind(r.Kind)] = resource
				anyVersion := schema.GroupVersionKind{Group: group.Name, Kind: r.Kind}
				if _, ok := s.resources[anyVersion]; !ok {
					s.resources[anyVersion] = resource
				}
			}
		}
	}
	slices.Sort(names)
	s.capabilities.APIVersions = slices.Compact(names)
}

func (s *snapshot) find(gvk schema.GroupVersionKind) (Resource, error) {
	if resource, ok := s.resources[gvk]; ok {
		return resource, nil
	}
	for gv, err := range s.down {
		if gv.Group == gvk.Group && (gvk.Version == "" || gv.Version == gvk.Version) {
			return Resource{}, fmt.Errorf("the API %s %w: %w", gv, ErrUnavailable, err)
		}
	}
	unknown := &meta.NoKindMatchError{GroupKind: gvk.GroupKind()}
	if gvk.Version != "" {
		unknown.SearchedVersions = []string{gvk.Version}
	}
	return Resource{}, unknown
}

// Package kube holds the clients that one process shares for one cluster: one
// connection pool, one copy of discovery, no client-side throttle, and a
// deadline on every request that is not a watch.
package kube

import (
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// FieldManager is the name under which Slipway writes objects.
const FieldManager = "slipway"

// Clients reach one cluster as one identity. They are safe for concurrent use.
type Clients struct {
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface

	config    *rest.Config
	transport http.RoundTripper
	discovery *discoveryCache
	strain    *strain
}

// New returns clients for the cluster. It makes no request.
func New(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	// The API server's priority and fairness is the throttle.
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandler, config.WarningHandlerWithContext = nil, warnings{}
	config.UserAgent = FieldManager
	config.Timeout = 0

	// Only the TLS settings say which scheme a bare host has, and Config leaves them out.
	host, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's address: %w", err)
	}
	config.Host = host.String()

	base, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	timed := &strain{next: base}
	shared := deadlines{next: timed}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: shared})
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return newClients(config, shared, &discoveryCache{client: client}, timed)
}

// Impersonate returns clients that act as a service account. They share c's
// connections and discovery, and cost no request to make.
func (c *Clients) Impersonate(namespace, account string) (*Clients, error) {
	user := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + namespace + ":" + account}
	return newClients(c.config, transport.NewImpersonatingRoundTripper(user, c.transport), c.discovery, c.strain)
}

// Config returns a configuration for libraries that make their own clients. It
// has c's identity and uses c's connections.
func (c *Clients) Config() *rest.Config {
	return &rest.Config{Host: c.config.Host, Transport: c.transport, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{}}
}

func newClients(config *rest.Config, via http.RoundTripper, cache *discoveryCache, timed *strain) (*Clients, error) {
	client := &http.Client{Transport: via}
	c := &Clients{config: config, transport: via, discovery: cache, strain: timed}

	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	protobuf.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

	var err error
	if c.Typed, err = kubernetes.NewForConfigAndClient(protobuf, client); err != nil {
		return nil, fmt.Errorf("make the typed client: %w", err)
	}
	if c.Dynamic, err = newDynamic(config, client); err != nil {
		return nil, fmt.Errorf("make the dynamic client: %w", err)
	}
	if c.Metadata, err = metadata.NewForConfigAndClient(config, client); err != nil {
		return nil, fmt.Errorf("make the metadata client: %w", err)
	}
	return c, nil
}

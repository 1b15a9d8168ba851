package agentbridge

import (
	"context"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/agentbridge/internal/engine"
	"github.com/slipway-cd/slipway/agentbridge/internal/lease"
	"github.com/slipway-cd/slipway/agentbridge/internal/uplink"
	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// agent wires the parts together.
type agent struct {
	cluster   *rest.Config
	namespace string
	// token is nil, and address is empty, if none was given.
	token    *wire.JoinToken
	name     string
	address  string
	extraCAs []byte

	leaseDuration, resync time.Duration
	memoryLimit           int64
	instance, runDir      string
	log                   *zap.Logger

	metricsAddress telemetry.Address
	metrics        *metrics
	probes         *telemetry.Server
}

// run returns nil when ctx ends. It waits out a hub or an API server that is down.
//
// The agent is ready once it has a credential, or stands by for another: an
// agent that upgrades itself lets go of the Lease only when its successor is
// ready. It then stays ready, so that a hub that is down fails no Deployment.
func (a *agent) run(ctx context.Context) error {
	clients, err := kube.New(a.cluster)
	if err != nil {
		return err
	}
	if a.probes, err = telemetry.Listen(ctx, a.metricsAddress, a.log); err != nil {
		return err
	}
	defer a.probes.Close()
	a.metrics = newMetrics(a.probes.Registry)
	a.probes.NotReady("the agent has not reached its API server yet")
	var self uplink.Agent
	err = backoff.Policy{First: 250 * time.Millisecond, Max: 10 * time.Second}.Retry(ctx, func() (err error) {
		if self, err = a.settleIn(ctx, clients); err != nil && ctx.Err() == nil {
			a.log.Warn("cannot use the cluster: trying again", zap.Error(err))
		}
		return err
	})
	if err != nil {
		return nil //nolint:nilerr // It was told to stop.
	}
	a.probes.NotReady("the agent has not read its Lease, or has not joined its hub yet")
	identity, release := a.identity()
	defer release()
	return lease.Lease{
		Client:    clients.Typed.CoordinationV1(),
		Namespace: a.namespace,
		Identity:  identity,
		Duration:  a.leaseDuration,
		Log:       a.log,
		OnStandby: a.probes.Ready,
	}.Hold(ctx, func(ctx context.Context, term *lease.Term) error { return a.lead(ctx, term, self) })
}

// identity returns the name under which the agent holds its Lease.
func (a *agent) identity() (identity string, release func()) {
	host, _ := os.Hostname()
	fresh := host + "-" + a.instance
	if a.runDir == "" {
		return fresh, func() {}
	}
	identity, release, err := lease.Inherit(a.runDir, fresh)
	if err != nil {
		a.log.Warn("cannot use --run-dir: after a crash, the agent will wait for its Lease to expire", zap.Error(err))
	}
	return identity, release
}

// settleIn makes the agent's namespace if need be, and learns which cluster this is.
func (a *agent) settleIn(ctx context.Context, clients *kube.Clients) (uplink.Agent, error) {
	namespaces := clients.Typed.CoreV1().Namespaces()
	system, err := namespaces.Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return uplink.Agent{}, fmt.Errorf("identify the cluster: %w", err)
	}
	if _, err = namespaces.Get(ctx, a.namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.namespace}}, metav1.CreateOptions{})
	}
	if err != nil {
		return uplink.Agent{}, fmt.Errorf("make the namespace %s: %w", a.namespace, err)
	}
	server, err := clients.Typed.Discovery().ServerVersion()
	if err != nil {
		return uplink.Agent{}, fmt.Errorf("read the cluster's version: %w", err)
	}
	return uplink.Agent{ClusterUID: string(system.UID), Instance: a.instance, KubernetesVersion: server.GitVersion}, nil
}

// lead does the agent's work for one term of the Lease. Nothing is carried from
// one term to the next, since another agent may have written in between.
func (a *agent) lead(ctx context.Context, term *lease.Term, self uplink.Agent) error {
	fenced := rest.CopyConfig(a.cluster)
	fenced.Wrap(term.Fence)
	clients, err := kube.New(fenced)
	if err != nil {
		return err
	}
	link := uplink.NewLink(self, a.log)

	// The engine starts first: it needs no hub to look after what already runs.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	releases, err := engine.Start(ctx, engine.Config{
		Clients:      clients,
		Helm:         measuredHelm{release.NewManager(clients, a.namespace).WithMemory(a.memoryLimit), a.metrics},
		Blob:         link.Blob,
		Expect:       link.Expect,
		AskForPauses: link.AskForPauses,
		Namespace:    a.namespace,
		Resync:       a.resync,
		Log:          a.log,
	})
	if err != nil {
		return err
	}
	defer releases.Wait()
	defer stop()
	defer a.metrics.lead(releases.Report, link.Online)()

	client, err := uplink.Joiner{
		Secrets:    clients.Typed.CoreV1().Secrets(a.namespace),
		Token:      a.token,
		Name:       a.name,
		Address:    a.address,
		ExtraCAs:   a.extraCAs,
		ClusterUID: self.ClusterUID,
		Log:        a.log,
	}.Join(ctx)
	if err != nil {
		return err
	}
	a.probes.Ready()
	link.Run(ctx, client, releases)
	return nil
}

// Command simulator plays many agents in one process, for tests and benchmarks
// of the hub. Each joins, checks in and takes activities with the agent's own
// code, on connections of its own. Only Kubernetes and Helm are left out.
//
// Package testsuite/internal/simulated builds and runs it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slipway-cd/slipway/agentbridge/internal/uplink"
	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func main() {
	tokens := flag.String("tokens", "", "JSON file of join tokens, by cluster")
	listen := flag.String("listen", "", "address that answers with the values of each bundle on each cluster")
	flag.Parse()
	fmt.Fprintln(os.Stderr, "simulator:", run(context.Background(), *tokens, *listen))
	os.Exit(1)
}

// run returns only if it fails.
func run(ctx context.Context, tokensFile, listen string) error {
	log, err := program.Logger("error")
	if err != nil {
		return err
	}
	data, err := os.ReadFile(tokensFile)
	if err != nil {
		return err
	}
	var tokens map[string]string
	if err := json.Unmarshal(data, &tokens); err != nil {
		return fmt.Errorf("read %s: %w", tokensFile, err)
	}

	failed := make(chan error)
	clusters := map[string]*cluster{}
	for name, token := range tokens {
		c := newCluster()
		clusters[name] = c
		go func() { failed <- fmt.Errorf("%s: %w", name, play(ctx, c, token, log.Named(name))) }()
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		held := map[string]map[string]json.RawMessage{}
		for name, c := range clusters {
			held[name] = c.values()
		}
		_ = json.NewEncoder(w).Encode(held) // The caller sees that it is cut short.
	})
	routes.HandleFunc("DELETE /{cluster}", func(_ http.ResponseWriter, r *http.Request) { clusters[r.PathValue("cluster")].forget() })
	server := &http.Server{Addr: listen, ReadHeaderTimeout: time.Minute, Handler: routes}
	go func() { failed <- server.ListenAndServe() }()
	return <-failed
}

// play is one cluster's agent.
func play(ctx context.Context, c *cluster, encoded string, log *zap.Logger) error {
	token, err := wire.ParseJoinToken(encoded)
	if err != nil {
		return err
	}
	self := uplink.Agent{ClusterUID: transport.NewSecret(), Instance: transport.NewSecret(), KubernetesVersion: "simulated"}
	client, err := uplink.Joiner{Secrets: noSecrets{}, Token: &token, ClusterUID: self.ClusterUID, Log: log}.Join(ctx)
	if err != nil {
		return err
	}
	c.link = uplink.NewLink(self, log)
	c.link.Run(ctx, client, c)
	return ctx.Err()
}

// noSecrets keeps nothing, as a simulated agent never restarts.
type noSecrets struct{ typedcore.SecretInterface }

func (noSecrets) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
}

func (noSecrets) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	return secret, nil
}

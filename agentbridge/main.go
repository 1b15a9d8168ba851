// Package agentbridge is the Slipway agent: it joins a hub, checks in, and runs
// the hub's assignments in its cluster as Helm releases.
package agentbridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/base/version"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	defaultNamespace = "slipway-system"
	podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// Main runs the agent with the process's arguments until it is told to stop.
// It returns the exit code: 0 after a clean stop, 1 after a failure, 2 for bad usage.
func Main() int {
	// Helm and client-go write values, and errors that quote them, to these logs.
	stdlog.SetOutput(io.Discard)
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills.
	return run(ctx, os.Args[1:], os.Stderr)
}

func run(ctx context.Context, args []string, stderr io.Writer) int {
	var f flags
	failureCode := 2
	cmd := &cobra.Command{
		Use:   "slipway-agent --join TOKEN",
		Short: "Run a Slipway hub's assignments in one cluster",
		Long: "The agent dials out to its hub, runs Helm in its cluster, and corrects drift.\n" +
			"Every flag has a variable: SLIPWAY_JOIN for --join, and so on.",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				// Cobra's own error would quote it, and it may be a token.
				return errors.New("the agent takes only flags: give a token with --join")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := program.BindEnv(cmd); err != nil {
				return err
			}
			a, err := f.agent()
			if err != nil {
				return err
			}
			failureCode = 1
			// The collector cannot see the children that render, so it is told to leave them room.
			debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), a.memoryLimit/4))
			return a.run(cmd.Context())
		},
	}
	f.register(cmd)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return program.Usage(err) })
	cmd.SetArgs(args)
	if err := cmd.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, "slipway-agent:", err)
		return failureCode
	}
	return 0
}

type flags struct {
	join, name, hub, kubeconfig, namespace, caFile, runDir, logLevel string
	leaseDuration, resync                                            time.Duration
	memoryLimit                                                      resource.QuantityValue
	metrics                                                          telemetry.Address
}

func (f *flags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.join, "join", "", "the join `token`; needed only until the agent has joined")
	set.StringVar(&f.name, "name", "", "the cluster's `name`, when joining with an enrolment token")
	set.StringVar(&f.hub, "hub", "", "the hub's `URL`, in place of the one in the token")
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "the cluster's kubeconfig `file` (default: the pod's own cluster)")
	set.StringVar(&f.namespace, "namespace", "", "where the agent keeps its state (default: the pod's, or "+defaultNamespace+")")
	set.StringVar(&f.caFile, "ca-file", "", "a PEM `file` of extra CAs, for a proxy that ends TLS")
	set.DurationVar(&f.leaseDuration, "lease-duration", 30*time.Second, "how long another agent waits for this one if it dies")
	set.StringVar(&f.runDir, "run-dir", "", "a `folder` that outlives a crash and not a reboot, so that a restarted agent goes on at once")
	set.DurationVar(&f.resync, "resync", 10*time.Minute, "the time between full comparisons with the cluster")
	f.memoryLimit.Quantity = *resource.NewQuantity(release.DefaultMemory, resource.BinarySI)
	set.Var(&f.memoryLimit, "memory-limit", "the container's memory limit, of which rendering one chart may take 3/8")
	f.metrics.Register(set)
	set.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
}

// agent checks the flags, and touches no cluster.
func (f *flags) agent() (*agent, error) {
	switch {
	case f.leaseDuration < time.Second || f.leaseDuration%time.Second != 0:
		return nil, errors.New("--lease-duration must be a whole number of seconds, and at least 1s")
	case f.resync < time.Second:
		return nil, errors.New("--resync must be at least 1s")
	case f.memoryLimit.Value() < 64<<20:
		return nil, errors.New("--memory-limit must be at least 64Mi")
	}
	if err := f.metrics.Check(); err != nil {
		return nil, err
	}
	a := &agent{
		name: f.name, address: f.hub, namespace: f.ownNamespace(), metricsAddress: f.metrics, runDir: f.runDir,
		leaseDuration: f.leaseDuration, resync: f.resync, memoryLimit: f.memoryLimit.Value(), instance: transport.NewSecret(),
	}
	if faults := validation.IsDNS1123Label(a.namespace); len(faults) > 0 {
		return nil, fmt.Errorf("--namespace %q is not a namespace's name: %s", a.namespace, faults[0])
	}
	var err error
	if a.log, err = program.Logger(f.logLevel); err != nil {
		return nil, err
	}
	if f.join != "" {
		token, err := wire.ParseJoinToken(f.join)
		if err != nil {
			return nil, fmt.Errorf("--join: %w", err)
		}
		a.token = &token
	}
	if f.caFile != "" {
		if a.extraCAs, err = os.ReadFile(f.caFile); err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
	}
	if f.hub != "" {
		if _, err := transport.New(f.hub, "", transport.Trust{ExtraCAs: a.extraCAs}); err != nil {
			return nil, err
		}
	}
	if f.kubeconfig != "" {
		if a.cluster, err = clientcmd.BuildConfigFromFlags("", f.kubeconfig); err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
	} else if a.cluster, err = rest.InClusterConfig(); err != nil {
		return nil, fmt.Errorf("outside a pod, give --kubeconfig: %w", err)
	}
	return a, nil
}

func (f *flags) ownNamespace() string {
	if f.namespace != "" {
		return f.namespace
	}
	// With a kubeconfig, the pod is in some other cluster.
	if f.kubeconfig == "" {
		if name, err := os.ReadFile(podNamespaceFile); err == nil {
			return strings.TrimSpace(string(name))
		}
	}
	return defaultNamespace
}

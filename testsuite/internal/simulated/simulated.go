// Package simulated gives a hub more clusters than a machine has room for.
// Their agents' links are real, and so is all of the hub. There is no
// Kubernetes and no Helm: a release is ready once its content has been fetched.
package simulated

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// Program is the simulator's name.
const Program = "simulator"

const (
	patience    = 5 * time.Minute
	tick        = 250 * time.Millisecond
	slowestTick = 5 * time.Second
)

// Build puts the simulator in dir.
func Build(ctx context.Context, dir string) error {
	root, err := local.Root()
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, Program), "./agentbridge/internal/"+Program)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the simulator: %w\n%s", err, out)
	}
	return nil
}

// Options say which clusters to simulate, and where.
type Options struct {
	Hub       *local.Hub
	Workspace string
	Clusters  []api.NewCluster
	// Programs is the folder that was given to Build, and Dir one for the simulator's files.
	Programs, Dir string
}

// Fleet is one process that plays the agents of many clusters. Kill ends it.
type Fleet struct {
	local.Daemon
	admin              *transport.Client
	workspace, address string
}

// Start adds the clusters to the hub, and waits until all are online.
func Start(ctx context.Context, o Options) (*Fleet, error) {
	admin, err := AdminOf(o.Hub)
	if err != nil {
		return nil, err
	}
	tokens := map[string]string{}
	method, path := api.AddCluster.With(o.Workspace)
	for _, c := range o.Clusters {
		var join api.JoinToken
		if err := admin.Call(ctx, method, path, c, &join); err != nil {
			return nil, fmt.Errorf("add %s: %w", c.Name, err)
		}
		tokens[c.Name] = join.Token
	}
	file := filepath.Join(o.Dir, "tokens.json")
	data, _ := json.Marshal(tokens) // Strings always encode.
	if err := os.WriteFile(file, data, 0o600); err != nil {
		return nil, err
	}

	f := &Fleet{admin: admin, workspace: o.Workspace}
	if f.address, err = port.Reserve(ctx); err != nil {
		return nil, err
	}
	f.Daemon = local.Daemon{
		Path: filepath.Join(o.Programs, Program), Args: []string{"--tokens", file, "--listen", f.address}, Log: filepath.Join(o.Dir, Program+".log"),
	}
	if err := f.Start(); err != nil {
		return nil, err
	}
	if err := f.AwaitCheckIns(ctx, time.Time{}); err != nil {
		f.Kill()
		return nil, err
	}
	return f, nil
}

// AdminOf returns a client of a hub, as its first admin.
func AdminOf(hub *local.Hub) (*transport.Client, error) {
	data, err := os.ReadFile(hub.Config())
	if err != nil {
		return nil, err
	}
	var config api.Config
	if err := yaml.Unmarshal(data, &config); err != nil {
		return nil, fmt.Errorf("read %s: %w", hub.Config(), err)
	}
	return transport.New(config.Address, config.Token, transport.Trust{ExtraCAs: []byte(config.CA)})
}

// AwaitCheckIns waits until the hub has every cluster online, and has heard from each after since.
func (f *Fleet) AwaitCheckIns(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	method, path := api.ListClusters.With(f.workspace)
	return f.Process().WaitReady(ctx, func(ctx context.Context) error {
		var clusters []api.Cluster
		began := time.Now()
		if err := f.admin.Call(ctx, method, path, nil, &clusters); err != nil {
			return err
		}
		silent := slices.DeleteFunc(clusters, func(c api.Cluster) bool { return c.State == api.ClusterOnline && c.LastSeen.After(since) })
		if len(silent) == 0 {
			return nil
		}
		time.Sleep(min(max(tick, 10*time.Since(began)), slowestTick)) // Listing a large fleet takes the hub's time.
		return fmt.Errorf("%d clusters have not checked in, such as %s", len(silent), silent[0].Name)
	})
}

// Values asks the simulator, not the hub, what each cluster runs: values by cluster and bundle.
func (f *Fleet) Values(ctx context.Context) (map[string]map[string]json.RawMessage, error) {
	response, err := f.ask(ctx, http.MethodGet, "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var values map[string]map[string]json.RawMessage
	if err := json.NewDecoder(response.Body).Decode(&values); err != nil {
		return nil, fmt.Errorf("read the simulator's answer: %w", err)
	}
	return values, nil
}

// Forget has a cluster lose all its releases.
func (f *Fleet) Forget(ctx context.Context, cluster string) error {
	response, err := f.ask(ctx, http.MethodDelete, cluster)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (f *Fleet) ask(ctx context.Context, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+f.address+"/"+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
}

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// lab is three clusters: one that an agent looks after, and one for each Helm.
type lab struct {
	tools     tools
	hub       *local.Hub
	workspace string
	group     *cluster.Group
	agent     *local.Daemon

	slipway, helm3, helm4 *lane
}

// lane is one tool's cluster.
type lane struct {
	*cluster.Cluster
	// tool deploys, and editor is everybody else.
	tool, editor *cluster.User
	home         string
}

const clusterName = "lab"

var labs atomic.Int64

func startLab(ctx context.Context, tools tools, hub *local.Hub) (*lab, error) {
	group, err := cluster.Start(ctx, 3, cluster.WithControllerManager(), cluster.WithCloud())
	if err != nil {
		return nil, err
	}
	l := &lab{tools: tools, hub: hub, group: group, workspace: fmt.Sprintf("lab-%d", labs.Add(1))}
	for i, place := range []**lane{&l.slipway, &l.helm3, &l.helm4} {
		*place, err = newLane(group.Clusters[i], filepath.Join(group.Dir(), fmt.Sprintf("home-%d", i)))
		if err != nil {
			l.stop()
			return nil, fmt.Errorf("make a cluster's users: %w", err)
		}
	}
	if err := l.startAgent(ctx); err != nil {
		l.stop()
		return nil, fmt.Errorf("start the agent: %w", err)
	}
	return l, nil
}

func newLane(c *cluster.Cluster, home string) (*lane, error) {
	tool, err := c.NewUser("deployer", cluster.Administrators, cluster.Verbatim)
	if err != nil {
		return nil, err
	}
	editor, err := c.NewUser("editor", cluster.Administrators, cluster.Verbatim)
	if err != nil {
		return nil, err
	}
	return &lane{Cluster: c, tool: tool, editor: editor, home: home}, nil
}

func (l *lab) startAgent(ctx context.Context) error {
	token, err := stdout(l.cli(ctx, "cluster", "add", clusterName))
	if err != nil {
		return err
	}
	l.agent = l.hub.NewAgent(strings.TrimSpace(string(token)), l.slipway.tool.Kubeconfig, filepath.Join(l.group.Dir(), "agent.log"))
	if err := l.agent.Start(); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, stepTimeout, true, func(ctx context.Context) (bool, error) {
		if !l.agent.Running() {
			return false, fmt.Errorf("it has exited:\n%s", process.Tail(l.agent.Log, 20))
		}
		var clusters []api.Cluster
		if err := l.ask(ctx, &clusters, "cluster", "list"); err != nil {
			return false, err
		}
		return clusters[0].State == api.ClusterOnline, nil
	})
}

func (l *lab) stop() {
	if l.agent != nil {
		l.agent.Kill()
	}
	l.group.Stop()
}

// The places of the lanes in [lab.lanes].
const (
	slipwayLane = iota
	helm3Lane
	helm4Lane
)

func (l *lab) lanes() []*lane { return []*lane{l.slipway, l.helm3, l.helm4} }

// cli returns Slipway's CLI, in the lab's workspace.
func (l *lab) cli(ctx context.Context, args ...string) *exec.Cmd {
	return l.hub.Command(ctx, append(args, "--workspace", l.workspace)...)
}

// ask runs the CLI with -o json, and decodes what it prints.
func (l *lab) ask(ctx context.Context, answer any, args ...string) error {
	out, err := stdout(l.cli(ctx, append(args, "-o", "json")...))
	if err != nil {
		return err
	}
	return json.Unmarshal(out, answer)
}

// command returns helm or kubectl, acting as one of the lane's users.
func (l *lane) command(ctx context.Context, as *cluster.User, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = local.Environment("KUBECONFIG="+as.Kubeconfig, "HOME="+l.home, "XDG_CACHE_HOME=", "XDG_CONFIG_HOME=", "XDG_DATA_HOME=")
	return cmd
}

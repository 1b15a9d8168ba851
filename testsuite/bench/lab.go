package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// lab is all that runs. Its files are in one temporary folder.
type lab struct {
	options

	progress io.Writer
	// afterwards is how long requests still count after a step, and how long the machine has to settle.
	afterwards time.Duration
	dir        string
	group      *cluster.Group
	hub        *local.Hub
	git        *remotes.Git
	members    []*member
	meter      meter
	// jobs counts those that were made.
	jobs  int
	stops []func()
}

// member is one cluster and its agent.
type member struct {
	*cluster.Cluster

	name  string
	agent *local.Daemon
	// users has one for each contender. All are audited, so that none pays more for it.
	users map[string]*cluster.User
}

// start starts everything. Whether or not it fails, stop ends what did start.
func (l *lab) start(ctx context.Context) (err error) {
	if l.dir, err = os.MkdirTemp("", "slipway-bench-"); err != nil {
		return err
	}
	l.stops = append(l.stops, func() { _ = os.RemoveAll(l.dir) })
	if l.programs == "" {
		fmt.Fprintln(l.progress, "Building Slipway")
		l.programs = l.dir
		if err := local.Build(ctx, l.dir); err != nil {
			return err
		}
	}

	fmt.Fprintf(l.progress, "Starting %d API servers, a hub and the agents\n", l.clusters)
	var extras []cluster.Option
	if len(l.public) > 0 {
		extras = append(extras, cluster.WithCloud()) // Some charts have a LoadBalancer.
	}
	if l.group, err = cluster.Start(ctx, l.clusters, extras...); err != nil {
		return err
	}
	l.stops = append(l.stops, l.group.Stop)
	l.git = remotes.StartGit(remotes.Options{})
	l.stops = append(l.stops, l.git.Close)
	if l.hub, err = local.NewHub(ctx, l.programs, l.dir); err != nil {
		return err
	}
	l.stops = append(l.stops, l.hub.Kill)
	if err := l.hub.Start(ctx); err != nil {
		return err
	}
	for i, c := range l.group.Clusters {
		if err := l.join(ctx, fmt.Sprintf("cluster-%02d", i), c); err != nil {
			return err
		}
	}
	return l.awaitAgents(ctx)
}

func (l *lab) join(ctx context.Context, name string, c *cluster.Cluster) (err error) {
	m := &member{Cluster: c, name: name, users: map[string]*cluster.User{}}
	for _, contender := range []string{slipwayName, floorName, helmName} {
		if m.users[contender], err = c.NewUser("bench-"+contender, cluster.Administrators); err != nil {
			return err
		}
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: contender}}
		if _, err := c.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	token, err := l.execute(l.hub.Command(ctx, "cluster", "add", name))
	if err != nil {
		return err
	}
	// It stands for the pod's own folder.
	run := filepath.Join(l.dir, name)
	if err := os.Mkdir(run, 0o700); err != nil {
		return err
	}
	m.agent = l.hub.NewAgent(strings.TrimSpace(token), m.users[slipwayName].Kubeconfig, filepath.Join(l.dir, name+".log"))
	m.agent.Args = append(m.agent.Args, "--run-dir", run)
	l.members, l.stops = append(l.members, m), append(l.stops, m.agent.Kill)
	return m.agent.Start()
}

func (l *lab) awaitAgents(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		for _, m := range l.members {
			if !m.agent.Running() {
				return false, fmt.Errorf("that of %s has ended:\n%s", m.name, process.Tail(m.agent.Log, 20))
			}
		}
		status, err := l.status(ctx)
		return !slices.ContainsFunc(status.Clusters, func(c api.ClusterStatus) bool { return c.State != api.ClusterOnline }), err
	})
	if err != nil {
		return fmt.Errorf("wait for the agents: %w", err)
	}
	return nil
}

func (l *lab) status(ctx context.Context) (status api.Status, err error) {
	out, err := l.execute(l.hub.Command(ctx, "status", "-o", "json"))
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(out), &status)
}

func (l *lab) stop() {
	for _, stop := range slices.Backward(l.stops) {
		stop()
	}
}

// execute runs a command to its end, meters it, and returns its output.
func (l *lab) execute(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &stdout, &stderr, process.Attributes()
	if err := l.meter.run(cmd); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(cmd.Path), cmd.Args[1], err, &stderr, &stdout)
	}
	return stdout.String(), nil
}

// daemons returns the processes that outlast a measurement, by the names they are reported under.
func (l *lab) daemons() map[string][]int {
	all := map[string][]int{hubProcess: {l.hub.Process().PID()}, etcdProcess: {l.group.EtcdPID}, benchProcess: {os.Getpid()}}
	for _, m := range l.members {
		all[agentProcess] = append(all[agentProcess], m.agent.Process().PID())
		all[serverProcess] = append(all[serverProcess], m.PID)
	}
	return all
}

// inParallel works on so many items at a time, and stops at the first error.
func inParallel[T any](ctx context.Context, limit int, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, item)
		})
	}
	return group.Wait()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

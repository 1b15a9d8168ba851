// Package kubelet runs a pod's container from its image, under bubblewrap, so
// that the charts and the images are tried with no container engine.
//
// A container has its image's files as a read-only root, its pod's volumes and
// variables, its user, no capabilities, and its own processes, of which the
// program is the first. It has its ServiceAccount's token and CA where a pod has.
//
// It shares this machine's network, so each of its ports moves to a free one on
// loopback. Its user owns every file. Limits, seccomp and fsGroup are not
// applied, and nothing is reported to the API server.
package kubelet

import (
	"cmp"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

// Node runs the pods of one cluster, and keeps its claims' volumes.
type Node struct {
	// API is the address and the CA that the next pods are given for their API server.
	API *rest.Config

	t        testing.TB
	cluster  *cluster.Cluster
	registry *Registry
	logs     string
	claims   map[types.UID]string
}

// NewNode returns a node that pulls from registry, and puts its containers' logs in a folder.
func NewNode(t testing.TB, c *cluster.Cluster, registry *Registry, logs string) *Node {
	return &Node{API: c.Config, t: t, cluster: c, registry: registry, logs: logs, claims: map[types.UID]string{}}
}

// Prepare pulls the pod's image, fills its volumes and resolves its variables.
// Ports maps the names of ports to addresses; the others get free ones.
func (n *Node) Prepare(pod *corev1.Pod, ports map[string]string) *Container {
	t := n.t
	t.Helper()
	require.Len(t, pod.Spec.Containers, 1)
	require.Empty(t, pod.Spec.InitContainers)
	require.Equal(t, new(false), pod.Spec.EnableServiceLinks, "the variables of Services are not simulated")
	spec := pod.Spec.Containers[0]
	image, err := n.registry.pull(t.Context(), spec.Image)
	require.NoError(t, err)

	c := &Container{t: t, node: n, pod: pod, spec: spec, dir: t.TempDir(), ports: map[string]string{}}
	c.Log = filepath.Join(n.logs, fmt.Sprintf("%s-%s.log", pod.Name, filepath.Base(c.dir)))
	c.bwrap, err = programs.Find(t.Context(), "bwrap")
	require.NoError(t, err)
	for _, p := range spec.Ports {
		free, err := port.Reserve(t.Context())
		require.NoError(t, err)
		c.ports[p.Name] = cmp.Or(ports[p.Name], free)
	}
	c.sandbox = slices.Concat(c.isolation(image), c.root(image), c.mounts())
	if context := spec.SecurityContext; context != nil && isTrue(context.ReadOnlyRootFilesystem) {
		c.sandbox = append(c.sandbox, "--remount-ro", "/")
	}
	c.Env, c.Command = c.variables(image), c.command(image)
	t.Cleanup(c.Kill)
	return c
}

func isTrue(b *bool) bool { return b != nil && *b }

// isolation returns bubblewrap's flags for the container's user and processes.
func (c *Container) isolation(image pulled) []string {
	user, group, _ := strings.Cut(image.User, ":")
	if context := c.pod.Spec.SecurityContext; context != nil {
		if context.RunAsUser != nil {
			user, group = fmt.Sprint(*context.RunAsUser), "0"
		}
		if context.RunAsGroup != nil {
			group = fmt.Sprint(*context.RunAsGroup)
		}
	}
	require.NotContains(c.t, []string{"", "0"}, user, "no pod runs as root")
	return []string{
		"--unshare-user", "--uid", user, "--gid", group, "--cap-drop", "ALL",
		"--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", c.pod.Name,
		"--die-with-parent", "--chdir", cmp.Or(image.WorkingDir, "/"),
	}
}

// root gives the container folders of its own, as bubblewrap makes mount points in them.
func (c *Container) root(image pulled) []string {
	root := filepath.Join(c.dir, "root")
	out, err := exec.CommandContext(c.t.Context(), "cp", "--archive", "--link", image.root, root).CombinedOutput()
	require.NoError(c.t, err, string(out))
	return []string{"--bind", root, "/", "--proc", "/proc", "--dev", "/dev"}
}

func (c *Container) variables(image pulled) []string {
	api, err := url.Parse(c.node.API.Host)
	require.NoError(c.t, err)
	env := append(slices.Clone(image.Env), "HOSTNAME="+c.pod.Name, "KUBERNETES_SERVICE_HOST="+api.Hostname(), "KUBERNETES_SERVICE_PORT="+api.Port())
	references := []string{"$(KUBERNETES_SERVICE_HOST)", api.Hostname()}
	for _, variable := range c.spec.Env {
		value := strings.NewReplacer(references...).Replace(variable.Value)
		if variable.ValueFrom != nil {
			from := variable.ValueFrom.SecretKeyRef
			value = string(c.secret(from.Name, from.Key, from.Optional))
		}
		references = append(references, "$("+variable.Name+")", value)
		env = append(env, variable.Name+"="+c.movePort(value))
	}
	return env
}

func (c *Container) command(image pulled) []string {
	require.Empty(c.t, c.spec.Command, "the image's entry point is what is tried")
	command := slices.Clone(image.Entrypoint)
	for _, arg := range c.spec.Args {
		if flag, value, ok := strings.Cut(arg, "="); ok {
			arg = flag + "=" + c.movePort(value)
		}
		command = append(command, arg)
	}
	return command
}

// movePort returns where a port of the container is on this machine, and any other value as it is.
func (c *Container) movePort(value string) string {
	for _, p := range c.spec.Ports {
		if value == fmt.Sprintf(":%d", p.ContainerPort) {
			return c.ports[p.Name]
		}
	}
	return value
}

// Package kubelet runs the container of a pod as a local process, so that a
// chart can be tried on the real program with no container engine.
//
// The process gets the container's arguments and variables, with each mount
// moved into a temporary folder and each port to loopback. The image, the user,
// the limits and the read-only root are not applied.
package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

const probeTimeout = 3 * time.Minute

// Container is a pod's only container. It ends with the test.
type Container struct {
	local.Daemon

	t       testing.TB
	cluster *cluster.Cluster
	pod     *corev1.Pod
	spec    corev1.Container
	root    string
	ports   map[string]string
}

// Prepare mounts the pod's volumes and resolves its variables. Program stands for
// the image. Ports maps the names of ports to addresses; the others get free ones.
func Prepare(t testing.TB, c *cluster.Cluster, pod *corev1.Pod, program, log string, ports map[string]string) *Container {
	t.Helper()
	require.Len(t, pod.Spec.Containers, 1)
	require.Equal(t, new(false), pod.Spec.EnableServiceLinks, "the variables of Services are not simulated")
	k := &Container{t: t, cluster: c, pod: pod, spec: pod.Spec.Containers[0], root: t.TempDir(), ports: map[string]string{}}
	for _, p := range k.spec.Ports {
		free, err := port.Reserve(t.Context())
		require.NoError(t, err)
		k.ports[p.Name] = cmp.Or(ports[p.Name], free)
	}
	for _, mount := range k.spec.VolumeMounts {
		k.mount(mount)
	}
	k.Daemon = local.Daemon{Path: program, Log: log, Env: k.variables()}
	for _, arg := range k.spec.Args {
		if flag, value, ok := strings.Cut(arg, "="); ok {
			arg = flag + "=" + k.move(value)
		}
		k.Args = append(k.Args, arg)
	}
	t.Cleanup(k.Kill)
	return k
}

func (k *Container) mount(mount corev1.VolumeMount) {
	dir := filepath.Join(k.root, mount.MountPath)
	require.NoError(k.t, os.MkdirAll(dir, 0o750))
	i := slices.IndexFunc(k.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
	switch volume := k.pod.Spec.Volumes[i]; {
	case volume.Secret != nil:
		require.NotEmpty(k.t, volume.Secret.Items, "only the listed keys of a Secret are mounted")
		for _, item := range volume.Secret.Items {
			data := k.secret(volume.Secret.SecretName, item.Key, volume.Secret.Optional)
			require.NoError(k.t, os.WriteFile(filepath.Join(dir, item.Path), data, 0o600))
			require.NoError(k.t, os.Chmod(filepath.Join(dir, item.Path), fs.FileMode(*volume.Secret.DefaultMode)))
		}
	case volume.PersistentVolumeClaim != nil:
		_, err := k.cluster.Client.CoreV1().PersistentVolumeClaims(k.pod.Namespace).Get(k.t.Context(), volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		require.NoError(k.t, err)
	}
}

func (k *Container) secret(name, key string, optional *bool) []byte {
	secret, err := k.cluster.Client.CoreV1().Secrets(k.pod.Namespace).Get(k.t.Context(), name, metav1.GetOptions{})
	if optional != nil && *optional && (err == nil || apierrors.IsNotFound(err)) {
		return secret.Data[key]
	}
	require.NoError(k.t, err)
	require.Contains(k.t, secret.Data, key, "the Secret %s", name)
	return secret.Data[key]
}

// ServiceHost is what the container is told of its API server's address. Nothing dials it.
const ServiceHost = "kubernetes.test"

func (k *Container) variables() []string {
	env := []string{"HOME=" + filepath.Join(k.root, "home"), "TMPDIR=" + filepath.Join(k.root, "tmp"), "XDG_DATA_HOME=", "XDG_CACHE_HOME=", "XDG_CONFIG_HOME="}
	references := []string{"$(KUBERNETES_SERVICE_HOST)", ServiceHost}
	for _, variable := range k.spec.Env {
		value := strings.NewReplacer(references...).Replace(variable.Value)
		if variable.ValueFrom != nil {
			from := variable.ValueFrom.SecretKeyRef
			value = string(k.secret(from.Name, from.Key, from.Optional))
		}
		references = append(references, "$("+variable.Name+")", value)
		env = append(env, variable.Name+"="+k.move(value))
	}
	return env
}

// move returns where a path or a port of the container is on this machine.
func (k *Container) move(value string) string {
	for _, p := range k.spec.Ports {
		if value == fmt.Sprintf(":%d", p.ContainerPort) {
			return k.ports[p.Name]
		}
	}
	if strings.HasPrefix(value, "/") {
		return filepath.Join(k.root, value)
	}
	return value
}

// Account returns a client configuration with a token of the pod's ServiceAccount, and no other credential.
func (k *Container) Account() *rest.Config {
	k.t.Helper()
	accounts := k.cluster.Client.CoreV1().ServiceAccounts(k.pod.Namespace)
	request, err := accounts.CreateToken(k.t.Context(), k.pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(k.t, err)
	config := rest.AnonymousClientConfig(k.cluster.Config)
	config.BearerToken = request.Status.Token
	return config
}

// Run starts the process, and waits until each of the container's probes has passed.
func (k *Container) Run() {
	k.t.Helper()
	require.NoError(k.t, k.Start())
	require.NotNil(k.t, k.spec.ReadinessProbe)
	require.NotNil(k.t, k.spec.LivenessProbe)
	ctx, cancel := context.WithTimeout(k.t.Context(), probeTimeout)
	defer cancel()
	for _, probe := range []*corev1.Probe{k.spec.StartupProbe, k.spec.LivenessProbe, k.spec.ReadinessProbe} {
		if probe != nil {
			require.NoError(k.t, k.Process().WaitReady(ctx, process.Get(http.DefaultTransport, k.URL(probe.HTTPGet.Port.StrVal, probe.HTTPGet.Path))))
		}
	}
}

// URL returns the plain HTTP address of a path on a named port.
func (k *Container) URL(port, path string) string {
	k.t.Helper()
	require.Contains(k.t, k.ports, port)
	return "http://" + k.ports[port] + path
}

// Exec runs the program once more with the container's variables, as `kubectl exec` would, and returns its stdout.
func (k *Container) Exec(args ...string) string {
	k.t.Helper()
	cmd := exec.CommandContext(k.t.Context(), k.Path, args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = local.Environment(k.Env...), &stderr
	out, err := cmd.Output()
	require.NoError(k.t, err, "%v: %s", args, &stderr)
	return string(out)
}

// Unmounted returns the files under the container's folder, its home included,
// that are on no volume. A read-only root would have refused them.
func (k *Container) Unmounted() []string {
	k.t.Helper()
	var files []string
	require.NoError(k.t, fs.WalkDir(os.DirFS(k.root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(k.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/"+name }):
			return fs.SkipDir
		case !entry.IsDir():
			files = append(files, name)
		}
		return nil
	}))
	return files
}

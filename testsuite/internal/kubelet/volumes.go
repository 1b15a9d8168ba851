package kubelet

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const accountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// mounts returns bubblewrap's flags for all that belongs to the pod, and so outlives a run of its container.
func (c *Container) mounts() []string {
	hosts := c.folder(0o644, map[string][]byte{"hosts": []byte("127.0.0.1 localhost " + c.pod.Name + "\n")})
	flags := []string{"--bind", c.t.TempDir(), "/dev/shm", "--remount-ro", "/dev", "--ro-bind", filepath.Join(hosts, "hosts"), "/etc/hosts"}
	// Admission adds this mount, but only to the pods of a cluster that has a controller manager.
	if automount := c.pod.Spec.AutomountServiceAccountToken; automount == nil || *automount {
		account := map[string][]byte{"token": []byte(c.Account().BearerToken), "ca.crt": c.node.API.CAData, "namespace": []byte(c.pod.Namespace)}
		flags = append(flags, "--ro-bind", c.folder(0o644, account), accountPath)
	}
	for _, mount := range c.spec.VolumeMounts {
		if mount.MountPath == accountPath {
			continue
		}
		require.Empty(c.t, mount.SubPath)
		i := slices.IndexFunc(c.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		dir, writable := c.volume(c.pod.Spec.Volumes[i])
		bind := "--ro-bind"
		if writable && !mount.ReadOnly {
			bind = "--bind"
		}
		flags = append(flags, bind, dir, mount.MountPath)
	}
	return flags
}

func (c *Container) volume(volume corev1.Volume) (dir string, writable bool) {
	switch {
	case volume.EmptyDir != nil:
		return c.t.TempDir(), true
	case volume.PersistentVolumeClaim != nil:
		return c.node.Claim(c.pod.Namespace, volume.PersistentVolumeClaim.ClaimName), true
	}
	require.NotNil(c.t, volume.Secret, "the volume %s is of a kind that is not simulated", volume.Name)
	require.NotEmpty(c.t, volume.Secret.Items, "only the listed keys of a Secret are mounted")
	files := map[string][]byte{}
	for _, item := range volume.Secret.Items {
		files[item.Path] = c.secret(volume.Secret.SecretName, item.Key, volume.Secret.Optional)
	}
	mode := fs.FileMode(*volume.Secret.DefaultMode)
	require.NotZero(c.t, mode&0o004, "root owns a Secret's files, so the pod's user could not read %s", volume.Name)
	return c.folder(mode, files), false
}

// Claim returns the folder of a claim's volume. A claim that is deleted and made again gets an empty one.
func (n *Node) Claim(namespace, name string) string {
	claim, err := n.cluster.Client.CoreV1().PersistentVolumeClaims(namespace).Get(n.t.Context(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	if n.claims[claim.UID] == "" {
		n.claims[claim.UID] = n.t.TempDir()
	}
	return n.claims[claim.UID]
}

func (c *Container) folder(mode fs.FileMode, files map[string][]byte) string {
	dir := c.t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(c.t, os.WriteFile(path, data, mode))
	}
	return dir
}

func (c *Container) secret(name, key string, optional *bool) []byte {
	secret, err := c.node.cluster.Client.CoreV1().Secrets(c.pod.Namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	if isTrue(optional) && (err == nil || apierrors.IsNotFound(err)) {
		return secret.Data[key]
	}
	require.NoError(c.t, err)
	require.Contains(c.t, secret.Data, key, "the Secret %s", name)
	return secret.Data[key]
}

// Account returns a client configuration with a token of the pod's ServiceAccount, and no other credential.
func (c *Container) Account() *rest.Config {
	c.t.Helper()
	accounts := c.node.cluster.Client.CoreV1().ServiceAccounts(c.pod.Namespace)
	request, err := accounts.CreateToken(c.t.Context(), c.pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	config := rest.AnonymousClientConfig(c.node.cluster.Config)
	config.BearerToken = request.Status.Token
	return config
}

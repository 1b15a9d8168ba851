package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/kubelet"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// The scenarios of the charts run each pod from its image, under bubblewrap: see package kubelet.

func chartFolder(t *testing.T, name string) string {
	t.Helper()
	root, err := local.Root()
	require.NoError(t, err)
	return filepath.Join(root, "deploy", name)
}

func textFile(fleet *harness.Fleet, text string) string {
	return filepath.Join(fleet.Folder(remotes.Files{"file": text}), "file")
}

// restrictNamespace makes a namespace that enforces the restricted Pod Security level.
func restrictNamespace(t *testing.T, m *harness.Member, name string) {
	t.Helper()
	_, err := m.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func putSecret(t *testing.T, m *harness.Member, namespace, name string, data map[string]string) {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	_, err := m.Client.CoreV1().Secrets(namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	require.NoError(t, err)
}

// admittedPod returns a pod of a Deployment as the API server admits it, since Pod Security judges only pods.
func admittedPod(t *testing.T, m *harness.Member, namespace, name string) *corev1.Pod {
	t.Helper()
	deployment := m.Deployment(namespace, name)
	require.NotNil(t, deployment)
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Name = name
	pods, dryRun := m.Client.CoreV1().Pods(namespace), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	admitted, err := pods.Create(t.Context(), pod, dryRun)
	require.NoError(t, err)
	assert.Equal(t, new(true), admitted.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem)
	assert.NotEmpty(t, admitted.Spec.Containers[0].Resources.Requests)

	pod.Spec.SecurityContext = nil
	_, err = pods.Create(t.Context(), pod, dryRun)
	require.ErrorContains(t, err, `violates PodSecurity "restricted`, "the namespace enforces nothing")
	return admitted
}

// checkContainer checks what a program would not complain of: that each variable
// is one of its flags, and that its metrics are where the pod says. The kernel says how it is confined.
func checkContainer(t *testing.T, pod *corev1.Pod, c *kubelet.Container, writable ...string) {
	t.Helper()
	require.NotNil(t, pod.Spec.Containers[0].ReadinessProbe)
	require.NotNil(t, pod.Spec.Containers[0].LivenessProbe)
	flags := regexp.MustCompile(`(?m)^ +--([a-z-]+)`).FindAllStringSubmatch(c.Exec(c.Command[0], "--help"), -1)
	var known []string
	for _, flag := range flags {
		known = append(known, "SLIPWAY_"+strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_")))
	}
	for _, variable := range pod.Spec.Containers[0].Env {
		if strings.HasPrefix(variable.Name, "SLIPWAY_") {
			assert.Contains(t, known, variable.Name)
		}
	}
	assert.NoError(t, process.Get(http.DefaultTransport, c.URL("metrics", "/metrics"))(t.Context()))

	proc := fmt.Sprintf("/proc/%d/", c.PID())
	assert.Equal(t, "65532", strings.Fields(readText(t, proc+"uid_map"))[0])
	assert.Regexp(t, `(?s)\nNSpid:[\t\d]*\t1\n.*\nCapEff:\t0+\n.*\nNoNewPrivs:\t1\n`, readText(t, proc+"status"))
	assert.NoFileExists(t, proc+"root/bin/sh")
	var found []string
	for line := range strings.Lines(readText(t, proc+"mountinfo")) {
		fields := strings.Fields(line)
		if path, options := fields[4], fields[5]; strings.HasPrefix(options, "rw") && !regexp.MustCompile(`^/(dev/|proc)`).MatchString(path) {
			found = append(found, path)
		}
	}
	assert.ElementsMatch(t, writable, found)
}

func readText(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(data)
}

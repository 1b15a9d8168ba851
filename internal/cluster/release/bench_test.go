package release_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/cluster/release"
)

// BenchmarkInstall installs one-ConfigMap charts beside so many other releases.
func BenchmarkInstall(b *testing.B) {
	for _, neighbours := range []int{50, 500} {
		b.Run(fmt.Sprintf("beside=%d", neighbours), func(b *testing.B) {
			w := newWorld(b)
			install := func() {
				in := w.chart(fmt.Sprintf("r%d", serial.Add(1)), greeter, data{"greeting": "hello"})
				in.Stored = &release.State{}
				w.apply(in)
			}
			for range neighbours {
				install()
			}
			b.ReportAllocs()
			requests, _ := w.during(func() {
				for b.Loop() {
					install()
				}
			})
			b.ReportMetric(float64(len(requests))/float64(b.N), "requests/op")
		})
	}
}

// BenchmarkFloor makes only the three writes that such an install needs.
func BenchmarkFloor(b *testing.B) {
	w := newWorld(b)
	w.createNamespace()
	core := admin.Typed.CoreV1()
	for b.Loop() {
		meta := metav1.ObjectMeta{Name: fmt.Sprintf("r%d", serial.Add(1)), Labels: map[string]string{"status": "pending-install"}}
		record, err := core.Secrets(w.namespace).Create(b.Context(), &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"release": make([]byte, 900)}}, metav1.CreateOptions{})
		require.NoError(b, err)
		_, err = core.ConfigMaps(w.namespace).Create(b.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
		require.NoError(b, err)
		record.Labels["status"] = "deployed"
		_, err = core.Secrets(w.namespace).Update(b.Context(), record, metav1.UpdateOptions{})
		require.NoError(b, err)
	}
}

func TestABundleOfThreeThousandObjectsDeploys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	documents := make([]string, 3000)
	for i := range documents {
		documents[i] = configMap(fmt.Sprintf("cm-%d", i), fmt.Sprintf("index: '%d'", i))
	}
	assert.Len(t, w.apply(w.raw("many", documents...)).Live, 3000)
	assert.Len(t, w.names("ConfigMap"), 3000)
}

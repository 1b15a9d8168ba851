package revision_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABundleThatCanNeverFitIsBroken(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 1100<<10)
	_, _ = rand.Read(noise)
	for _, c := range []struct{ file, data, says string }{
		{"data.bin", strings.Repeat("0", 33<<20), "it is over 32 MiB, and its largest part is data.bin"},
		{"data.bin", string(noise), "that a Helm release holds, and its largest part is data.bin, with 1100 KiB"},
		{"data.bin", strings.Repeat("0", 4<<20), ""},
		{"charts/sub/data.bin", string(noise), ""},
	} {
		r := build(t, repo{
			"web/Chart.yaml":            "{apiVersion: v2, name: web, version: 1.0.0}",
			"web/fleet.yaml":            "name: web",
			"web/charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}",
			"web/" + c.file:             c.data,
		}, everywhere())
		outcomes := r.Assign(cluster("edge"), nil)
		require.Len(t, outcomes, 1)
		if c.says == "" {
			assert.Nil(t, outcomes[0].Problem, c.file)
			continue
		}
		require.NotNil(t, outcomes[0].Problem, c.says)
		assert.Contains(t, outcomes[0].Problem.Message, c.says)
	}
}

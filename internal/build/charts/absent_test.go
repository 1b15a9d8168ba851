package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/tree"
)

func TestAnAbsentDependencyLeavesItsAnchorsToTheOthers(t *testing.T) {
	chart, absent, err := WithoutAbsent(tree.Tree{
		"Chart.yaml": []byte(`name: web
dependencies:
- &first {name: redis, version: &v "1.10"}
- {name: db, version: *v}
- {<<: *first, name: db, alias: other}
`),
		"charts/db/Chart.yaml": []byte("{name: db, version: '1.10'}"),
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"redis"}, absent)
	meta, err := readMetadata(chart)
	require.NoError(t, err)
	require.Len(t, meta.Dependencies, 2)
	for _, d := range meta.Dependencies {
		assert.Equal(t, "db 1.10", d.Name+" "+d.Version)
	}
}

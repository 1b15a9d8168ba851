package operators

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

func TestASHAMayBeCutShortAndAChartsVersionMayNot(t *testing.T) {
	var repository, chart store.Source
	chart.Spec.Chart = []byte(`{"helm": {"chart": "web"}}`)

	assert.True(t, names(repository, "3fa9", "3fa9c01"))
	assert.True(t, names(chart, "v1.0.1", "1.0.1"))
	assert.False(t, names(chart, "1.0.1", "1.0.10"))
	assert.False(t, names(chart, "1.1.0", "1.1.0-rc.1"))
}

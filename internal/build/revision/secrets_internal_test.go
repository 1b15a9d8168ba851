package revision

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/values"
)

func TestALongNumberIsASecretAsValuesHoldIt(t *testing.T) {
	parsed, err := values.ParseFile("secret.yaml", []byte("key: 1234567890123456789"))
	require.NoError(t, err)
	encoded, err := yamlfile.MarshalJSON(parsed)
	require.NoError(t, err)
	assert.Equal(t, []string{"1234567890123456800"}, heldIn(withRounded([]string{"1234567890123456789", "007", "text"}), encoded))
}

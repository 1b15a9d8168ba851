package applyfile_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/applyfile"
)

func TestTheManualsRolloutBlocksAreValid(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/rollouts.md")
	require.NoError(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		if text := string(example[1]); !strings.HasPrefix(text, "apiVersion:") {
			_, problems := applyfile.ParseRollout(applyfile.File{Name: "rollouts.md", Data: example[1]})
			assert.Empty(t, problems, text)
		}
	}
}

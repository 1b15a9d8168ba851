package verdict

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A row of the manual is: | `id` | what Slipway does | what Helm does | why | compared |
func TestTheManualListsTheSameIntendedDifferences(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/helm.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(string(page), "\n## Intended differences\n")
	require.True(t, found)
	section, _, _ = strings.Cut(section, "\n## ")

	type row struct {
		id       string
		compared bool
	}
	var documented, coded []row
	for line := range strings.Lines(section) {
		if !strings.HasPrefix(line, "|") || strings.HasPrefix(line, "| ID ") || strings.HasPrefix(line, "|--") {
			continue
		}
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		require.Len(t, cells, 5, line)
		assert.NotEmpty(t, strings.TrimSpace(cells[3]), "%s needs a reason", cells[0])
		assert.Contains(t, []string{"yes", "no"}, cells[4], line)
		documented = append(documented, row{strings.Trim(cells[0], "`"), cells[4] == "yes"})
	}
	for _, rule := range Intended {
		coded = append(coded, row{rule.ID, rule.Compared()})
	}
	assert.Equal(t, coded, documented)
}

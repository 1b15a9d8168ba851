package generate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASeedAlwaysGivesTheSameInput(t *testing.T) {
	first, again, other := Files(7), Files(7), Files(8)
	assert.Equal(t, first, again)
	assert.NotEqual(t, first["edits/upgrade-0.yaml"], other["edits/upgrade-0.yaml"])
}

func TestTheFirstSeedsChangeTheChartAndUseEveryKindOfEdit(t *testing.T) {
	var commands strings.Builder
	for seed := uint64(1); seed <= 4; seed++ {
		files := Files(seed)
		assert.NotEqual(t, files["v1/templates/objects.yaml"], files["v2/templates/objects.yaml"])
		commands.WriteString(strings.Join(strings.Fields(files["compare.yaml"]), ""))
	}
	for _, edit := range []string{`.yaml"]`, `"patch"`, `"--server-side"`} {
		assert.Contains(t, commands.String(), edit)
	}
}

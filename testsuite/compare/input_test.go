package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
)

func TestOnlyTheChartsThatMatchAreRead(t *testing.T) {
	inputs, err := readInputs("testdata/charts", regexp.MustCompile("^shop$"))
	require.NoError(t, err)
	require.Len(t, inputs, 1)
	assert.Equal(t, [2]string{"1.0.0", "2.0.0"}, inputs[0].versions)

	_, err = readInputs("testdata/charts", regexp.MustCompile("absent"))
	assert.ErrorContains(t, err, `no folder that matches "absent"`)
}

func TestABadInputIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"namspace: shop":                `unknown field "namspace"`,
		"before: {update: [[version]]}": `before names "update"`,
	} {
		dir := t.TempDir()
		require.NoError(t, chartdir.LayOver(dir, os.DirFS("testdata/charts/shop")))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "compare.yaml"), []byte(settings), 0o600))
		_, err := readInput(dir)
		assert.ErrorContains(t, err, want)
	}
	_, err := readInput(t.TempDir())
	assert.ErrorContains(t, err, "needs an unpacked chart in v1")
}

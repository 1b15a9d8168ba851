// Package manual writes the docs' tables from the code that they describe, and fails a test whose table is out of date.
//
// A page marks the place of a table:
//
//	<!-- generated: flags -->
//	<!-- end -->
//
// A test that is run with -update writes it there.
package manual

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const advice = "docs/%s is out of date: run go generate on this package"

var update = flag.Bool("update", false, "write the generated parts of the docs again")

// Root returns the top of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		require.NotEqual(t, dir, filepath.Dir(dir), "the test runs outside a checkout")
		dir = filepath.Dir(dir)
	}
}

// Read returns a page, by its path under docs.
func Read(t testing.TB, page string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Root(t), "docs", page))
	require.NoError(t, err)
	return string(data)
}

// KeepPage holds a whole page to a text.
func KeepPage(t testing.TB, page, want string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(filepath.Join(Root(t), "docs", page), []byte(want), 0o600))
	}
	assert.Equal(t, want, Read(t, page), advice, page)
}

// KeepTable holds one marked part of a page to a text.
func KeepTable(t testing.TB, page, name, want string) {
	t.Helper()
	begin, end := "<!-- generated: "+name+" -->\n", "<!-- end -->\n"
	before, rest, _ := strings.Cut(Read(t, page), begin)
	_, after, found := strings.Cut(rest, end)
	require.True(t, found, "docs/%s has no place for the table %s", page, name)
	KeepPage(t, page, before+begin+want+"\n"+end+after)
}

package starter

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// commandLine ends at whatever ends a command, or begins a comment or a redirection.
	commandLine = regexp.MustCompile(`(?m)(?:^ *(?:\w+=\S+ )*|[(;] ?)slipway ((?:'[^']*'|"[^"]*"|[^\n'"#|&;<>)])*)`)
	shellWord   = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
)

func TestCommandsInTheDocsHaveRealFlagsAndArguments(t *testing.T) {
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	guides, err := filepath.Glob("../docs/guides/*.md")
	require.NoError(t, err)
	checked := 0
	for _, page := range slices.Concat(pages, guides, []string{"../README.md"}) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range shellBlock.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\\\n", ""), -1) {
			for _, line := range commandLine.FindAllStringSubmatch(block[1], -1) {
				words := shellWord.FindAllString(line[1], -1)
				for i, word := range words {
					words[i] = strings.Trim(word, `'"`)
				}
				assert.NoError(t, parse(words), "%s: slipway %s", page, line[1])
				checked++
			}
		}
	}
	assert.Greater(t, checked, 50)
}

func parse(words []string) error {
	cmd, rest, err := newApp(nil, io.Discard, io.Discard).rootCommand().Find(words)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

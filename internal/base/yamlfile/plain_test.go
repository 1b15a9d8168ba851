package yamlfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestOrdinaryValuesNeedNoParser(t *testing.T) {
	for _, text := range []string{
		"message: web on paris-1\ningress:\n  host: web.paris.example.com\n  tls: true\nreplicas: 3\n",
		"env:\n- name: URL\n  value: https://example.com:8443/a?b=c\n- name: SIZE\n  value: \"3\"\nnone:\n",
		"\n  - 'a: b'\n  - - 0042-store\n", "/var/lib",
	} {
		got, ok := readPlain(text)
		require.True(t, ok, text)
		want, err := Document{Data: []byte(text)}.parsedValue()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

// words are mostly ordinary, and otherwise what YAML gives a meaning to.
var words = rapid.OneOf(
	rapid.StringMatching(`[a-d]`), rapid.StringMatching(`[a-z]{1,6}`), rapid.StringMatching(`[a-z][a-z0-9./ -]{0,6}`),
	rapid.StringMatching(`[a-zA-Z0-9/][ -~]{0,5}`), rapid.StringMatching(`[0-9][0-9a-zA-Z_.:+-]{0,5}`), rapid.StringMatching(`[0-9]{1,20}`),
	rapid.StringMatching(`(?i)y|yes|on|true|n|no|off|false|null|nan|inf`), rapid.StringMatching(`["'][a"' \\:#]{0,4}["']`),
	rapid.StringMatching(`[-a:#?|>&*!%@~<=.,\[\]{}\t\r é\x{85}]{0,4}`),
	rapid.SampledFrom([]string{"<<", "---", "...", "2001-12-14", "2001-12-14t21:59:43.10-05:00", "1e3", "0x1p4", "0o17", "0b1", "1:30", "+1"}),
)

// block draws YAML that is mostly well laid out.
func block(t *rapid.T, indent, depth int) string {
	var b strings.Builder
	item := rapid.Bool().Draw(t, "list")
	for range rapid.IntRange(1, 3).Draw(t, "entries") {
		slip := rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, -1, 2, -2}).Draw(t, "slip")
		b.WriteString(strings.Repeat(" ", max(0, indent+slip)))
		if item {
			b.WriteString("-")
		} else {
			b.WriteString(rapid.OneOf(rapid.StringMatching(`[a-m]{1,2}`), words).Draw(t, "key") + ":")
		}
		switch form := rapid.IntRange(0, 7).Draw(t, "form"); {
		case form > 3 || depth == 0:
			b.WriteString(" " + words.Draw(t, "value") + "\n")
		case form == 3:
			b.WriteString("\n" + strings.Repeat(" ", rapid.IntRange(0, indent+2).Draw(t, "below")) + words.Draw(t, "value") + "\n")
		case form == 2:
			b.WriteString(" " + strings.TrimLeft(block(t, indent+2, depth-1), " "))
		default:
			b.WriteString("\n" + block(t, indent+2*form, depth-1))
		}
	}
	return b.String()
}

func TestThePlainReaderAgreesWithTheParser(t *testing.T) {
	read := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			text := block(t, rapid.IntRange(0, 1).Draw(t, "indent"), rapid.IntRange(0, 3).Draw(t, "depth"))
			if got, ok := readPlain(text); ok {
				read++
				want, err := Document{Data: []byte(text)}.parsedValue()
				require.NoError(t, err, text)
				require.Equal(t, want, got, text)
			}
		}
	})
	assert.Greater(t, read, 100, "the documents must put the plain reader to work")
}

func TestWhatIsTextIsTextToTheParser(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, word := range rapid.SliceOfN(words, 50, 50).Draw(t, "words") {
			if IsText(word) {
				var got map[string]any
				require.NoError(t, yaml.Unmarshal([]byte(word+": "+word), &got))
				require.Equal(t, map[string]any{word: word}, got)
			}
		}
	})
}

package yamlfile

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// words are mostly ordinary, and otherwise what YAML gives a meaning to.
var words = rapid.OneOf(
	rapid.StringMatching(`[a-d]`), rapid.StringMatching(`[a-z]{1,6}`), rapid.StringMatching(`[a-z][a-z0-9./ -]{0,6}`),
	rapid.StringMatching(`[a-zA-Z0-9/][ -~]{0,5}`), rapid.StringMatching(`[0-9][0-9a-zA-Z_.:+-]{0,5}`), rapid.StringMatching(`[0-9]{1,20}`),
	rapid.StringMatching(`(?i)y|yes|on|true|n|no|off|false|null|nan|inf`), rapid.StringMatching(`["'][a"' \\:#]{0,4}["']`),
	rapid.StringMatching(`[-a:#?|>&*!%@~<=.,\[\]{}\t\r é\x{85}]{0,4}`),
	rapid.SampledFrom([]string{"<<", "---", "...", "2001-12-14", "2001-12-14t21:59:43.10-05:00", "1e3", "0x1p4", "0o17", "0b1", "1:30", "+1"}),
)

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

package charts

import (
	"bytes"
	"encoding/json"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// maxIndexItems bounds what is parsed of an index. A version takes about five items.
const maxIndexItems = 1_000_000

// index is what is needed of a Helm repository's index.yaml.
type index struct {
	APIVersion string                  `json:"apiVersion" yaml:"apiVersion"`
	Entries    map[string][]indexEntry `json:"entries"    yaml:"entries"`
}

type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

// size estimates the bytes that the index holds in memory.
func (idx index) size() int {
	const overhead = 64
	size := 0
	for name, entries := range idx.Entries {
		size += overhead + len(name)
		for _, entry := range entries {
			size += overhead + len(entry.Version)
			for _, url := range entry.URLs {
				size += overhead + len(url)
			}
		}
	}
	return size
}

var errIndexTooLarge = permanent("the index is too large: it lists more than about 200,000 versions, or is not laid out as Helm writes it",
	"give the URL of the chart's archive as helm.chart, or use an OCI registry")

func parseIndex(data []byte) (index, error) {
	unmarshal, items := yaml.Unmarshal, yamlfile.Items(data)
	switch {
	case json.Valid(data):
		// This decoder skips the fields that are not needed, so only the entries cost memory.
		unmarshal, items = json.Unmarshal, bytes.Count(data, []byte("{"))
	case items > yamlfile.MaxItems:
		data = withoutUnusedFields(data)
		items = yamlfile.Items(data)
	}
	if items > maxIndexItems {
		return index{}, errIndexTooLarge
	}
	var idx index
	// The parser's error may quote the answer, which need not be meant for our caller.
	if unmarshal(data, &idx) != nil || (idx.APIVersion == "" && idx.Entries == nil) {
		return index{}, permanent("this is not the index of a Helm repository", "check the URL; an OCI registry's begins with oci://")
	}
	return idx, nil
}

var fieldName = regexp.MustCompile(`^(\w+):\s`)

// withoutUnusedFields drops the lines of each entry's fields, but for its version and URLs. The parser
// needs some twenty times the size of its input, and most of an index describes the charts.
func withoutUnusedFields(data []byte) []byte {
	var (
		kept []byte
		// column is where the fields of the present entry start, or 0 outside an entry.
		column   int
		dropping bool
	)
	for line := range bytes.Lines(data) {
		text := bytes.TrimLeft(line, " ")
		indent, isItem := len(line)-len(text), bytes.HasPrefix(text, []byte("- "))
		isBlank := len(bytes.TrimSpace(text)) == 0 || text[0] == '#'
		switch {
		case isBlank, column > 0 && indent > column, column > 0 && indent == column && isItem:
			// The line belongs to the field above it.
		case isItem:
			text = bytes.TrimLeft(text[1:], " ")
			column = len(line) - len(text)
			if dropping = isUnusedField(text); dropping {
				kept = append(append(kept, line[:column]...), '\n')
			}
		case column > 0 && indent == column:
			dropping = isUnusedField(text)
		default:
			column, dropping = 0, false
		}
		if !dropping {
			kept = append(kept, line...)
		}
	}
	return kept
}

func isUnusedField(text []byte) bool {
	name := fieldName.FindSubmatch(text)
	return name != nil && string(name[1]) != "version" && string(name[1]) != "urls"
}

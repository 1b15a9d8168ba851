package yamlfile

import (
	"encoding/json"
	"regexp"
	"slices"

	yaml3 "go.yaml.in/yaml/v3"
)

// Check returns the first fault that keeps a strict reader, such as Kustomize, from turning a file
// into JSON: bad syntax, or a key that is not text. The error has the line, and quotes nothing.
func Check(file string, data []byte) error {
	docs, err := Split(file, data)
	if err != nil {
		return err
	}
	for _, doc := range docs {
		if json.Valid(doc.Data) {
			continue
		}
		root, err := doc.parse()
		if err != nil {
			return err
		}
		if key := firstKeyNotText(root); key != nil {
			return fault(file, doc.Line+key.Line-1, "the key is not text", "put the key in quotes")
		}
	}
	return nil
}

func firstKeyNotText(n *yaml3.Node) *yaml3.Node {
	for i, child := range n.Content {
		isKey := n.Kind == yaml3.MappingNode && i%2 == 0
		if isKey && !slices.Contains([]string{"!!str", "!!merge"}, child.ShortTag()) {
			return child
		}
		if key := firstKeyNotText(child); key != nil {
			return key
		}
	}
	return nil
}

// The parsers quote a value that does not fit its tag or type, and an alias, which may be a password that starts with *.
var (
	quotedValue = regexp.MustCompile("(?s)(!!\\w+) `.*`")
	quotedAlias = regexp.MustCompile(`anchor '(.*)' (referenced|value)`)
)

// WithoutValues takes out of a YAML parser's message what it quotes of its input.
func WithoutValues(message string) string {
	message = quotedValue.ReplaceAllString(message, "$1")
	return quotedAlias.ReplaceAllString(message, "anchor $2")
}

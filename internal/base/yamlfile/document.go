package yamlfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// maxAliasGrowth is how many bytes aliases may add to one document.
const maxAliasGrowth = 8 << 20

// Document is one YAML document of a file.
type Document struct {
	File string
	// Line is the line of the file on which Data starts.
	Line int
	// Data is UTF-8 with Unix line ends, and holds no document marker.
	Data []byte
}

// Split returns a file's documents, less those that hold only comments.
func Split(file string, data []byte) ([]Document, error) {
	text, err := Text(file, data)
	if err != nil {
		return nil, err
	}
	var docs []Document
	var current Document
	flush := func() {
		if current.Data != nil {
			docs = append(docs, current)
		}
		current = Document{}
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		// Files that were joined together keep their marks.
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		if isMarker(line) {
			flush()
			line = bytes.TrimLeft(line[3:], " \t")
		}
		if current.Data == nil {
			content := bytes.TrimSpace(line)
			if len(content) == 0 || content[0] == '#' || bytes.HasPrefix(line, []byte("%YAML")) {
				continue
			}
			current = Document{File: file, Line: number}
		}
		current.Data = append(current.Data, line...)
	}
	flush()
	return docs, nil
}

func isMarker(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false
	}
	// kubectl lets a comment follow "---" with no space.
	return len(line) == 3 || strings.IndexByte(" \t\n", line[3]) >= 0 || bytes.HasPrefix(line, []byte("---#"))
}

// JSON converts the document as Helm and kubectl do: by YAML 1.1, in which an
// unquoted yes is true, and with the last of two equal keys winning.
func (d Document) JSON() ([]byte, error) {
	// JSON has escapes, such as \/, that the YAML parser refuses.
	if json.Valid(d.Data) {
		return d.Data, nil
	}
	if err := d.checkAliases(&aliasGrowth{}); err != nil {
		return nil, err
	}
	data, err := yaml.YAMLToJSON(d.Data)
	if err != nil {
		return nil, d.syntaxProblem(err)
	}
	return data, nil
}

// Value returns the document as json.Unmarshal decodes the result of JSON.
func (d Document) Value() (any, error) {
	data, err := d.JSON()
	if err != nil {
		return nil, err
	}
	var value any
	if json.Unmarshal(data, &value) != nil {
		return nil, fault(d.File, d.Line, "not valid YAML: a number is too large", "put it in quotes")
	}
	return value, nil
}

// CheckAliases refuses a file whose aliases, in all its documents together, would
// blow it up. Call it before handing the file to another parser.
func CheckAliases(file string, data []byte) error {
	if !mayAlias(data) {
		return nil
	}
	docs, err := Split(file, data)
	var growth aliasGrowth
	for _, doc := range docs {
		err = cmp.Or(err, doc.checkAliases(&growth))
	}
	return err
}

func mayAlias(data []byte) bool {
	return bytes.ContainsRune(data, '&') && bytes.ContainsRune(data, '*')
}

func (d Document) checkAliases(growth *aliasGrowth) error {
	if !mayAlias(d.Data) || json.Valid(d.Data) {
		return nil
	}
	_, err := d.parseWithin(growth)
	return err
}

// parse returns the root of the document, which is safe to expand.
func (d Document) parse() (*yaml3.Node, error) { return d.parseWithin(&aliasGrowth{}) }

// parseWithin is parse for a document that shares the limit on aliases with others.
func (d Document) parseWithin(growth *aliasGrowth) (*yaml3.Node, error) {
	var doc yaml3.Node
	if err := yaml3.Unmarshal(d.Data, &doc); err != nil {
		return nil, d.syntaxProblem(err)
	}
	if len(doc.Content) == 0 {
		return &yaml3.Node{Kind: yaml3.ScalarNode, Tag: "!!null", Line: 1}, nil
	}
	growth.sizes = map[*yaml3.Node]int{}
	growth.measure(&doc)
	if growth.added > maxAliasGrowth {
		return nil, fault(d.File, d.Line, "aliases expand this document by more than 8 MiB, or without end", "use fewer nested aliases")
	}
	return doc.Content[0], nil
}

type aliasGrowth struct {
	// sizes holds the expanded size of each anchored node that has been measured.
	sizes map[*yaml3.Node]int
	added int
}

func (g *aliasGrowth) measure(n *yaml3.Node) int {
	const nodeSize = 16
	if g.added > maxAliasGrowth {
		return 0
	}
	if n.Kind == yaml3.AliasNode {
		size, done := g.sizes[n.Alias]
		if !done { // the alias is inside its own anchor
			size = maxAliasGrowth + 1
		}
		g.added += size
		return size
	}
	size := nodeSize + len(n.Value)
	for _, child := range n.Content {
		size += g.measure(child)
	}
	if n.Anchor != "" {
		g.sizes[n] = size
	}
	return size
}

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:unmarshal errors:\s*)?(?:line (\d+): )?(.*)$`)

func (d Document) syntaxProblem(err error) problem.Problem {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	line = max(line, 1)
	p := fault(d.File, d.Line+line-1, "not valid YAML: "+WithoutValues(match[2]), "")
	if alias := quotedAlias.FindStringSubmatch(match[2]); alias != nil {
		// The parser gives the alias's name in place of its line.
		before, _, _ := bytes.Cut(d.Data, []byte("*"+alias[1]))
		p.Line = d.Line + bytes.Count(before, []byte("\n"))
		p.Fix = "define the anchor above, or put text that starts with * in quotes"
		return p
	}

	lines := strings.Split(string(d.Data), "\n")
	near := strings.Join(lines[min(max(line-2, 0), len(lines)):min(line+1, len(lines))], "\n")
	_, infinite := errors.AsType[*json.UnsupportedValueError](err)
	switch {
	case infinite:
		p.Message, p.Fix = "an unquoted .inf or .nan is not a number that Kubernetes can hold", "put it in quotes"
	case strings.Contains(p.Message, "map key"):
		// The parser's text would quote the whole key and its value.
		p.Message, p.Fix = "not valid YAML: a key is empty, a list or a map", "put text that starts with {{ in quotes"
	case strings.Contains("\n"+near, "\n```"):
		p.Fix = "remove the ``` lines: they are Markdown"
	case bytes.Contains(d.Data, []byte("\n>>>>>>> ")):
		p.Fix = "resolve the merge conflict"
	case strings.Contains("\n"+near, "\n\t"):
		p.Fix = "indent with spaces, not tabs"
	case strings.Contains(near, "\u00a0"):
		p.Fix = "replace the no-break spaces with plain ones"
	case strings.Contains(near, "{{"):
		p.Fix = "only files under templates/ are Helm templates"
	}
	return p
}

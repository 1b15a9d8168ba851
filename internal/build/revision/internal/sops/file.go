package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// maxDepth is far beyond any real file, and keeps the paths of values short.
const maxDepth = 200

var errTooDeep = errors.New("it is nested too deeply")

// file holds objects, lists and scalars.
type file struct {
	documents []object
	isJSON    bool
}

// object keeps its members' order, which the MAC depends on.
type object []member

type member struct {
	key   string
	value any
}

func (o object) get(key string) any {
	if i := slices.IndexFunc(o, func(m member) bool { return m.key == key }); i >= 0 {
		return o[i].value
	}
	return nil
}

func parse(data []byte) (*file, error) {
	if err := yamlfile.CheckSize("", data); err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	f := &file{isJSON: json.Valid(data)}
	if f.isJSON {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		return f, f.add(fromJSON(decoder, 0))
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return f, nil
		} else if err != nil {
			return nil, err
		}
		if err := f.add(fromYAML(doc.Content[0], 0)); err != nil {
			return nil, err
		}
	}
}

func (f *file) add(value any, err error) error {
	if doc, ok := value.(object); ok {
		f.documents = append(f.documents, doc)
	} else if err == nil && value != nil {
		err = errors.New("a document is not a map")
	}
	return err
}

func fromYAML(node *yaml.Node, depth int) (value any, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch node.Kind {
	case yaml.MappingNode:
		o := make(object, len(node.Content)/2)
		for i := range o {
			o[i].key = node.Content[2*i].Value
			if o[i].value, err = fromYAML(node.Content[2*i+1], depth+1); err != nil {
				return nil, err
			}
		}
		return o, nil
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			if list[i], err = fromYAML(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	case yaml.ScalarNode:
		if node.Decode(&value) != nil {
			return nil, fmt.Errorf("line %d has a value that does not fit its tag", node.Line)
		}
		return value, nil
	default:
		return nil, fmt.Errorf("line %d has an alias, which SOPS never writes", node.Line)
	}
}

func fromJSON(decoder *json.Decoder, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := decoder.Token()
	if number, ok := token.(json.Number); ok {
		if n, err := strconv.Atoi(number.String()); err == nil {
			return n, nil
		}
		return number.Float64()
	}
	if _, nested := token.(json.Delim); !nested {
		return token, err
	}
	items := []any{}
	for decoder.More() {
		item, err := fromJSON(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil || token == json.Delim('[') {
		return items, err
	}
	o := object{}
	for pair := range slices.Chunk(items, 2) {
		o = append(o, member{fmt.Sprint(pair[0]), pair[1]})
	}
	return o, nil
}

// whole returns the text of a file that was encrypted as one value. Like SOPS,
// it tells that from JSON with the same single key by the file's name.
func (f *file) whole(name string) (string, bool) {
	if !f.isJSON || len(f.documents[0]) != 1 || slices.Contains([]string{".json", ".yaml", ".yml"}, path.Ext(name)) {
		return "", false
	}
	text, ok := f.documents[0].get("data").(string)
	return text, ok
}

func (f *file) encode() ([]byte, error) {
	var buf bytes.Buffer
	var errs []error
	if f.isJSON {
		errs = append(errs, json.NewEncoder(&buf).Encode(f.documents[0]))
	} else {
		encoder := yaml.NewEncoder(&buf)
		for _, doc := range f.documents {
			errs = append(errs, encoder.Encode(toYAML(doc)))
		}
		errs = append(errs, encoder.Close())
	}
	if errors.Join(errs...) != nil {
		// The encoders' errors quote values.
		return nil, errors.New("it holds a value that its format cannot express")
	}
	return buf.Bytes(), nil
}

func toYAML(value any) *yaml.Node {
	node := &yaml.Node{}
	switch v := value.(type) {
	case object:
		node.Kind = yaml.MappingNode
		for _, m := range v {
			key := toYAML(m.key)
			if m.key == "<<" {
				key = &yaml.Node{Kind: yaml.ScalarNode, Value: m.key}
			}
			node.Content = append(node.Content, key, toYAML(m.value))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range v {
			node.Content = append(node.Content, toYAML(item))
		}
	case string:
		// Quoted, it is a string to every YAML version, and keeps all its white space.
		node.SetString(v)
		node.Style = yaml.DoubleQuotedStyle
	default:
		_ = node.Encode(v) // Numbers, booleans, times and nil always encode.
	}
	return node
}

func (o object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, m := range o {
		key, keyErr := json.Marshal(m.key)
		value, err := json.Marshal(m.value)
		if err := errors.Join(keyErr, err); err != nil {
			return nil, err
		}
		members[i] = slices.Concat(key, []byte(":"), value)
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

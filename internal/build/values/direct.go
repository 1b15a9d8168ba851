package values

import "text/template/parse"

// maxPieces keeps a direct template far within the budget that it is not charged to.
const maxPieces = 1000

// direct is a template of only text and fields, such as ${ .ClusterName }, as
// most are. It prints several times faster than text/template.
type direct []piece

// piece is text, or else the keys that lead to a field.
type piece struct {
	text []byte
	keys []string
}

// directOf returns nil for a template that does anything more.
func directOf(tree *parse.Tree) direct {
	if tree == nil || len(tree.Root.Nodes) > maxPieces {
		return nil
	}
	var pieces direct
	for _, node := range tree.Root.Nodes {
		if text, ok := node.(*parse.TextNode); ok {
			pieces = append(pieces, piece{text: text.Text})
			continue
		}
		action, ok := node.(*parse.ActionNode)
		if !ok || len(action.Pipe.Decl) > 0 || len(action.Pipe.Cmds) != 1 || len(action.Pipe.Cmds[0].Args) != 1 {
			return nil
		}
		field, ok := action.Pipe.Cmds[0].Args[0].(*parse.FieldNode)
		if !ok {
			return nil
		}
		pieces = append(pieces, piece{keys: field.Ident})
	}
	return pieces
}

// print appends the output. It gives up unless every field is a string, and leaves the verdict to text/template.
func (d direct) print(output []byte, data map[string]any) ([]byte, bool) {
	for _, p := range d {
		output = append(output, p.text...)
		if p.keys != nil {
			text, ok := lookup(data, p.keys)
			if !ok {
				return nil, false
			}
			output = append(output, text...)
		}
		if len(output) > maxOutput {
			return nil, false
		}
	}
	return output, d != nil
}

// lookup returns the string that keys lead to, if they lead to one.
func lookup(data map[string]any, keys []string) (string, bool) {
	var value any = data
	for _, key := range keys {
		inner, _ := value.(map[string]any)
		value = inner[key]
	}
	text, ok := value.(string)
	return text, ok
}

package render

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// cut is how a Kustomize replacement takes one piece of its source.
type cut struct {
	Delimiter string
	Index     int
}

// replacing is a replacement, or what lists some. Kustomize matches keys in any case.
type replacing struct {
	Source       struct{ Options cut }
	Replacements []replacing
}

// WithPieces adds to some texts each piece that the replacements in the files can cut from them, or from such a piece.
func WithPieces(texts []string, files tree.Tree) []string {
	if len(texts) == 0 {
		return nil
	}
	cuts := cutsIn(files)
	found := map[string]bool{}
	for todo := slices.Clone(texts); len(todo) > 0; todo = todo[1:] {
		text := todo[0]
		if text == "" || found[text] {
			continue
		}
		found[text] = true
		for c := range cuts {
			if pieces := strings.Split(text, c.Delimiter); c.Index < len(pieces) {
				todo = append(todo, pieces[c.Index])
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func cutsIn(files tree.Tree) map[cut]bool {
	var todo []replacing
	for _, data := range files {
		docs, _ := yamlfile.Split("", data) // What is not YAML holds no replacement.
		for _, doc := range docs {
			encoded, _ := doc.JSON()
			var one replacing
			var list []replacing
			_ = json.Unmarshal(encoded, &one) // At most one of the two fits.
			_ = json.Unmarshal(encoded, &list)
			todo = append(append(todo, one), list...)
		}
	}
	cuts := map[cut]bool{}
	for ; len(todo) > 0; todo = append(todo[1:], todo[0].Replacements...) {
		if c := todo[0].Source.Options; c.Delimiter != "" && c.Index >= 0 {
			cuts[c] = true
		}
	}
	return cuts
}

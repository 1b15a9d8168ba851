package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// keepLiterals turns those literals of a kustomization's generators that hold control characters
// into files beside it. Kustomize reads its own settings' JSON as YAML, which only a file's text escapes.
func keepLiterals(files tree.Tree, name string) error {
	var k types.Kustomization
	if err := k.Unmarshal(files[name]); err != nil {
		return err
	}
	var generators []*types.KvPairSources
	for i := range k.ConfigMapGenerator {
		generators = append(generators, &k.ConfigMapGenerator[i].KvPairSources)
	}
	for i := range k.SecretGenerator {
		generators = append(generators, &k.SecretGenerator[i].KvPairSources)
	}
	moved := 0
	for _, generator := range generators {
		var plain []string
		for _, literal := range generator.LiteralSources {
			key, value, _ := strings.Cut(literal, "=")
			if !strings.ContainsFunc(value, yamlfile.NeedsEscape) {
				plain = append(plain, literal)
				continue
			}
			moved++
			file := fmt.Sprintf(".literal-%d", moved)
			files[path.Join(path.Dir(name), file)] = []byte(unquoted(value))
			generator.FileSources = append(generator.FileSources, key+"="+file)
		}
		generator.LiteralSources = plain
	}
	if err := checkSettings(k); err != nil || moved == 0 {
		return err
	}
	var err error
	files[name], err = yamlfile.MarshalJSON(k)
	return err
}

// unquoted takes off one pair of quotes, as Kustomize does with a literal.
func unquoted(value string) string {
	for _, quote := range []string{`"`, "'"} {
		if len(value) > 1 && strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return value[1 : len(value)-1]
		}
	}
	return value
}

// checkSettings refuses the one character that Kustomize would silently change in its own settings.
func checkSettings(settings any) error {
	data, err := json.Marshal(settings)
	if err == nil && bytes.ContainsRune(data, '\u0085') {
		return errors.New("a setting holds U+0085, which Kustomize would turn into a space: put the text in a resource or in a patch's own file")
	}
	return err
}

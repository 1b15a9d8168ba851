package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// maxRendered bounds what the parent process is given: as text, as objects, and as a diff prints them.
	maxRendered = 32 << 20
	// maxObject is the largest request that an API server reads.
	maxObject = 3 << 20
	// nodeSize is about what a value takes in a decoded object, besides its text.
	nodeSize = 64
	// cannotSwell is the most text that no nesting takes beyond maxRendered. Only an anchor could, so it need not be parsed here.
	cannotSwell = 4 << 10
)

// excess says what is too large about a rendering that takes so many bytes to send, if anything is.
func (r *Rendered) excess(encoded int) string {
	whole := fmt.Sprintf("the bundle renders to more than %d MiB: split it, or look for a count that is too large", maxRendered>>20)
	if encoded > maxRendered {
		return whole
	}
	streams := []string{r.CRDs, r.Manifest, r.HookManifest()}
	if text := strings.Join(streams, ""); len(text) <= cannotSwell && !strings.Contains(text, "&") {
		return ""
	}
	var total size
	var object string
	for _, stream := range streams {
		// The parent reports a fault, and stops reading at the same place.
		_, _ = parse(stream, func(source string, o *unstructured.Unstructured) error {
			before := total.text
			if total.add(o.Object, 0); total.text-before > maxObject {
				// Its name may be made from a secret.
				object = fmt.Sprintf("an object of %s is over the %d MiB that an API server takes", source, maxObject>>20)
			}
			o.Object = nil // Only its size is needed.
			return nil
		})
	}
	if object == "" && total.text+max(total.nodes*nodeSize, total.indentation) > maxRendered {
		return whole
	}
	return object
}

// size measures decoded objects. Aliases and nesting can make them far larger than the YAML that they came from.
type size struct{ text, nodes, indentation int }

func (s *size) add(value any, depth int) {
	s.nodes++
	s.indentation += 2 * depth
	switch value := value.(type) {
	case string:
		s.text += len(value)
		s.indentation += 2 * depth * strings.Count(value, "\n")
	case []any:
		for _, item := range value {
			s.add(item, depth+1)
		}
	case map[string]any:
		for key, item := range value {
			s.text += len(key)
			s.add(item, depth+1)
		}
	}
}

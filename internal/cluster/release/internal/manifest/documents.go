package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// rawSource is the source of the documents that no chart made: raw manifests, and Kustomize's output.
const rawSource = "manifests"

// sort parts hooks from objects, orders both, and forces their namespace if asked to.
func (r *Rendered) sort(files map[string]string, req Request) error {
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		// Not wrapped: the parser's own text may quote a Secret's value.
		return errors.New(yamlfile.WithoutValues(err.Error()))
	}
	if req.Spec.Namespace.Force {
		var errs []error
		for _, hook := range hooks {
			if err := moveTo(req.Release.Namespace, hook.Path, &hook.Manifest); !isTest(hook) {
				errs = append(errs, err)
			}
		}
		for i := range documents {
			errs = append(errs, moveTo(req.Release.Namespace, documents[i].Name, &documents[i].Content))
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	var stream strings.Builder
	for _, document := range documents {
		writeDocument(&stream, document.Name, document.Content)
	}
	r.Manifest, r.Hooks = stream.String(), hooks
	return nil
}

// isTest reports whether only `helm test` runs a hook. Slipway never does, so no fault in one stops a deploy.
func isTest(hook *release.Hook) bool {
	return !slices.ContainsFunc(hook.Events, func(event release.HookEvent) bool { return event != release.HookTest })
}

// HookManifest returns the hooks that Slipway may run, as one stream. It leaves out the tests.
func (r *Rendered) HookManifest() string {
	return streamOf(slices.DeleteFunc(slices.Clone(r.Hooks), isTest))
}

// Stream returns all that was rendered: the files of crds/, the objects, then the hooks with the tests.
func (r *Rendered) Stream() string { return r.CRDs + r.Manifest + streamOf(r.Hooks) }

func streamOf(hooks []*release.Hook) string {
	var stream strings.Builder
	for _, hook := range hooks {
		writeDocument(&stream, hook.Path, hook.Manifest)
	}
	return stream.String()
}

// postRender passes the templates' output through a kustomization. If that
// fails with the tests among the input, it leaves them as they are.
func postRender(p assignment.PostRender, files map[string]string) (map[string]string, error) {
	documents := split(files)
	output, err := render.PostRender(p, join(documents))
	result := map[string]string{}
	if err != nil {
		var others []document
		for _, d := range documents {
			if d.isTest() {
				result[d.source] += "---\n" + d.text + "\n"
			} else {
				others = append(others, d)
			}
		}
		if len(others) < len(documents) {
			output, err = render.PostRender(p, join(others))
		}
	}
	if err != nil {
		return nil, err
	}
	result[path.Join(p.Dir, "kustomization.yaml")] = keepEnds(output)
	return result, nil
}

// document is a part of a template's output.
type document struct{ source, text string }

func (d document) isTest() bool {
	hooks, _, _ := releaseutil.SortManifests(map[string]string{d.source: d.text}, nil, nil) // What does not parse is no test.
	return len(hooks) == 1 && isTest(hooks[0])
}

// split parts the templates' output as Helm does.
func split(files map[string]string) []document {
	var documents []document
	for _, name := range slices.Sorted(maps.Keys(files)) {
		parts := releaseutil.SplitManifests(files[name])
		for i := range len(parts) {
			documents = append(documents, document{name, parts[fmt.Sprintf("manifest-%d", i)]})
		}
	}
	return documents
}

func join(documents []document) []byte {
	var stream strings.Builder
	for _, d := range documents {
		writeDocument(&stream, d.source, d.text)
	}
	return []byte(stream.String())
}

func writeDocument(stream *strings.Builder, source, text string) {
	stream.WriteString("---\n" + sourceComment + source + "\n")
	stream.WriteString(text)
	stream.WriteString("\n")
}

// keepEnds applies keepEnd to every document of a stream, so that each reads as it was written.
func keepEnds(stream []byte) string {
	documents := strings.Split(strings.TrimSuffix(string(stream), "\n"), "\n---")
	for i := range documents {
		documents[i] = keepEnd(documents[i])
	}
	return strings.Join(documents, "\n---")
}

// keepEnd ends a text with a comment if the white space after its last document
// is part of a string. Helm 3 would trim that off, where Helm 4 adds a line end to it.
func keepEnd(text string) string {
	last := text[strings.LastIndex(text, "\n---")+1:]
	trimmed := strings.TrimRightFunc(last, unicode.IsSpace)
	if !mayEndInString(trimmed, last[len(trimmed):]) {
		return text
	}
	whole, err := yaml.YAMLToJSON([]byte(last + "\n"))
	cut, _ := yaml.YAMLToJSON([]byte(trimmed + "\n")) // If this fails, the two differ.
	if err != nil || bytes.Equal(whole, cut) {
		return text
	}
	return text + "\n#"
}

// mayEndInString spares most documents from being parsed to find out whether the space after them counts.
func mayEndInString(document, space string) bool {
	switch {
	case strings.Trim(space, " \t\r\n") != "":
		// To YAML, a no-break space and its kin are letters.
		return true
	case strings.ContainsAny(space, " \t"):
		return strings.ContainsAny(document, "|>")
	}
	// Blank lines count only in a block of text with a header such as |+ or >2+.
	for before, rest, found := strings.Cut(document, "+"); found; before, rest, found = strings.Cut(rest, "+") {
		before = strings.TrimRight(before, "123456789")
		if strings.HasSuffix(before, "|") || strings.HasSuffix(before, ">") {
			return true
		}
	}
	return false
}

// moveTo sets the namespace of a document's objects. On an error it leaves the document as it is.
func moveTo(namespace, source string, document *string) error {
	objects, err := parseDocument([]byte(*document + "\n"))
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	if !slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetNamespace() != namespace }) {
		return nil
	}
	for _, object := range objects {
		object.SetNamespace(namespace)
	}
	moved, err := format(objects)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	*document = moved
	return nil
}

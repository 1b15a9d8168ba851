package applyfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// ParseObjects reads Kubernetes objects of any kind, as kubectl prints them: as YAML documents, as JSON values, or in Lists.
func ParseObjects(file File) ([]*unstructured.Unstructured, []problem.Problem) {
	docs, err := yamlfile.Split(file.Name, file.Data)
	if err != nil {
		return nil, broken(err).problems
	}
	var objects []*unstructured.Unstructured
	var problems []problem.Problem
	for _, doc := range docs {
		for _, part := range jsonValues(doc) {
			found, err := objectsIn(part)
			if err != nil {
				p := problem.From(err)
				p.File, p.Line = part.File, cmp.Or(p.Line, part.Line)
				problems = append(problems, p)
			}
			objects = append(objects, found...)
		}
	}
	return objects, problems
}

// jsonValues parts a stream of JSON values. Any other document stays whole.
func jsonValues(doc yamlfile.Document) []yamlfile.Document {
	var parts []yamlfile.Document
	decoder := json.NewDecoder(bytes.NewReader(doc.Data))
	for line, counted := doc.Line, 0; ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return parts
		}
		if err != nil && len(parts) > 0 && parts[0].Data[0] == '{' {
			// As one YAML document, all but the first value would go unread.
			last := parts[len(parts)-1]
			line += bytes.Count(last.Data, []byte("\n"))
			return append(parts, yamlfile.Document{File: doc.File, Line: line, Data: doc.Data[counted+len(last.Data):]})
		}
		if err != nil {
			return []yamlfile.Document{doc}
		}
		start := int(decoder.InputOffset()) - len(value)
		line, counted = line+bytes.Count(doc.Data[counted:start], []byte("\n")), start
		parts = append(parts, yamlfile.Document{File: doc.File, Line: line, Data: value})
	}
}

func objectsIn(doc yamlfile.Document) ([]*unstructured.Unstructured, error) {
	data, err := doc.JSON()
	if err != nil {
		return nil, discreet(doc, problem.From(err))
	}
	var value any
	if utiljson.Unmarshal(data, &value) != nil {
		return nil, problem.Problem{Severity: problem.Error, Message: "a number is too large, or the document too deep"}
	}
	return flatten(value, nil)
}

// flatten opens lists. The items of a typed list, such as a PodList, take their type from it.
func flatten(value any, list *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if value == nil {
		return nil, nil
	}
	items, isList := value.([]any)
	if !isList {
		fields, _ := value.(map[string]any)
		object := &unstructured.Unstructured{Object: fields}
		if list != nil && fields != nil && object.GetKind() == "" {
			object.SetAPIVersion(list.GetAPIVersion())
			object.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
		}
		if object.GroupVersionKind().Version == "" || len(validation.IsDNS1035Label(strings.ToLower(object.GetKind()))) > 0 {
			return nil, problem.Problem{
				Severity: problem.Error, Message: "this is not a Kubernetes object: it needs an apiVersion and a kind, such as apps/v1 and Deployment",
				Fix: "give what `kubectl get -o yaml` prints",
			}
		}
		if !strings.HasSuffix(strings.ToLower(object.GetKind()), "list") || object.GetName() != "" {
			return []*unstructured.Unstructured{object}, nil
		}
		if items, isList = fields["items"].([]any); !isList && fields["items"] != nil {
			return nil, problem.Problem{Severity: problem.Error, Field: "items", Message: "must be a list", Fix: `start each entry with "- "`}
		}
		list = object
	}
	var objects []*unstructured.Unstructured
	for _, item := range items {
		found, err := flatten(item, list)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

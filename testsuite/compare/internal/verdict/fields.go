package verdict

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Fields maps the path of each of an object's leaves to its value, as JSON.
// An item of a list is [NAME] if all the items have names of their own, and else [INDEX].
type Fields map[string]string

// The fields that are not plain paths, or that rules look for.
const (
	fieldUID         = "metadata.uid"
	fieldTerminating = "metadata.terminating"
	fieldHook        = "metadata.annotations.helm.sh/hook"
	// orderSuffix ends the field that lists the names of a list's items.
	orderSuffix = "[order]"
	// FieldHistory is the [Release]'s revisions, oldest first, as in "1:superseded 2:deployed".
	FieldHistory = "history"
)

// Flatten returns the fields of an object, without its status and the API
// server's bookkeeping. The UID stays, since it shows whether an object was replaced.
func Flatten(object map[string]any) Fields {
	object = maps.Clone(object)
	delete(object, "status")
	if metadata, ok := object["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		if metadata["deletionTimestamp"] != nil {
			metadata["terminating"] = true
		}
		for _, name := range []string{
			"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields", "resourceVersion",
		} {
			delete(metadata, name)
		}
		object["metadata"] = metadata
	}
	if data, ok := object["data"].(map[string]any); ok && object["kind"] == "Secret" {
		object["data"] = decodeTexts(data)
	}

	fields := Fields{}
	for name, value := range object {
		fields.add(name, value)
	}
	return fields
}

func (f Fields) add(path string, value any) {
	// A CRD's schema can have a hundred thousand leaves.
	if strings.HasSuffix(path, ".openAPIV3Schema") {
		f[path] = fmt.Sprintf(`"sha256:%.8x"`, sha256.Sum256([]byte(encode(value))))
		return
	}
	if members, ok := value.(map[string]any); ok && len(members) > 0 {
		for name, member := range members {
			f.add(path+"."+name, member)
		}
		return
	}
	if items, ok := value.([]any); ok && len(items) > 0 {
		f.addItems(path, items)
		return
	}
	f[path] = withoutTokenName(encode(value))
}

func (f Fields) addItems(path string, items []any) {
	names, named := itemNames(items)
	if named {
		f[path+orderSuffix] = encode(names)
	}
	for i, item := range items {
		label := strconv.Itoa(i)
		if named {
			label = strconv.Quote(names[i])
		}
		f.add(path+"["+label+"]", item)
	}
}

// itemNames returns the items' names, if each has one of its own.
func itemNames(items []any) (names []string, ok bool) {
	seen := map[string]bool{}
	for _, item := range items {
		members, _ := item.(map[string]any)
		name, _ := members["name"].(string)
		if name == "" || seen[name] {
			return nil, false
		}
		seen[name] = true
		names = append(names, withoutTokenName(name))
	}
	return names, true
}

// tokenVolume matches the volume that the API server adds to each pod.
var tokenVolume = regexp.MustCompile(`kube-api-access-\w{5}`)

func withoutTokenName(text string) string {
	return tokenVolume.ReplaceAllString(text, "kube-api-access")
}

func isOrder(field string) bool { return strings.HasSuffix(field, orderSuffix) }

// sharedOrder returns an order with only the names that another has too. An item that one lacks is a difference of its own.
func sharedOrder(order, other string) string {
	var names, others []string
	_ = json.Unmarshal([]byte(order), &names) // An absent order has no names.
	_ = json.Unmarshal([]byte(other), &others)
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(others, name) }), ", ")
}

// decodeTexts takes a Secret's texts out of base64, so that a password within a file can be told from the rest.
func decodeTexts(data map[string]any) map[string]any {
	decoded := maps.Clone(data)
	for name, value := range data {
		text, _ := value.(string)
		plain, err := base64.StdEncoding.DecodeString(text)
		if err == nil && utf8.Valid(plain) {
			decoded[name] = string(plain)
		}
	}
	return decoded
}

func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return strings.TrimSpace(text.String())
}

// plain returns the text of a value that is a string, and the JSON of any other.
func plain(value string) string {
	var text string
	if json.Unmarshal([]byte(value), &text) != nil {
		return value
	}
	return text
}

// under reports whether a field is the one at path, or a part of it.
func under(field, path string) bool {
	return field == path || strings.HasPrefix(field, path+".") || strings.HasPrefix(field, path+"[")
}

package sops

import (
	"errors"
	"slices"
)

// standIns has a value of each of SOPS's types. The text is valid base64, as a Secret's data must be.
var standIns = map[string]any{"str": "c29wcw==", "bytes": "c29wcw==", "int": 1, "float": 1.0, "bool": false, "time": "2000-01-01T00:00:00Z"}

// Outline returns what shows of a file that none of the age keys opens: its
// documents, with a made-up value for each encrypted one. It leaves out an object
// whose kind or name is encrypted. It reports false for any other file, which is for Decrypt.
func Outline(name string, data []byte, ageKeys []string) ([]byte, bool) {
	f, err := parse(data)
	if err != nil {
		return nil, false
	}
	meta, err := f.takeMetadata()
	if err != nil {
		return nil, false
	}
	if _, err := meta.dataKey(ageKeys); !errors.Is(err, errNoKey) {
		return nil, false
	}
	f.documents = slices.DeleteFunc(f.documents, func(doc object) bool {
		metadata, _ := doc.get("metadata").(object)
		return doc.get("apiVersion") != nil && (isEncrypted(doc.get("kind")) || isEncrypted(metadata.get("name")))
	})
	if len(f.documents) == 0 {
		return []byte{}, true
	}
	if _, isWhole := f.whole(name); isWhole {
		return []byte{}, true
	}
	for _, doc := range f.documents {
		outline(doc)
	}
	outlined, err := f.encode()
	return outlined, err == nil
}

func isEncrypted(value any) bool {
	text, _ := value.(string)
	return valuePattern.MatchString(text)
}

// outline replaces the encrypted values of objects in place.
func outline(value any) any {
	switch v := value.(type) {
	case object:
		for i := range v {
			v[i].value = outline(v[i].value)
		}
	case []any:
		v = slices.DeleteFunc(v, isComment)
		for i := range v {
			v[i] = outline(v[i])
		}
		return v
	case string:
		if match := valuePattern.FindStringSubmatch(v); match != nil {
			return standIns[match[4]]
		}
	}
	return value
}

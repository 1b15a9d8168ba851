package render

import (
	"encoding/base64"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// explain turns an error of Kustomize into a problem that quotes no secret. It names the
// file and line of a fault in the YAML if there is one, and otherwise the kustomization.
func (s *selection) explain(kustomization string, err error) problem.Problem {
	var secrets secretValues
	for _, name := range s.read.Paths() {
		if s.generatorFiles[name] {
			secrets.addGeneratorFile(string(s.read[name]))
			continue
		}
		if err := yamlfile.Check(name, s.read[name]); err != nil {
			return problem.From(err)
		}
		secrets.addYAML(string(s.read[name]))
	}
	message := strings.ReplaceAll(err.Error(), mountPoint+"/", "")
	return problem.Problem{Severity: problem.Error, File: kustomization, Message: "kustomize: " + withoutContent(message, secrets)}
}

// dumps match the forms in which Kustomize and the patch libraries print a whole document:
// as YAML, as a quoted text of several lines, as JSON or Go syntax, and as a Go map.
var dumps = []*regexp.Regexp{
	regexp.MustCompile(`(?s)\s*\S*\n.*\n\S*\s*`),
	regexp.MustCompile(`\s*"(?:[^"\\]|\\.)*\\n(?:[^"\\]|\\.)*"\s*`),
	regexp.MustCompile(`(?s)\s*\S*\{.*\}\S*\s*`),
	regexp.MustCompile(`(?s)\s*\S*map\[.*\]\S*\s*`),
}

// withoutContent takes out of a library's message every document, and each secret that it quotes alone.
func withoutContent(message string, secrets secretValues) string {
	message = yamlfile.WithoutValues(mask.Of(secrets...).Text(message))
	for _, dump := range dumps {
		message = dump.ReplaceAllString(message, " … ")
	}
	return strings.TrimSpace(message)
}

// secretValues collects what Secrets, their patches and generators hold.
type secretValues []string

// base64Line is the width at which Kustomize folds a generated Secret's values.
const base64Line = 70

func (v *secretValues) add(value string) {
	*v = append(*v, value)
	for line := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, []byte(value)), base64Line) {
		*v = append(*v, string(line))
	}
}

// addAssignment adds the value of KEY=VALUE, or all of a text that has no "=".
func (v *secretValues) addAssignment(text string) {
	if _, value, _ := strings.Cut(text, "="); strings.Trim(value, "=") != "" {
		text = unquoted(value)
	}
	v.add(text)
}

func (v *secretValues) addGeneratorFile(text string) {
	v.add(text)
	for line := range strings.Lines(text) {
		v.addAssignment(strings.TrimSpace(line))
	}
}

var (
	mayHoldSecret = regexp.MustCompile(`(?i)secret|data|literals`)
	secretPath    = regexp.MustCompile(`^/(data|stringData)(/|$)`)
)

// addYAML adds all of a text that does not parse.
func (v *secretValues) addYAML(text string) {
	if !mayHoldSecret.MatchString(text) {
		return
	}
	for decoder := yaml3.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml3.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			v.add(text)
			return
		}
		v.find(&doc)
	}
}

// find looks for secrets below a node, also in the patches that a kustomization holds as text.
func (v *secretValues) find(n *yaml3.Node) {
	if n.Kind != yaml3.MappingNode {
		for _, child := range n.Content {
			v.find(child)
		}
		if n.Kind == yaml3.ScalarNode && n.Style != 0 && strings.Contains(n.Value, ":") {
			v.addYAML(n.Value)
		}
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key, value := pair[0].Value, pair[1]; {
		case key == "literals":
			addScalars(value, v.addAssignment)
		case holdsSecret(n, key):
			addScalars(value, v.add)
		default:
			v.find(value)
		}
	}
}

// holdsSecret reports whether a key of a map has a secret under it. In a Secret a misspelt key counts too.
func holdsSecret(mapping *yaml3.Node, key string) bool {
	kind := textAt(mapping, "kind")
	isSecret := strings.EqualFold(kind, "Secret")
	switch {
	case isSecret && textAt(mapping, "apiVersion") != "":
		return !slices.Contains([]string{"apiversion", "kind", "metadata", "type"}, strings.ToLower(key))
	case key == "value":
		return secretPath.MatchString(textAt(mapping, "path"))
	default:
		return key == "stringData" || key == "data" && (isSecret || kind == "")
	}
}

func textAt(mapping *yaml3.Node, key string) string {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if strings.EqualFold(pair[0].Value, key) {
			return pair[1].Value
		}
	}
	return ""
}

// addScalars adds the values below a node. A key counts only if it has no value, as in {password:hunter2}.
func addScalars(n *yaml3.Node, add func(string)) {
	switch n.Kind {
	case yaml3.ScalarNode:
		add(n.Value)
	case yaml3.AliasNode:
		add(n.Alias.Value)
	case yaml3.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			if pair[1].Tag == "!!null" {
				addScalars(pair[0], add)
			}
			addScalars(pair[1], add)
		}
	default:
		for _, child := range n.Content {
			addScalars(child, add)
		}
	}
}

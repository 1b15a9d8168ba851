package values

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// Output is what the templates printed for one cluster. Printing is cheap, and
// reading the result is not, so a caller can remember Values by Key.
type Output struct {
	// Key is equal for two outputs of a template only if all else about them is.
	Key string
	// MissingLabels are those that the values name and the cluster lacks. Each reads as "".
	MissingLabels []string
	// Texts are the results of Input.Texts.
	Texts map[string]string

	template *Template
	context  *Context
	// words, if set, are for the stencil, and stand in for varying.
	words   []string
	varying []byte
	keyed   [][]byte
}

// Run runs the templates for a cluster. Its error holds a problem.Problem.
func (t *Template) Run(c *Context) (Output, error) {
	o := Output{template: t, context: c}
	key := make([]byte, 0, 256)
	add := func(part []byte) { key = append(binary.AppendUvarint(key, uint64(len(part))), part...) }
	if o.words = t.stencil.words(c); o.words != nil {
		add(nil) // More parts than the other way has, so no key is the same.
		for _, word := range o.words {
			add([]byte(word))
		}
	} else if t.varying != nil {
		var err error
		if o.varying, err = t.varying.run(c); err != nil {
			return o, err
		}
		add(o.varying)
	}
	for _, k := range t.keyed {
		text, err := k.run(c)
		if err != nil {
			return o, err
		}
		o.keyed = append(o.keyed, text)
		add(text)
		if len(key) > maxOutput {
			return o, k.explain(errRunaway)
		}
	}
	if len(t.texts) > 0 {
		o.Texts = make(map[string]string, len(t.texts))
	}
	for _, p := range t.texts {
		text, err := p.run(c)
		if err != nil {
			return o, err
		}
		o.Texts[p.field] = string(text)
		add(text)
		if len(key) > maxOutput {
			return o, p.explain(errRunaway)
		}
	}
	for _, name := range t.labels {
		if value, ok := c.label(name); ok {
			add([]byte("=" + value))
		} else {
			add(nil)
			o.MissingLabels = append(o.MissingLabels, name)
		}
	}
	o.Key = string(key)
	return o, nil
}

// Values returns the cluster's values as json.Marshal writes them, or nothing
// if there are none. Its error is a problem.Problem.
func (o Output) Values() (json.RawMessage, error) {
	t := o.template
	if o.words == nil {
		return o.encode(o.varying)
	}
	if filled, ok := t.stencil.fill(o.words); ok {
		return filled, nil
	}
	printed, err := t.varying.run(o.context)
	if err != nil {
		return nil, err
	}
	return o.encode(printed)
}

// encode joins the fixed values, what the varying ones printed, the labels and the template values.
func (o Output) encode(printed []byte) (json.RawMessage, error) {
	t := o.template
	varying, err := t.readVarying(printed)
	if err != nil {
		return nil, err
	}
	all := rejoin(t.fixed, t.templated, varying)
	// A label holds no template, so substituting last gives what substituting
	// first would, and the templates need parsing only once.
	if len(t.labels) > 0 {
		all = substitute(all, func(name string) string {
			value, _ := o.context.label(name)
			return value
		})
	}
	for i, k := range t.keyed {
		if all[k.key], err = k.read(o.keyed[i]); err != nil {
			return nil, err
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(all)
	if err != nil {
		return nil, unencodable(err)
	}
	return data, nil
}

func (t *Template) readVarying(printed []byte) (map[string]any, error) {
	if t.varying == nil {
		return nil, nil
	}
	value, err := t.varying.read(printed)
	if err != nil {
		return nil, err
	}
	varying, isMap := value.(map[string]any)
	if !isMap && value != nil {
		return nil, fault(t.varying.field, "the template's result is not a map of values", "")
	}
	return varying, nil
}

// rejoin lays the result of the templated values over the fixed ones, and merges the maps that split parted.
// If a template prints the key of any other fixed map, it replaces that map, unless the map names a label.
// Merge would differ there, and so change digests.
func rejoin(fixed, templated, result map[string]any) map[string]any {
	all := make(map[string]any, len(fixed)+len(result))
	maps.Copy(all, fixed)
	for key, value := range result {
		below, wasMap := fixed[key].(map[string]any)
		above, isMap := value.(map[string]any)
		inner, parted := templated[key].(map[string]any)
		if wasMap && isMap && (parted || holds(below, labelPrefix)) {
			value = rejoin(below, inner, above)
		}
		all[key] = value
	}
	return all
}

func (p *program) read(text []byte) (any, error) {
	if bytes.ContainsRune(text, '\u0085') && !json.Valid(text) {
		return nil, fault(p.field, "the template's result holds U+0085, which YAML would read as a line end", "pass the text through quote")
	}
	if yamlfile.Items(text) > yamlfile.MaxItems {
		return nil, p.explain(errRunaway)
	}
	value, err := yamlfile.Document{Line: 1, Data: text}.Value()
	if err != nil {
		return nil, fault(p.field, "the template's result is "+problem.From(err).Message, "pass text that holds YAML's own signs through quote or toJson")
	}
	return value, nil
}

package values

import (
	"bytes"
	"encoding/binary"
	"encoding/json"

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

// Values returns the cluster's values exactly as json.Marshal writes them, or
// nothing if there are none. Its error is a problem.Problem.
func (o Output) Values() (json.RawMessage, error) {
	t := o.template
	if o.words != nil {
		if filled, ok := t.stencil.fill(o.words); ok {
			return filled, nil
		}
		var err error
		if o.varying, err = t.varying.run(o.context); err != nil {
			return nil, err
		}
	}
	var varying map[string]any
	if t.varying != nil {
		value, err := t.varying.read(o.varying)
		if err != nil {
			return nil, err
		}
		var isMap bool
		if varying, isMap = value.(map[string]any); !isMap && value != nil {
			return nil, fault(t.varying.field, "the template's result is not a map of values", "")
		}
	}
	// A label holds no template, so substituting last gives what substituting
	// first would, and the templates need parsing only once.
	label := func(name string) string {
		value, _ := o.context.label(name)
		return value
	}
	if len(t.labels) > 0 {
		varying = substitute(varying, label)
	}
	if varying == nil {
		varying = make(map[string]any, len(t.keyed))
	}
	for i, k := range t.keyed {
		value, err := k.read(o.keyed[i])
		if err != nil {
			return nil, err
		}
		varying[k.key] = whole{value}
	}
	if len(t.fixed)+len(varying) == 0 {
		return nil, nil
	}
	data, err := t.fixed.appendMerged(make([]byte, 0, t.fixed.size()+len(o.varying)+len(o.Key)), varying, label)
	if err != nil {
		return nil, unencodable(err)
	}
	return data, nil
}

// whole is a value that replaces what is below it, even if both are maps.
type whole struct{ value any }

func (w whole) MarshalJSON() ([]byte, error) { return json.Marshal(w.value) }

func (p *program) read(text []byte) (any, error) {
	if bytes.ContainsRune(text, '\u0085') && !json.Valid(text) {
		return nil, fault(p.field, "the template's result holds U+0085, which YAML would read as a line end", "pass the text through quote")
	}
	value, err := yamlfile.Document{Line: 1, Data: text}.Value()
	if err != nil {
		return nil, fault(p.field, "the template's result is "+problem.From(err).Message, "pass text that holds YAML's own signs through quote or toJson")
	}
	return value, nil
}

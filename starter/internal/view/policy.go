package view

import (
	"strings"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Policies is the text of `policy list`: each policy in the words that it was applied in.
func Policies(l screen.Look, policies []policy.Policy) string {
	var text strings.Builder
	for _, p := range policies {
		var limits any = p.Spec
		if p.Fleet != nil {
			limits = p.Fleet
		} else if p.Restriction != nil {
			limits = p.Restriction
		}
		written, _ := yamlfile.Marshal(limits) // It was decoded from JSON.
		text.WriteString(l.Paint(screen.Notice, string(p.Kind())+" "+p.Name) + "\n")
		for line := range strings.Lines(string(written)) {
			text.WriteString("  " + line)
		}
	}
	return text.String()
}

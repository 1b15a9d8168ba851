package release

import (
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
)

// The bounds of a revision's warnings.
const (
	maxWarnings = 10
	maxWarning  = 400
)

// warn notes something that the release asked for and did not get.
func (c *call) warn(format string, args ...any) {
	text := strings.Join(strings.Fields(c.secrets.Text(fmt.Sprintf(format, args...))), " ")
	if len(text) > maxWarning {
		text = strings.ToValidUTF8(text[:maxWarning], "") + "…"
	}
	c.warningsMu.Lock()
	defer c.warningsMu.Unlock()
	c.warnings = append(c.warnings, text)
}

// noteWarnings moves the call's warnings to a record, beside those of its earlier attempts.
func (c *call) noteWarnings(r *record.Record) {
	c.warningsMu.Lock()
	defer c.warningsMu.Unlock()
	const more = "There are more warnings."
	all := filtered(union(record.Warnings(&r.Meta), c.warnings), func(text string) bool { return text != more })
	if len(all) > maxWarnings {
		all = append(all[:maxWarnings], more)
	}
	r.SetWarnings(all)
	c.warnings = nil
}

// Warnings returns what the deployed revision asked for and did not get.
func (s State) Warnings() []string {
	if s.secrets == nil {
		return nil
	}
	for _, secret := range *s.secrets {
		if record.Revision(secret) == s.Deployed {
			return record.Warnings(secret)
		}
	}
	return nil
}

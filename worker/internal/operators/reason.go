package operators

import (
	"strings"
	"unicode/utf8"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// maxReason bounds a reason, in characters.
const maxReason = 1000

// reason returns why the caller asks for a change. Every route that is not a GET takes one.
func (r request) reason() string { return strings.TrimSpace(r.URL.Query().Get(api.ReasonQuery)) }

func (r request) checkReason() error {
	if reason := r.reason(); !utf8.ValidString(reason) || utf8.RuneCountInString(reason) > maxReason {
		return bad("the reason must be text of at most %d characters", maxReason)
	}
	return nil
}

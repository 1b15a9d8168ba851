package view

import (
	"cmp"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Tokens is the table of `token list`.
func Tokens(l screen.Look, now time.Time, tokens []api.Token) string {
	var rows [][]string
	for _, t := range tokens {
		expires := "in " + span(t.Expires.Sub(now))
		switch {
		case t.Expires.IsZero():
			expires = "never"
		case !t.Expires.After(now):
			expires = l.Paint(screen.Bad, "expired")
		}
		notes := join("; ", when(t.Own, "in use here"), when(len(t.Sources) > 0, "only "+strings.Join(t.Sources, ",")), Labels(t.Labels),
			when(!t.OverlapEnds.IsZero(), "old secret ends in "+span(t.OverlapEnds.Sub(now))))
		rows = append(rows, []string{
			t.Name, string(t.Role), cmp.Or(strings.Join(t.Workspaces, ","), "(all)"), expires, join(" by ", ago(now, t.Issued), t.IssuedBy), notes,
		})
	}
	return l.Table([]string{"NAME", "ROLE", "WORKSPACES", "EXPIRES", "ISSUED", "NOTES"}, rows)
}

// detailWidth is where a table cuts an entry's detail short. JSON has all of it.
const detailWidth = 200

// Audit is the table of `audit`.
func Audit(l screen.Look, zone *time.Location, entries []api.AuditEntry, workspaces bool) string {
	rows := [][]string{{"WORKSPACE", "TIME", "BY", "FROM", "RESULT", "CHANGE"}}
	for _, e := range entries {
		tone := screen.Notice
		if e.Result == api.AuditDone {
			tone = screen.Plain
		}
		// On one line, so that no reason can pass for another entry.
		line := func(text string) string {
			return ansi.Truncate(strings.Join(strings.Fields(text), " "), detailWidth, "…")
		}
		rows = append(rows, []string{
			e.Workspace, e.Time.In(zone).Format(time.DateTime), e.By, e.Address, l.Paint(tone, string(e.Result)),
			join(": ", join(" ", e.Action, e.Subject), line(e.Detail), line(e.Reason)),
		})
	}
	if !workspaces {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return l.Table(rows[0], rows[1:])
}

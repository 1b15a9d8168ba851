package view

import (
	"cmp"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Caller is the record of `whoami`.
func Caller(l screen.Look, now time.Time, hub string, c api.Caller) string {
	fields := []field{{"Name", l.Paint(screen.Strong, c.Name)}, {"Kind", string(c.Kind)}, {"Hub", hub}, {"Groups", strings.Join(c.Groups, ", ")}}
	for _, grant := range c.Grants {
		fields = append(fields, field{"Role", grant.String()})
	}
	expires := cmp.Or(when(c.Expires.IsZero(), "never"), "in "+span(c.Expires.Sub(now)))
	return record(l, append(fields, field{"Expires", expires}, field{"Warning", c.Warning})...)
}

// Sessions is the table of `session list`.
func Sessions(l screen.Look, now time.Time, sessions []api.Session) string {
	var rows [][]string
	for _, s := range sessions {
		rows = append(rows, []string{s.Name, string(s.Kind), s.Address, ago(now, s.Started), "in " + span(s.Expires.Sub(now)), cmp.Or(s.Grants.String(), "(none)")})
	}
	return l.Table([]string{"NAME", "KIND", "FROM", "STARTED", "EXPIRES", "ROLES"}, rows)
}

// Providers has a record for each.
func Providers(l screen.Look, providers []api.Provider) string {
	var records []string
	for _, p := range providers {
		fields := []field{
			{"Provider", l.Paint(screen.Strong, p.Name)}, {"Issuer", p.Issuer}, {"Redirect URL", p.RedirectURL}, {"Audience", p.Audience},
			{"Sessions", "of a " + string(p.Kind()) + ", for " + span(p.Lifetime())},
		}
		for _, rule := range p.Rules {
			fields = append(fields, field{"Rule", rule.String()})
		}
		records = append(records, record(l, fields...))
	}
	return sections(records...)
}

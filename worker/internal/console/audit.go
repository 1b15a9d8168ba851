package console

import (
	"net/http"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

const (
	listedEntries = 50
	// detailBytes is where an entry's detail is cut short.
	detailBytes = 600
)

type auditPage struct {
	Entries []api.AuditEntry
	Results []api.AuditResult
	// WholeHub means that the visitor may see the log of all workspaces.
	WholeHub bool
	Older    string
}

func audit(v *visit) (page, error) {
	query := values("limit", listedEntries+1, "before", v.Query("before"), "by", v.Query("by"), "search", v.Query("search"), "result", v.Query("result"))
	// The form has days, and the last one counts whole.
	for name, days := range map[string]int{"since": 0, "until": 1} {
		if v.Query(name) == "" {
			continue
		}
		day, err := time.Parse(time.DateOnly, v.Query(name))
		if err != nil {
			return page{}, refuse(http.StatusBadRequest, "%s must be a day like 2027-01-31", name)
		}
		query.Set(name, day.AddDate(0, 0, days).Format(time.RFC3339))
	}
	route := api.ListAudit
	if v.Query("all") != "" {
		route = api.ListHubAudit
	}
	entries, err := get[[]api.AuditEntry](v, route, query)
	if err != nil {
		return page{}, err
	}
	body := auditPage{
		Entries: entries[:min(len(entries), listedEntries)], WholeHub: v.Caller.Grants.Everywhere(api.RoleAdmin),
		Results: []api.AuditResult{api.AuditDone, api.AuditRefused, api.AuditFailed, api.AuditStarted},
	}
	if len(entries) > listedEntries {
		body.Older = v.Here("before", entries[listedEntries-1].ID)
	}
	for i := range body.Entries {
		body.Entries[i].Detail = words.Cut(body.Entries[i].Detail, detailBytes)
	}
	return page{template: "audit", Title: "Audit", Section: "audit", Live: true, Body: body}, nil
}

package operators

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

var auditID = regexp.MustCompile(`^\d\w*$`)

// auditFilter chooses entries of the audit log. Empty fields choose all.
type auditFilter struct {
	// before is an entry's ID, or how one begins.
	before     string
	since      time.Time
	by, search string
	result     store.AuditResult
	limit      int
}

func (r request) auditFilter() (f auditFilter, err error) {
	query := r.URL.Query()
	f = auditFilter{
		before: query.Get("before"), by: strings.ToLower(query.Get("by")), search: strings.ToLower(query.Get("search")),
		result: store.AuditResult(query.Get("result")),
	}
	if f.limit, err = r.limit(); err != nil {
		return f, err
	}
	if f.before != "" && !auditID.MatchString(f.before) {
		return f, bad("before must be the ID of an entry")
	}
	if !slices.Contains([]store.AuditResult{"", store.AuditStarted, store.AuditDone, store.AuditRefused, store.AuditFailed}, f.result) {
		return f, bad("the result must be Started, Done, Refused or Failed")
	}
	var until time.Time
	if f.since, until, err = r.period(); err != nil {
		return f, err
	}
	if end := store.AuditID(until); !until.IsZero() && until.Before(time.Now()) && (f.before == "" || end < f.before) {
		f.before = end
	}
	return f, nil
}

func (f auditFilter) matches(e store.AuditEntry) bool {
	return strings.Contains(strings.ToLower(e.By), f.by) && (f.result == "" || f.result == e.Result) &&
		strings.Contains(strings.ToLower(e.Action+" "+e.Subject+" "+e.Detail), f.search)
}

// searchAudit reads back through the log until it has enough. Entries are sealed, so no query can choose among them.
func (a *API) searchAudit(ctx context.Context, workspace string, f auditFilter) ([]api.AuditEntry, error) {
	views := []api.AuditEntry{}
	for before, page := f.before, f.limit; ; page = maxListed {
		entries, err := a.Store.AuditLog(ctx, workspace, before, page)
		if err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		for _, e := range entries {
			if e.Time.Before(f.since) || len(views) == f.limit {
				return views, nil
			}
			if before = e.ID; f.matches(e) {
				views = append(views, auditView(e))
			}
		}
		if len(entries) < page || len(views) == f.limit {
			return views, nil
		}
	}
}

package notify

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnIncidentsMessages(t *testing.T) {
	f, now := newFixture(t, http.StatusOK, ""), time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	f.event = IncidentEvent(ReleaseFailed, "default", now, []Affected{
		{Cluster: "a", Source: "shop", Bundle: "web", Cause: "<!channel>\n<https://a|b>", Since: now.Add(-time.Minute)},
	})
	for name, r := range f.receivers {
		assert.False(t, r.Wants(f.event), "%s names no events", name)
		r.Events = []Kind{ReleaseFailed}
		assert.True(t, r.Wants(Event{Kind: ReleaseRecovered}))
		f.receivers[name] = r
	}
	assert.JSONEq(t, `{"type": "release.failed", "data": {"kind": "releaseFailed", "workspace": "default", "time": "2027-01-02T03:04:05Z",
		"summary": "1 release has failed: web of shop on a (<!channel> <https://a|b>)", "count": 1,
		"affected": [{"cluster": "a", "source": "shop", "bundle": "web", "cause": "<!channel> <https://a|b>", "since": "2027-01-02T03:03:05Z"}]}}`,
		f.send(t, "webhook").body)
	assert.JSONEq(t, `{"mrkdwn": false, "unfurl_links": false,
		"text": "In the workspace default, 1 release has failed: web of shop on a (&lt;!channel&gt; &lt;https://a|b&gt;)"}`, f.send(t, "slack").body)
}

func TestWhatAnEventNames(t *testing.T) {
	e := Event{Rollout: 7, Summary: "it failed"}
	assert.Equal(t, e, e.Naming(nil))
	assert.Equal(t, "it failed. Failures: web on a, b (Unhealthy); c (CheckFailed); db (BadBundle)", e.Naming([]Affected{
		{Cluster: "a", Bundle: "web", Cause: "Unhealthy"}, {Cluster: "c", Cause: "CheckFailed"},
		{Cluster: "b", Bundle: "web", Cause: "Unhealthy"}, {Bundle: "db", Cause: "BadBundle"},
	}).Summary)

	var many []Affected
	for i := range 1000 {
		many = append(many, Affected{Cluster: fmt.Sprint(i), Bundle: fmt.Sprint(i % 8), Cause: strings.Repeat("x", 1000)})
	}
	e = e.Naming(many)
	assert.Equal(t, 1000, e.Count)
	assert.Len(t, e.Affected, maxAffected)
	assert.Less(t, len(e.Summary), 1200)
	assert.Regexp(t, `, and 115 more \(x+…\); and 3 more$`, e.Summary)
}

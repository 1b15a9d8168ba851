package console

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zaptest"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	model "github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/operators"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// storedFleet is the console, the API and a store into which records and reports are written. It has no agent and no Temporal.
type storedFleet struct {
	tb       testing.TB
	store    *store.Store
	url      string
	secret   string
	bundles  int
	clusters []store.Cluster
}

var shop = model.SourceID{Workspace: "default", Name: "shop"}

func newStoredFleet(tb testing.TB, clusters, bundles int) *storedFleet {
	tb.Helper()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(tb, err)
	s, err := store.Open(tb.Context(), filepath.Join(tb.TempDir(), "slipway.db"), keys)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	f := &storedFleet{tb: tb, store: s, bundles: bundles, secret: transport.NewSecret()}

	f.update(func(tx *store.Tx) error {
		require.NoError(tb, tx.PutToken(tb.Context(), store.Token{Name: "admin", Role: api.RoleAdmin, Hash: wire.Hash(f.secret)}))
		src := store.Source{ID: shop}
		src.Name = shop.Name
		require.NoError(tb, tx.PutSource(tb.Context(), src))
		for i := range clusters {
			name := fmt.Sprintf("c%05d", i)
			c := store.Cluster{
				ID: name, Workspace: shop.Workspace, Name: name, Labels: map[string]string{"env": "prod", "region": fmt.Sprint("region-", i%7)},
				CredentialHash: wire.Hash(name), LastSeen: time.Now().Add(time.Hour),
			}
			f.clusters = append(f.clusters, c)
			require.NoError(tb, errors.Join(tx.PutCluster(tb.Context(), c), f.assign(tx, c, "one"), f.report(tx, c, wire.StateReady)))
		}
		return nil
	})
	f.start()
	return f
}

// start starts a worker that has yet to survey the fleet.
func (f *storedFleet) start() {
	log := zaptest.NewLogger(f.tb)
	mux := web.NewMux(log)
	(&operators.API{Store: f.store, Planner: &planner.Planner{Store: f.store, Timing: wire.DefaultTiming}}).Route(mux)
	(&Console{API: mux, Log: log}).Route(mux)
	server := httptest.NewServer(mux)
	f.tb.Cleanup(server.Close)
	f.url = server.URL
}

func (f *storedFleet) update(change func(*store.Tx) error) {
	f.tb.Helper()
	require.NoError(f.tb, f.store.Update(f.tb.Context(), change))
}

func (f *storedFleet) entries(c store.Cluster, commit string) []model.Entry {
	entries := make([]model.Entry, f.bundles)
	for i := range entries {
		name := fmt.Sprintf("app-%02d", i)
		d := digest.Of([]byte(c.Name + name + commit))
		entries[i] = model.Entry{Bundle: name, Release: assignment.Release{Namespace: "apps", Name: name}, Digest: d, Content: d, Version: 1, Commit: commit}
	}
	return entries
}

func (f *storedFleet) assign(tx *store.Tx, c store.Cluster, commit string) error {
	return tx.PutAssigned(f.tb.Context(), model.Assigned{ClusterID: c.ID, Source: shop, Record: model.Record{Generation: 1, Entries: f.entries(c, commit)}})
}

func (f *storedFleet) report(tx *store.Tx, c store.Cluster, state wire.State) error {
	const commit = "one"
	report := wire.SourceReport{Source: shop.Name, Generation: 1}
	for _, e := range f.entries(c, commit) {
		software := &wire.Software{Chart: e.Bundle, ChartVersion: "1.0.0", Images: []string{"registry.example.com/" + e.Bundle + ":" + commit}}
		status := wire.ReleaseStatus{Bundle: e.Bundle, Release: e.Release, Digest: e.Digest, Revision: 1, State: state, Since: time.Now(), Software: software}
		if state == wire.StateFailed {
			status.Message = "<b>bold</b> \u202eturned"
		}
		report.Releases = append(report.Releases, status)
	}
	return tx.PutReport(f.tb.Context(), c, wire.Report{Sources: []wire.SourceReport{report}})
}

func (f *storedFleet) get(path string) (status int, body string) {
	f.tb.Helper()
	req, err := http.NewRequestWithContext(f.tb.Context(), http.MethodGet, f.url+"/w/default"+path, http.NoBody)
	require.NoError(f.tb, err)
	req.Header.Set("Cookie", api.SessionCookie+"="+f.secret)
	resp, err := http.DefaultTransport.RoundTrip(req)
	require.NoError(f.tb, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(f.tb, err)
	return resp.StatusCode, string(data)
}

func TestPagesFollowEveryKindOfChange(t *testing.T) {
	f := newStoredFleet(t, 4, 2)
	shows := func(path, text string) string {
		t.Helper()
		var body string
		require.Eventually(t, func() bool { _, body = f.get(path); return strings.Contains(body, text) }, time.Minute, 20*time.Millisecond, text)
		return body
	}
	shows("", "All is well")

	f.update(func(tx *store.Tx) error { return f.report(tx, f.clusters[0], wire.StateFailed) })
	assert.Contains(t, shows("", "2 things need a person"), html.EscapeString("<b>bold</b> turned"))
	f.update(func(tx *store.Tx) error { return f.assign(tx, f.clusters[1], "two") })
	shows("/fleet", "<b>2</b> pending")
	f.update(func(tx *store.Tx) error {
		f.clusters[2].LastSeen = time.Now().Add(-time.Hour)
		return tx.PutCluster(t.Context(), f.clusters[2])
	})
	shows("/fleet", "<b>4</b> pending")
	f.update(func(tx *store.Tx) error { return tx.DeleteCluster(t.Context(), f.clusters[0].ID) })
	shows("", "1 thing needs a person")
}

func TestTheClustersAtWorkAreEachAskedWhatTheyWaitFor(t *testing.T) {
	f := newStoredFleet(t, 4, 2)
	f.update(func(tx *store.Tx) error {
		return errors.Join(f.report(tx, f.clusters[1], wire.StateFailed), f.assign(tx, f.clusters[2], "two"), f.assign(tx, f.clusters[3], "two"))
	})
	p := &planner.Planner{Store: f.store}
	unready, err := p.Unready(t.Context(), shop, "c00000", "c00001", "c00002", "removed")
	require.NoError(t, err)
	failed := map[string][]bool{}
	for id, causes := range unready {
		failed[id] = nil
		for _, c := range causes {
			failed[id] = append(failed[id], c.Failed)
		}
	}
	assert.Equal(t, map[string][]bool{"c00000": nil, "c00001": {true, true}, "c00002": {false, false}, "removed": nil}, failed)

	unready, err = p.Unready(t.Context(), shop)
	require.NoError(t, err)
	assert.Empty(t, unready)
}

func TestABadAddressGetsAPageThatSaysWhy(t *testing.T) {
	f := newStoredFleet(t, 1, 1)
	for path, want := range map[string]struct {
		status int
		says   string
	}{
		"/nowhere":                             {http.StatusNotFound, "no page at this address"},
		"/rollouts/shop/seven":                 {http.StatusNotFound, "not the number of a rollout"},
		"/clusters/c00000/app-99":              {http.StatusNotFound, "has no bundle"},
		"/clusters/c00000/app-00?tab=secrets":  {http.StatusNotFound, "no page at this address"},
		"/do/explode":                          {http.StatusNotFound, "no page at this address"},
		"/do/pause-cluster?cluster=..":         {http.StatusBadRequest, "lacks the name"},
		"/do/repair":                           {http.StatusBadRequest, "names no cluster"},
		"/audit?since=yesterday":               {http.StatusBadRequest, "must be a day"},
		"/audit?until=2001-01-01":              {http.StatusOK, "No entry matches"},
		"/fleet?state=Sad":                     {http.StatusOK, "is not a state"},
		"/fleet?offset=999&bundleOffset=-1":    {http.StatusOK, "No cluster matches"},
		"/fleet?done=%3Cb%3Eyou+have+won&by=x": {http.StatusOK, "must be state or version"},
	} {
		status, body := f.get(path)
		assert.Equal(t, want.status, status, path)
		assert.Contains(t, body, want.says, path)
		assert.NotContains(t, body, "have won")
	}
}

func TestASignInLeadsOnlyToTheConsole(t *testing.T) {
	assert.Equal(t, "/w/default/fleet?by=version", localPath("/w/default/fleet?by=version"))
	for _, next := range []string{"", "https://example.com/w/", "//example.com", `/w/\example.com`, "/w/../..//example.com", "/w/\t/x", "/api/v1/tokens"} {
		assert.Equal(t, "/", localPath(next), next)
	}
}

func TestOneFailureAmongThousandsShowsInABar(t *testing.T) {
	segments := releaseBar(map[wire.State]int{wire.StateReady: 200_000, wire.StateFailed: 1})
	assert.Greater(t, segments[1].Width, 1.0)
	assert.InDelta(t, 100, segments[1].X+segments[1].Width, 0.001)
}

func TestChangesAreGroupedByReleaseWithTheGravestFirstAndBounded(t *testing.T) {
	wave := api.WaveChanges{}
	for i := range 1000 {
		wave.Groups = append(wave.Groups, api.PlanGroup{Clusters: []string{fmt.Sprint("c", i)}, Releases: []api.PlanRelease{
			{Bundle: "web", Action: "upgrade", Diff: strings.Repeat(fmt.Sprintln("+ host:", i), 10_000)}, {Bundle: "db", Action: "remove"},
		}})
	}
	got := arrangeChanges([]api.WaveChanges{wave})[0]
	assert.Equal(t, "db", got.Changes[0].Bundle)
	assert.Len(t, got.Changes[0].Clusters, 1000)
	assert.Equal(t, 1001, len(got.Changes)+got.More)
	lines := 0
	for _, c := range got.Changes {
		lines += len(diffLines(c.Diff).Lines)
	}
	assert.InDelta(t, 1000, lines, 1000)
}

// BenchmarkTenThousandClusters times pages over 10,000 clusters × 20 bundles. Each is asked for after a rest, and after ten clusters have reported.
//
//	go test ./worker/internal/console -run XXX -bench . -benchtime 5x
func BenchmarkTenThousandClusters(b *testing.B) {
	f := newStoredFleet(b, 10_000, 20)
	measure := func(name, path string, prepare func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				prepare()
				b.StartTimer()
				status, body := f.get(path)
				require.Equal(b, http.StatusOK, status)
				b.ReportMetric(float64(len(body))/1000, "KB")
			}
		})
	}
	measure("first", "", f.start)
	for _, path := range []string{"", "/fleet", "/fleet?each=true", "/fleet?search=region-3+app-07", "/sources/shop", "/clusters/c00000"} {
		measure("page"+path, path, func() {
			for _, c := range f.clusters[:10] {
				f.update(func(tx *store.Tx) error { return f.report(tx, c, wire.StateFailed) })
			}
			time.Sleep(2 * time.Second)
		})
	}
}

func TestTheAuditLogIsSearchedPastItsFirstPage(t *testing.T) {
	f := newStoredFleet(t, 0, 0)
	f.update(func(tx *store.Tx) error {
		for i := range 1200 {
			entry := store.AuditEntry{Workspace: shop.Workspace, By: "ci", Action: "deploy", Detail: fmt.Sprintf("build %d.", i), Result: store.AuditDone}
			if i == 3 {
				entry.By, entry.Result, entry.Reason = "On-Call", store.AuditRefused, "INC-7"
			}
			require.NoError(t, tx.Audit(t.Context(), &entry))
		}
		return nil
	})
	for query, entries := range map[string]int{
		"": listedEntries, "by=on-call": 1, "search=inc-7": 1, "result=Refused": 1, "search=BUILD+3.": 1, "search=build+3.&by=ci": 0,
		"since=2999-01-01": 0, "until=2999-01-01&search=build+11": 50,
	} {
		_, body := f.get("/audit?" + query)
		assert.Equal(t, entries, strings.Count(body, `id="entry-`), query)
	}
}

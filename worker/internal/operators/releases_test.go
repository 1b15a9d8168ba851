package operators_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// ExecuteWorkflow answers one question as an agent would, unless the hub's agents are silent.
func (i idleTemporal) ExecuteWorkflow(ctx context.Context, _ client.StartWorkflowOptions, _ any, args ...any) (client.WorkflowRun, error) {
	h, question := i.hub, args[0].(flow.Ask).Clusters[0]
	if h.silence != "" {
		return endedRun{failures: []flow.Failure{{Cluster: question.Cluster, Why: string(h.silence)}}}, nil
	}
	c, err := h.store.Cluster(ctx, home, question.Cluster)
	if err != nil {
		return nil, err
	}
	return endedRun{}, h.store.Update(ctx, func(tx *store.Tx) error {
		if question.Repair != nil {
			repair := wire.ReleaseRepair{Source: question.Repair.Source, Bundle: "app", Repaired: []wire.ObjectStatus{{Kind: "ConfigMap", Name: "app"}}}
			return tx.AnswerDiff(ctx, c.ID, question.Repair.ID, wire.Diffs{Repairs: []wire.ReleaseRepair{repair}})
		}
		return tx.AnswerDiff(ctx, c.ID, question.Inspect.ID, wire.Diffs{Inspection: &wire.Inspection{
			Revision: 1, Values: []byte(`{"a":1}`), History: []wire.HelmRevision{{Revision: 1, Updated: time.Now(), Software: &wire.Software{Chart: "app"}}},
		}})
	})
}

type endedRun struct {
	client.WorkflowRun
	failures []flow.Failure
}

func (r endedRun) Get(_ context.Context, into any) error {
	*into.(*[]flow.Failure) = r.failures
	return nil
}

// reportApp has the cluster edge check in, with a bundle "app" of each source.
func (s *scene) reportApp(sources ...string) {
	report := &wire.Report{}
	for _, source := range sources {
		running := wire.ReleaseStatus{Bundle: "app", Release: assignment.Release{Namespace: source, Name: "app"}, State: wire.StateReady}
		report.Sources = append(report.Sources, wire.SourceReport{Source: source, Releases: []wire.ReleaseStatus{running}})
	}
	s.ok(s.call(s.secrets[agent], checkIn, wire.CheckIn{ClusterUID: "edge", AgentVersion: "v0.1.0", ReportDigest: "some", Report: report}))
}

func online(try func(*scene, api.Route, string) answer) func(*scene, api.Route, string) answer {
	return func(s *scene, route api.Route, secret string) answer {
		s.reportApp("web")
		return try(s, route, secret)
	}
}

func TestAQuestionToAnAgentSaysWhyItHasNoAnswer(t *testing.T) {
	s := newScene(t)
	repair := func(cluster string, in api.Repair) answer {
		return s.call(s.root, api.RepairCluster, in, home, cluster)
	}
	s.expect(repair("nowhere", api.Repair{}), http.StatusNotFound, "there is no cluster")
	s.expect(repair("new", api.Repair{}), http.StatusConflict, "is not online")

	s.reportApp("failed", "web")
	s.expect(repair("edge", api.Repair{Bundle: "ap"}), http.StatusNotFound, "has no bundle")
	s.expect(repair("edge", api.Repair{Source: "wev"}), http.StatusNotFound, "has nothing of a source")
	s.expect(s.call(s.root, api.GetValues, nil, home, "edge", "app"), http.StatusBadRequest, "choose one with --source")
	assert.Equal(t, "web", decoded[api.ReleaseDetail](s.hub, s.call(s.root, api.GetValues+"?source=web", nil, home, "edge", "app")).Release.Namespace)

	s.ok(repair("edge", api.Repair{Bundle: "app"}))
	require.Equal(t, "app; 1 put back, 0 exempt, 0 failed, 0 skipped", s.audit()[0].Detail)

	s.silence = wire.ReasonAgentTooOld
	s.expect(repair("edge", api.Repair{}), http.StatusConflict, "(version v0.1.0) is too old for this command: upgrade it")
	s.ok(s.call(s.root, api.PauseCluster, api.Pause{Paused: true}, home, "edge"))
	s.expect(repair("edge", api.Repair{}), http.StatusConflict, "slipway cluster resume edge")
}

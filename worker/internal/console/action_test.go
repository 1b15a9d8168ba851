package console

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestARetrySaysHowFarItGoes(t *testing.T) {
	planned := []api.Wave{{Name: "all"}}
	for says, c := range map[string]struct {
		rollout api.Rollout
		form    form
	}{
		"to all of the source's clusters":        {rollout: api.Rollout{Kind: api.KindDeploy, Waves: planned}},
		"may be a later commit":                  {rollout: api.Rollout{Kind: api.KindFollow}},
		"even if shop/9 repeated only a part":    {rollout: api.Rollout{Source: "shop", Number: 9, Kind: api.KindRetry, Waves: planned}},
		"the failed releases of web on eu-1. It": {api.Rollout{Waves: planned}, form{values("cluster", "eu-1", "bundle", "web", "failed", true)}},
	} {
		assert.Contains(t, strings.Join(retryEffects(c.rollout, c.form), " "), says)
	}
}

func TestAnAbortDoesNotPromiseToStopAnUndo(t *testing.T) {
	waves := []api.Wave{{Clusters: map[api.Outcome]int{api.OutcomePending: 2}}}
	assert.Contains(t, abortEffects(api.Rollout{Kind: api.KindDeploy, Waves: waves}, form{})[0], "2 clusters will not get it")
	assert.Contains(t, abortEffects(api.Rollout{Kind: api.KindUndo, Waves: waves}, form{})[0], "still catch up")
}

func TestAnUnpinNamesEveryPinThatItTouches(t *testing.T) {
	src := api.Source{Name: "shop", Pins: []api.Pin{
		{Rollout: 3, By: "on-call", Reason: "INC-7", Clusters: []string{"eu-1"}},
		{Rollout: 4, By: "admin", Bundles: []string{"db"}},
	}}
	rollback, freeze := "shop/3, which holds all bundles on eu-1, by on-call: INC-7", "shop/4, which holds db on all clusters, by admin"
	effects := func(chosen api.Releases) []string { return unpinEffects(time.Now(), src, chosen) }

	assert.Equal(t, []string{"That includes " + rollback, "That includes " + freeze}, effects(api.Releases{Bundles: []string{"db"}}))
	assert.Equal(t, []string{"That includes " + freeze}, effects(api.Releases{Clusters: []string{"us-1"}}))
	assert.Equal(t, []string{"That may include " + rollback}, effects(api.Releases{Selector: "env=prod", Bundles: []string{"web"}}))
}

func TestEveryActionTakesAReason(t *testing.T) {
	f := newStoredFleet(t, 1, 1)
	for _, path := range []string{"/do/pause-source?source=shop", "/do/pin?source=shop", "/do/unpin?source=shop", "/do/deny?cluster=c00000&claim=x"} {
		_, body := f.get(path + "&reason=INC-7")
		assert.Equal(t, 1, strings.Count(body, `name="reason"`), path)
		assert.Contains(t, body, `<input name="reason" value="INC-7"`, path)
		assert.Equal(t, 1, strings.Count(body, "<span>--reason</span> <span>INC-7</span>"), path)
	}
}

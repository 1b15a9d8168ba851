package starter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestWhatARollbackGoesTo(t *testing.T) {
	zone := time.FixedZone("east", 3600)
	now := time.Date(2027, 2, 1, 12, 0, 0, 0, zone)
	for text, want := range map[string]api.Rollback{
		"shop/7":               {Rollout: 7},
		"7":                    {Rollout: 7},
		"0275768":              {Commit: "0275768"},
		"123456d":              {Commit: "123456d"},
		"1.2.3":                {Commit: "1.2.3"},
		"2h":                   {Time: now.Add(-2 * time.Hour)},
		"3d":                   {Time: now.AddDate(0, 0, -3)},
		"2027-01-31":           {Time: time.Date(2027, 1, 31, 0, 0, 0, 0, zone)},
		"2027-01-31 09:30":     {Time: time.Date(2027, 1, 31, 9, 30, 0, 0, zone)},
		"2027-01-31T09:30:00Z": {Time: time.Date(2027, 1, 31, 9, 30, 0, 0, time.UTC)},
	} {
		got, err := parseGoal("shop", text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	_, err := parseGoal("shop", "billing/7", now)
	require.ErrorContains(t, err, "not a rollout of the source shop")
}

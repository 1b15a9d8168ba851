package client

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestOnlyAReadOfTheStoreGivesUpBeforeTheHubDoes(t *testing.T) {
	for _, r := range []request{
		{route: api.DeploySource}, {route: api.ApplyObjects}, {route: api.UploadFolder}, {route: api.PlanSource},
		{route: api.FindRollout, slow: true},
	} {
		assert.Greater(t, r.timeout(), r.route.TimeLimit(), r.route)
	}
	for _, route := range []api.Route{api.GetStatus, api.FindRollout} {
		assert.Less(t, request{route: route}.timeout(), route.TimeLimit(), route)
	}
}

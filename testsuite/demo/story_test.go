package main

import (
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoRollsOutAndLeavesNothingBehind(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), &out, false)
	require.NoError(t, err, out.String())

	assert.Contains(t, out.String(), "staging  Nothing here is for sale (staging, prices in EUR)")
	assert.Contains(t, out.String(), "prod-us  Welcome to the shop (prod-us, prices in USD)")
	assert.Contains(t, out.String(), "undoing it as shop/3")
	assert.Contains(t, out.String(), "staging  nginx:1.28-alpine, changed 2 times")
	assert.Contains(t, out.String(), "prod-eu  nginx:1.28-alpine, changed 0 times")
	assert.Contains(t, out.String(), "prod-us  nginx:1.28-alpine, changed 0 times")

	ui := regexp.MustCompile(`Temporal UI: http://([\d.:]+)`).FindStringSubmatch(out.String())
	require.NotNil(t, ui, out.String())
	_, err = new(net.Dialer).DialContext(t.Context(), "tcp", ui[1])
	assert.Error(t, err, "the hub still runs")
	console := regexp.MustCompile(`Open the console: http://slipway-\w+\.localhost:(\d+)/`).FindStringSubmatch(out.String())
	require.NotNil(t, console, out.String())
	_, err = new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+console[1])
	assert.Error(t, err, "slipway ui still runs")
	dir := regexp.MustCompile(`\. (\S+)/env\.sh`).FindStringSubmatch(out.String())
	require.NotNil(t, dir, out.String())
	assert.NoDirExists(t, dir[1])
}

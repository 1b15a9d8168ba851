package view

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/words"
)

// Short names for the phrases that nearly every view uses.
var (
	Count               = words.Count
	Names               = words.Names
	span, ago, short    = words.Span, words.Ago, words.Short
	join, counted, when = words.Join, words.Counted, words.When
)

// Labels returns labels as a selector would spell them, in order.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// moment gives a time in now's zone, and how long ago that was.
func moment(now, then time.Time) string {
	if then.IsZero() {
		return ""
	}
	return then.In(now.Location()).Format("2006-01-02 15:04:05 MST") + " (" + ago(now, then) + ")"
}

package background

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRestAfter(t *testing.T) {
	const interval = 10 * time.Second
	for name, c := range map[string]struct{ took, want time.Duration }{
		"a quick sweep still lets agents gather":        {time.Millisecond, 200 * time.Millisecond},
		"a slow sweep takes a small share of the time":  {100 * time.Millisecond, 2 * time.Second},
		"the rest holds a catch-up back by an interval": {2 * time.Second, interval},
		"a worker never sweeps more than half the time": {time.Minute, time.Minute},
	} {
		assert.Equal(t, c.want, restAfter(c.took, interval), name)
	}
}

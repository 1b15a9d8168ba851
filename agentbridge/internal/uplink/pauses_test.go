package uplink

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
)

func TestAWriteDoesNotWaitLongForACheckInThatHangs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := NewLink(Agent{}, zap.NewNop())
		l.client.Store(&Client{})
		l.turn <- struct{}{}
		go l.keepAnswering(t.Context(), nil)

		// The first waits for its answer, and the second even to be heard.
		for range 2 {
			began := time.Now()
			l.AskForPauses(t.Context())
			assert.Equal(t, askPatience, time.Since(began))
		}
	})
}

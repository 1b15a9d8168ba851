package operators

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/overview"
)

func TestASlowSurveyIsSharedAndNeverPassesForNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s       surveyor
			taken   atomic.Int64
			takes   time.Duration
			failure error
		)
		// age returns how long a request took, and how old its answer then was.
		age := func() (waited, age time.Duration, err error) {
			began, takes, failure := time.Now(), takes, failure
			fleet, err := s.get(t.Context(), func(context.Context, survey) (survey, error) {
				taken.Add(1)
				time.Sleep(takes)
				return survey{Fleet: overview.Fleet{AsOf: began}}, failure
			})
			return time.Since(began), time.Since(fleet.AsOf), err
		}
		expect := func(waited, old time.Duration, surveys int64) {
			t.Helper()
			gotWaited, gotOld, err := age()
			require.NoError(t, err)
			assert.Equal(t, []any{waited, old, surveys}, []any{gotWaited, gotOld, taken.Load()})
		}

		takes = time.Millisecond
		expect(takes, takes, 1)
		expect(takes, takes, 2)

		time.Sleep(oldestSurvey)
		takes = time.Second
		var requests sync.WaitGroup
		for range 10 {
			requests.Go(func() { expect(time.Second, time.Second, 3) })
		}
		requests.Wait()
		expect(0, time.Second, 3)
		time.Sleep(restFactor * time.Second)
		expect(surveyWait, 5*time.Second+surveyWait, 4)

		time.Sleep(2 * oldestSurvey)
		failure = errors.New("the store is down")
		_, _, err := age()
		assert.ErrorIs(t, err, failure)
	})
}

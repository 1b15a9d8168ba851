package window_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("Mon 2006-01-02 15:04", text)
	require.NoError(t, err)
	require.Equal(t, text[:3], at.Format("Mon"))
	return at
}

func TestNextOpen(t *testing.T) {
	office := []window.Window{{Days: []string{"Mon", "tuesday"}, From: "09:00", To: "17:00", TimeZone: "Europe/Berlin"}}
	night := []window.Window{{Days: []string{"Fri"}, From: "22:00", To: "02:00"}}
	for _, tc := range []struct {
		name, now, want string
		windows         []window.Window
		freezes         []window.Freeze
	}{
		{name: "no rules", now: "Sun 2027-03-21 12:00", want: "Sun 2027-03-21 12:00"},
		{name: "inside", windows: office, now: "Mon 2027-03-22 08:00", want: "Mon 2027-03-22 08:00"},
		{name: "just before", windows: office, now: "Mon 2027-03-22 07:59", want: "Mon 2027-03-22 08:00"},
		{name: "the end is outside", windows: office, now: "Mon 2027-03-22 16:00", want: "Tue 2027-03-23 08:00"},
		{name: "across the change to summer time", windows: office, now: "Wed 2027-03-24 12:00", want: "Mon 2027-03-29 07:00"},
		{name: "past midnight", windows: night, now: "Sat 2027-03-27 01:00", want: "Sat 2027-03-27 01:00"},
		{name: "the earliest of several", windows: append(office, night...), now: "Wed 2027-03-24 12:00", want: "Fri 2027-03-26 22:00"},
		{name: "a whole day", windows: []window.Window{{Days: []string{"Sun"}, From: "00:00", To: "24:00"}}, now: "Sun 2027-03-21 23:59", want: "Sun 2027-03-21 23:59"},
		{
			name: "a freeze includes its last day", freezes: []window.Freeze{{From: "2027-03-20", To: "2027-03-21", TimeZone: "Asia/Tokyo"}},
			now: "Sun 2027-03-21 12:00", want: "Sun 2027-03-21 15:00",
		},
		{
			name: "freezes that touch, over a window", windows: office, now: "Sun 2027-03-21 12:00", want: "Tue 2027-03-23 10:30",
			freezes: []window.Freeze{{From: "2027-03-23", To: "2027-03-23T10:30"}, {From: "2027-03-22", To: "2027-03-22"}},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := window.NextOpen(utc(t, tc.now), tc.windows, tc.freezes)
			require.NoError(t, err)
			assert.Equal(t, utc(t, tc.want), got.UTC())
		})
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for want, err := range map[string]error{
		`days: "Mo"`:         window.Window{Days: []string{"Mo"}, From: "09:00", To: "10:00"}.Validate(),
		`from: "9am"`:        window.Window{From: "9am", To: "10:00"}.Validate(),
		`to: ""`:             window.Window{From: "09:00"}.Validate(),
		`timeZone: "Local"`:  window.Window{From: "09:00", To: "10:00", TimeZone: "Local"}.Validate(),
		`from: "24.12.2026"`: window.Freeze{From: "24.12.2026", To: "2026-12-26"}.Validate(),
		"to: the freeze":     window.Freeze{From: "2026-12-27", To: "2026-12-26"}.Validate(),
		"schedule: ":         window.Schedule{Cron: "0 22 * * *", Duration: 1}.Validate(),
		"duration: ":         window.Schedule{Cron: "0 0 22 * * *"}.Validate(),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestSchedulesPauseOnlyTheirClustersAndOnlyBetweenFirings(t *testing.T) {
	nightly := func(cron, cluster string) window.Schedule {
		return window.Schedule{
			Cron: cron, Duration: duration.Duration(time.Hour), Location: "Asia/Tokyo",
			Targets: []target.Target{{Criteria: target.Criteria{ClusterName: cluster}}},
		}
	}
	schedules := []window.Schedule{nightly("0 0 22 * * *", "a"), nightly("0 0 22 * * *", "b"), nightly("0 0 23 * * *", "b")}
	for now, want := range map[string]string{"12:59": "ab", "13:00": "", "13:59": "", "14:00": "a", "15:00": "ab"} {
		closed, got := window.Closed(utc(t, "Mon 2027-03-22 "+now), schedules), ""
		for _, name := range []string{"a", "b", "c"} {
			if closed(target.Cluster{Name: name}) {
				got += name
			}
		}
		assert.Equal(t, want, got, now)
	}

	now := utc(t, "Mon 2027-03-22 13:30")
	for cluster, want := range map[string]time.Time{"a": utc(t, "Tue 2027-03-23 13:00"), "b": utc(t, "Mon 2027-03-22 14:00"), "c": {}} {
		next, ok := window.NextFiring(now, schedules, target.Cluster{Name: cluster})
		assert.Equal(t, want, next, cluster)
		assert.Equal(t, !want.IsZero(), ok, cluster)
	}
}

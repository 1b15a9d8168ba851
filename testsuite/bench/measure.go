package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
)

// contender is one way to deploy. Its name is also its namespace.
type contender interface {
	name() string
	// prepare does what is not timed, and returns what is.
	prepare(ctx context.Context, j job) (deploy func(context.Context) error, err error)
	remove(ctx context.Context, j job) error
	// check fails unless the clusters hold just what the job says.
	check(ctx context.Context, j job) error
}

// sample is one step of one run.
type sample struct {
	releases int
	elapsed  time.Duration
	requests []cluster.Request
	used     map[string]usage
	// strays counts the requests for releases that did not change.
	strays int
}

// measure times a step, and then checks every cluster.
func (l *lab) measure(ctx context.Context, c contender, j job, step string) (sample, error) {
	deploy, err := c.prepare(ctx, j)
	if err != nil {
		return sample{}, fmt.Errorf("prepare the %s by %s: %w", step, c.name(), err)
	}
	return l.time(ctx, c, j, step, deploy)
}

// time times work that must leave the clusters as the job says.
func (l *lab) time(ctx context.Context, c contender, j job, step string, work func(context.Context) error) (s sample, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s by %s: %w", step, c.name(), err)
		}
	}()
	runtime.GC() // Not on anybody's time.
	var recordings []func() ([]cluster.Request, error)
	for _, m := range j.members {
		recordings = append(recordings, m.users[c.name()].Record())
	}
	if err := l.meter.begin(l.daemons()); err != nil {
		return s, err
	}
	began := time.Now()
	if err := work(ctx); err != nil {
		return s, err
	}
	s = sample{releases: j.releases(), elapsed: time.Since(began)}
	if s.used, err = l.meter.end(); err != nil {
		return s, err
	}
	// At once, so that work which was left for later is found missing.
	if err := c.check(ctx, j); err != nil {
		return s, err
	}
	if err := pause(ctx, l.afterwards-(time.Since(began)-s.elapsed)); err != nil {
		return s, err
	}
	for _, recorded := range recordings {
		requests, err := recorded()
		if err != nil {
			return s, err
		}
		s.requests = append(s.requests, requests...)
	}
	fmt.Fprintf(l.progress, "  %s by %s: %d releases in %.2f s, checked\n", step, c.name(), s.releases, s.elapsed.Seconds())
	return s, nil
}

// clear times a contender's removal of a job, and checks that nothing is left.
func (l *lab) clear(ctx context.Context, c contender, j job) (sample, error) {
	s, err := l.time(ctx, c, j.removed(), "removal", func(ctx context.Context) error { return c.remove(ctx, j) })
	if err == nil && c.name() == slipwayName {
		// The agents return memory once they rest, which must not be on the next contender's time.
		err = pause(ctx, 2*l.afterwards)
	}
	return s, err
}

// interleave gives every turn in each run, each run beginning with another, so
// that a machine that speeds up or slows down favours none.
func (l *lab) interleave(workload string, turns ...func() error) error {
	for run := range l.runs {
		fmt.Fprintf(l.progress, "%s, run %d of %d\n", workload, run+1, l.runs)
		first := run % len(turns)
		for _, turn := range slices.Concat(turns[first:], turns[:first]) {
			if err := turn(); err != nil {
				return err
			}
		}
	}
	return nil
}

// series has one step's sample of each run.
type series []sample

func (s series) values(of func(sample) float64) []float64 {
	values := make([]float64, len(s))
	for i := range s {
		values[i] = of(s[i])
	}
	return values
}

func (s series) median(of func(sample) float64) float64 { return median(s.values(of)) }

// times returns how many times as long as other a release takes.
func (s series) times(other series) float64 { return s.ratio(other, sample.secondsEach) }

// ratio returns the median of the runs' own ratios.
func (s series) ratio(other series, of func(sample) float64) float64 {
	ratios := s.values(of)
	for i := range ratios {
		ratios[i] /= of(other[i])
	}
	return median(ratios)
}

// plus adds up two series run by run. S may be empty.
func (s series) plus(other series) series {
	sums := slices.Clone(other)
	for i := range s {
		sums[i] = s[i].plus(other[i])
	}
	return sums
}

// plus returns two steps as one.
func (s sample) plus(other sample) sample {
	sum := sample{
		releases: s.releases + other.releases, elapsed: s.elapsed + other.elapsed,
		requests: slices.Concat(s.requests, other.requests), used: map[string]usage{},
	}
	for _, part := range []sample{s, other} {
		for name, used := range part.used {
			sum.used[name] = sum.used[name].with(used)
		}
	}
	return sum
}

// cpuOfAll returns the seconds that some kinds of process took together.
func cpuOfAll(processes ...string) func(sample) float64 {
	return func(s sample) float64 {
		var cpu time.Duration
		for _, name := range processes {
			cpu += s.used[name].cpu
		}
		return cpu.Seconds()
	}
}

func (s sample) seconds() float64      { return s.elapsed.Seconds() }
func (s sample) secondsEach() float64  { return s.seconds() / float64(s.releases) }
func (s sample) requestsEach() float64 { return float64(len(s.requests)) / float64(s.releases) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/slipway-cd/slipway/internal/testkit/port"
)

// offerProfiles has the first worker serve its profiles, if they are wanted.
func (t *trial) offerProfiles(ctx context.Context) (err error) {
	if t.profiles == "" {
		return nil
	}
	if t.profiler, err = port.Reserve(ctx); err != nil {
		return err
	}
	t.hub.Env = append(t.hub.Env, "SLIPWAY_PROFILE_LISTEN="+t.profiler)
	return os.MkdirAll(t.profiles, 0o700)
}

// profile saves the first worker's CPU profiles during a step, two seconds each, and its heap and goroutines at the end.
// `go tool pprof DIR/install-cpu-*` adds them up. One is left out if the step has killed the worker.
func (t *trial) profile(ctx context.Context, step string) (stop func()) {
	if t.profiles == "" {
		return func() {}
	}
	name := strings.NewReplacer(" ", "-", ",", "").Replace(strings.ToLower(step))
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stopping:
				_ = errors.Join(t.saveHeap(ctx, name), t.saveProfile(ctx, "goroutine", name+"-goroutines"))
				return
			default:
			}
			if t.saveProfile(ctx, "profile?seconds=2", fmt.Sprint(name, "-cpu-", i)) != nil {
				_ = sleep(ctx, visitEvery)
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

// saveHeap saves what is live after a collection, if profiles are wanted. The runtime's totals are at the file's end.
func (t *trial) saveHeap(ctx context.Context, name string) error {
	if t.profiles == "" {
		return nil
	}
	return t.saveProfile(ctx, "heap?debug=1&gc=1", name+"-heap")
}

func (t *trial) saveProfile(ctx context.Context, path, name string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.profiler+"/debug/pprof/"+path, http.NoBody)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(t.profiles, name), data, 0o600)
}

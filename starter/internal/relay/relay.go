// Package relay serves a hub's console on loopback, over plain HTTP, and adds the CLI's token to what it passes on.
//
// Whoever it serves acts as that token, so it keeps three parties out. Other users of the machine lack
// the key. Other sites fail the check of the origin, or of the host if they rebind their names. Other
// servers on loopback never get the cookie, since it belongs to a host whose name they cannot guess.
package relay

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	entryPath = "/enter"
	// bindTries is how many free ports are tried for one that is free on both loopback addresses.
	bindTries = 10
)

// Options say where to listen.
type Options struct {
	// Port 0 is any free one.
	Port uint16
	// Numeric makes the host 127.0.0.1, whose cookies a browser shares between all ports.
	Numeric bool
	// Start is the path that the link leads to.
	Start string
}

// Relay is a server that listens, and has yet to serve.
type Relay struct {
	listeners []net.Listener
	// host has the port. Its cookie is named after that, so that two relays can share a host.
	host, cookie string
	key, start   string
	proxy        http.Handler
}

// Listen returns a relay to the hub that a transport reaches.
func Listen(ctx context.Context, hub http.RoundTripper, o Options) (*Relay, error) {
	listeners, err := bind(ctx, o.Port)
	if err != nil {
		return nil, err
	}
	port := strconv.Itoa(listeners[0].Addr().(*net.TCPAddr).Port)
	name := "slipway-" + strings.ToLower(rand.Text()[:16]) + ".localhost"
	if o.Numeric {
		name = "127.0.0.1"
	}
	proxy := &httputil.ReverseProxy{
		Transport: hub,
		Rewrite: func(r *httputil.ProxyRequest) {
			// The origin has been checked here, and the hub would not know it for its own.
			r.Out.Header.Del("Origin")
			r.Out.Header.Del("Referer")
			r.Out.Header.Del("Cookie")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
	return &Relay{listeners: listeners, host: name + ":" + port, cookie: "slipway-ui-" + port, key: rand.Text(), start: o.Start, proxy: proxy}, nil
}

// bind takes the port on ::1 too, if the machine has that address. A browser tries it first, and would show the key to whoever listens there.
func bind(ctx context.Context, port uint16) ([]net.Listener, error) {
	for try := 1; ; try++ {
		four, err := new(net.ListenConfig).Listen(ctx, "tcp4", fmt.Sprintf("127.0.0.1:%d", port))
		if err != nil {
			return nil, err
		}
		six, err := new(net.ListenConfig).Listen(ctx, "tcp6", fmt.Sprintf("[::1]:%d", four.Addr().(*net.TCPAddr).Port))
		if err == nil {
			return []net.Listener{four, six}, nil
		}
		if !hasIPv6(ctx) {
			return []net.Listener{four}, nil
		}
		_ = four.Close() // Nothing has connected.
		if port != 0 || try == bindTries {
			return nil, err
		}
	}
}

func hasIPv6(ctx context.Context) bool {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp6", "[::1]:0")
	return err == nil && l.Close() == nil
}

// Link signs in the browser that opens it, for as long as the relay runs.
func (r *Relay) Link() string {
	return (&url.URL{Scheme: "http", Host: r.host, Path: entryPath, RawQuery: "key=" + r.key}).String()
}

// Serve serves until ctx ends.
func (r *Relay) Serve(ctx context.Context) error {
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(r), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	failed := make(chan error, len(r.listeners))
	for _, l := range r.listeners {
		go func() { failed <- server.Serve(l) }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return fmt.Errorf("serve the console: %w", err)
	}
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	const useTheLink = "Open the link that `slipway ui` has printed."
	cookie, _ := req.Cookie(r.cookie)
	switch {
	case req.Host != r.host:
		http.Error(w, useTheLink, http.StatusMisdirectedRequest)
	case req.URL.Path == entryPath && r.isKey(req.URL.Query().Get("key")):
		//nolint:gosec // It never leaves this machine, where a browser would not send a Secure one to every kind of host.
		http.SetCookie(w, &http.Cookie{Name: r.cookie, Value: r.key, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, req, r.start, http.StatusSeeOther)
	case cookie == nil || !r.isKey(cookie.Value):
		http.Error(w, useTheLink, http.StatusUnauthorized)
	case !isPage(req.URL.Path):
		http.NotFound(w, req)
	default:
		r.proxy.ServeHTTP(w, req)
	}
}

func (r *Relay) isKey(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(r.key)) == 1
}

// isPage keeps the token to what the console does. The API would also make tokens, and show credentials.
func isPage(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return path == "/" || first == "w" || first == "static" || first == "temporal"
}

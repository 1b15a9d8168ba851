// Package faults holds proxies that stand between two programs on loopback and
// misbehave when a test says so. Each stops when its test ends.
package faults

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Link is a TCP proxy: a network path that can fail.
type Link struct {
	// Address is the HOST:PORT to dial in place of the target.
	Address string
	// Close stops it. A test need not.
	Close func()

	targets []string
	turn    atomic.Int64

	mu          sync.Mutex
	state       linkState
	delay       time.Duration
	connections map[*connection]struct{}
}

type linkState int

const (
	open linkState = iota
	cut
	silent
)

type connection struct {
	// ends holds the client's socket and then, once it is dialled, the target's.
	ends  []*net.TCPConn
	muted atomic.Bool
}

// NewLink starts a healthy link to target, a HOST:PORT that need not be listening yet.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	return NewBalancer(t, target)
}

// NewBalancer starts a link that gives each connection to the next of the targets that listens.
func NewBalancer(t testing.TB, targets ...string) *Link {
	t.Helper()
	l, err := StartLink(targets...)
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l
}

// StartLink is NewBalancer for a program that is no test.
func StartLink(targets ...string) (*Link, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	l := &Link{Address: listener.Addr().String(), targets: targets, connections: map[*connection]struct{}{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			running.Go(func() { l.serve(client) })
		}
	})
	l.Close = func() {
		_ = listener.Close()
		l.Cut()
		running.Wait()
	}
	return l, nil
}

// Cut closes every connection, and each new one at once, until Heal.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = cut
	for c := range l.connections {
		c.close()
	}
}

// Reset aborts every connection with a TCP reset. New ones are not affected.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.connections {
		for _, end := range c.ends {
			_ = end.SetLinger(0)
		}
		c.close()
	}
}

// Delay holds back all data by d in each direction, until Heal.
func (l *Link) Delay(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = d
}

// Silence keeps connections open, and accepts new ones, but delivers nothing,
// not even a close. They stay dead after Heal, as behind a NAT that has
// forgotten them: each end has to find that out by itself.
func (l *Link) Silence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = silent
	for c := range l.connections {
		c.muted.Store(true)
	}
}

// Heal ends the delay, and lets new connections work.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state, l.delay = open, 0
}

func (l *Link) serve(client *net.TCPConn) {
	c := &connection{}
	defer l.forget(c)
	if !l.attach(c, client) {
		return
	}
	if c.muted.Load() {
		l.carry(c, client, nil)
		return
	}
	target := l.dial()
	if target == nil || !l.attach(c, target) {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { l.carry(c, client, target) })
	both.Go(func() { l.carry(c, target, client) })
	both.Wait()
}

func (l *Link) dial() *net.TCPConn {
	turn := int(l.turn.Add(1))
	for i := range l.targets {
		if conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", l.targets[(turn+i)%len(l.targets)]); err == nil {
			return conn.(*net.TCPConn)
		}
	}
	return nil
}

// attach puts a socket under the link's control, and reports whether it may be used.
func (l *Link) attach(c *connection, end *net.TCPConn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.ends = append(c.ends, end)
	l.connections[c] = struct{}{}
	if l.state == silent {
		c.muted.Store(true)
	}
	return l.state != cut
}

func (l *Link) forget(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.close()
	delete(l.connections, c)
}

func (c *connection) close() {
	for _, end := range c.ends {
		_ = end.Close()
	}
}

// carry copies one direction. It reads ahead, so a delay adds latency and does not throttle.
func (l *Link) carry(c *connection, from, to *net.TCPConn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 256)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			l.mu.Lock()
			due := time.Now().Add(l.delay)
			l.mu.Unlock()
			chunks <- chunk{append([]byte(nil), buffer[:n]...), due}
		}
	}()
	for next := range chunks {
		time.Sleep(time.Until(next.due))
		if !c.muted.Load() {
			_, _ = to.Write(next.data) // The other direction's read reports a broken socket.
		}
	}
	if !c.muted.Load() {
		_ = to.Close()
	}
}

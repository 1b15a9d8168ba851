package git

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// handshakeTimeout bounds connecting, and then an SSH handshake.
const handshakeTimeout = 30 * time.Second

// dial returns a connection that closes when ctx ends, or when hangUp is called.
func dial(ctx context.Context, u *url.URL) (conn net.Conn, hangUp func(), err error) {
	conn, err = (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", credential.HostPort(u))
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, func() {
		stop()
		_ = conn.Close()
	}, nil
}

// openStream begins a session with an upload-pack that is already running.
func openStream(in io.Writer, out io.Reader, hangUp func()) (*session, error) {
	asked := false
	s := &session{
		exchange: func(request []byte) (io.Reader, error) {
			asked = true
			_, err := in.Write(request)
			return out, err
		},
		close: func() {
			if !asked {
				// Without this goodbye the server logs an error for every poll.
				_, _ = in.Write(pktline.FlushPkt)
			}
			hangUp()
		},
	}
	return s, s.readRefs(out)
}

// openDaemon speaks git://, which has no authentication.
func openDaemon(ctx context.Context, u *url.URL) (*session, error) {
	conn, hangUp, err := dial(ctx, u)
	if err != nil {
		return nil, err
	}
	var s *session
	if err = pktline.NewEncoder(conn).EncodeString(fmt.Sprintf("git-upload-pack %s\x00host=%s\x00", u.Path, u.Host)); err == nil {
		s, err = openStream(conn, conn, hangUp)
	}
	if err != nil {
		hangUp()
		return nil, err
	}
	return s, nil
}

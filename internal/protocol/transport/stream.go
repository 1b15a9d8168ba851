package transport

import (
	"context"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// Dial opens a WebSocket as a stream of bytes. The context bounds only the opening.
func (c *Client) Dial(ctx context.Context, path string) (net.Conn, error) {
	return retrying(ctx, c, func(token string) (net.Conn, error) {
		transport := c.transport(c.route.Load().trust)
		transport.MaxIdleConnsPerHost = -1
		options := &websocket.DialOptions{HTTPClient: httpClient(upgrader{transport}), HTTPHeader: c.header(token)}
		ws, resp, err := websocket.Dial(ctx, c.address+path, options) //nolint:bodyclose // The library owns the body.
		switch {
		case err == nil:
			return Stream(ws), nil
		case resp != nil && resp.Body != nil:
			return nil, c.refusal(resp)
		default:
			return nil, c.unreachable(err)
		}
	})
}

// upgrader keeps the pin in the handshake. To rule out HTTP/2, which is not
// offered here, net/http drops all of ALPN from a request in which it sees a
// WebSocket. It looks only for the canonical spelling of the header; servers take any.
type upgrader struct{ transport *http.Transport }

func (u upgrader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header["upgrade"] = r.Header.Values("Upgrade")
	r.Header.Del("Upgrade")
	return u.transport.RoundTrip(r)
}

// Stream presents a WebSocket as a stream of bytes.
func Stream(ws *websocket.Conn) net.Conn {
	return stream{Conn: websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws: ws}
}

type stream struct {
	net.Conn
	ws *websocket.Conn
}

// Close skips the closing handshake, which waits for a peer that may be gone.
func (s stream) Close() error {
	err := s.ws.CloseNow()
	_ = s.Conn.Close() // Only stops the timers: the socket is closed.
	return err
}

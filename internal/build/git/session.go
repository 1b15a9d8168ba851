package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

// maxListing bounds a remote's list of refs.
const maxListing = 128 << 20

// session is one conversation with a remote's upload-pack: its list of refs,
// then at most one download. go-git's own transports set no deadline on an SSH
// handshake, read the process's SSH files, and cannot negotiate with Azure DevOps.
type session struct {
	refs *packp.AdvRefs
	// exchange sends a request and returns the answer.
	exchange func(request []byte) (io.Reader, error)
	// close may be called at any time, and more than once.
	close func()
	// secret is kept out of whatever the remote says.
	secret string
}

// open lists a remote's refs. The session ends with ctx, at the latest.
func (c *Cache) open(ctx context.Context, req Request) (*session, error) {
	u, err := parseURL(req.URL)
	if err != nil {
		return nil, err
	}
	if req.Admit != nil {
		if err := req.Admit(req.URL); err != nil {
			return nil, err
		}
	}
	var s *session
	switch u.Scheme {
	case "ssh":
		s, err = openSSH(ctx, u, req.Credentials.For(ctx, req.URL))
	case "git":
		s, err = openDaemon(ctx, u)
	default:
		s, err = c.openHTTP(ctx, u, req.Credentials.For(ctx, req.URL), req.Credentials)
	}
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return s, err
}

func (s *session) readRefs(r io.Reader) error {
	s.refs = packp.NewAdvRefs()
	err := s.refs.Decode(io.LimitReader(r, maxListing))
	if refusal, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		return permanent("the server says "+s.quote(refusal.Text), "check the URL and the credential")
	}
	// This error quotes the remote, so it is not passed on.
	if unexpected, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok {
		if bytes.Contains(unexpected.Data, []byte("object-format=sha256")) {
			return permanent("it names its objects by SHA-256, which is not supported", "deploy from a SHA-1 repository")
		}
		return errors.New("the server's list of refs is cut short or malformed")
	}
	if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return fmt.Errorf("list refs: %w", err)
	}
	return nil
}

func (s *session) quote(text string) string {
	if s.secret != "" {
		text = strings.ReplaceAll(text, s.secret, "…")
	}
	return fmt.Sprintf("%.300q", strings.TrimSpace(text))
}

type packRequest struct {
	wants, haves []plumbing.Hash
	// shallow asks for no ancestors, and says that the haves have none here.
	shallow bool
}

// encode writes the whole negotiation at once, so that it takes one round trip.
func (r packRequest) encode(offered *capability.List) ([]byte, error) {
	upload := packp.NewUploadRequest()
	upload.Wants = r.wants
	for _, choices := range [][]capability.Capability{
		// Azure DevOps serves no client that lacks multi_ack.
		{capability.MultiACKDetailed, capability.MultiACK},
		{capability.Sideband64k, capability.Sideband},
		{capability.ThinPack},
		{capability.OFSDelta},
		{capability.NoProgress},
		{capability.Shallow},
	} {
		for _, c := range choices {
			if offered.Supports(c) {
				if err := upload.Capabilities.Set(c); err != nil {
					return nil, err
				}
				break
			}
		}
	}
	if r.shallow {
		upload.Depth, upload.Shallows = packp.DepthCommits(1), r.haves
	}
	var buf bytes.Buffer
	err := errors.Join(
		upload.Encode(&buf),
		(&packp.UploadHaves{Haves: r.haves}).Encode(&buf, false),
		pktline.NewEncoder(&buf).EncodeString("done\n"),
	)
	return buf.Bytes(), err
}

// download stores the objects that the request calls for, and ends the session.
func (s *session) download(ctx context.Context, req packRequest, store *objects) error {
	defer s.close()
	request, err := req.encode(s.refs.Capabilities)
	if err != nil {
		return err
	}
	answer, err := s.exchange(request)
	if err == nil {
		answer, err = s.findPack(answer)
	}
	if err == nil {
		err = unpack(ctx, answer, store)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// findPack skips the acknowledgements, which change nothing once "done" is sent.
func (s *session) findPack(r io.Reader) (io.Reader, error) {
	for {
		head := make([]byte, 4)
		if _, err := io.ReadFull(r, head); err != nil {
			return nil, fmt.Errorf("the server sent no pack: %w", err)
		}
		rest := io.MultiReader(bytes.NewReader(head), r)
		if string(head) == "PACK" {
			return rest, nil
		}
		line := pktline.NewScanner(rest)
		if !line.Scan() {
			return nil, fmt.Errorf("the server sent no pack: %s", s.quote(fmt.Sprint(line.Err())))
		}
		if data := line.Bytes(); len(data) > 0 && sideband.Channel(data[0]) <= sideband.ErrorMessage {
			return &bandReader{session: s, lines: pktline.NewScanner(io.MultiReader(bytes.NewReader(append(head, data...)), r))}, nil
		}
	}
}

// bandReader picks the pack out of a side-band stream. Unlike go-git's
// demuxer, it returns what it has, and so never reads past the pack's end.
type bandReader struct {
	session *session
	lines   *pktline.Scanner
	rest    []byte
}

func (b *bandReader) Read(p []byte) (int, error) {
	for len(b.rest) == 0 {
		if !b.lines.Scan() || len(b.lines.Bytes()) == 0 {
			return 0, errors.New("the download was cut short")
		}
		switch data := b.lines.Bytes(); sideband.Channel(data[0]) {
		case sideband.PackData:
			b.rest = data[1:]
		case sideband.ProgressMessage:
		default:
			return 0, errors.New("the server says " + b.session.quote(string(data[1:])))
		}
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

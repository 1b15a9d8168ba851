package remotes

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

type sshServer struct {
	git        *Git
	credential credential.Credential
	stop       context.CancelFunc
	running    sync.WaitGroup
}

// SSHCredential returns the one key that the server takes over SSH, with its
// known host. Each key that is offered is recorded as a Request whose Method
// is "SSH" and whose Authorization is the key's fingerprint.
func (g *Git) SSHCredential() credential.Credential { return g.ssh.credential }

func startSSH(g *Git) *sshServer {
	ctx, stop := context.WithCancel(context.Background())
	listener := must((&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0"))
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	hostKey, clientKey := must(ssh.NewSignerFromKey(newKey())), newKey()
	s := &sshServer{git: g, stop: stop, credential: credential.Credential{
		Name:       "remote-ssh",
		URL:        "ssh://git@" + listener.Addr().String(),
		SSHKey:     string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(clientKey, "")))),
		KnownHosts: knownhosts.Line([]string{listener.Addr().String()}, hostKey.PublicKey()) + "\n",
	}}
	allowed := must(ssh.NewPublicKey(clientKey.Public())).Marshal()
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.running.Go(func() { s.serve(ctx, conn, hostKey, allowed) })
		}
	})
	return s
}

func newKey() ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	return must(key, err)
}

func (s *sshServer) close() {
	s.stop()
	s.running.Wait()
}

func (s *sshServer) serve(ctx context.Context, conn net.Conn, hostKey ssh.Signer, allowed []byte) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	config := &ssh.ServerConfig{PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !s.git.record(Request{Method: "SSH", Username: meta.User(), Authorization: ssh.FingerprintSHA256(key)}) {
			_ = conn.Close()
		}
		if !bytes.Equal(key.Marshal(), allowed) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opening := range channels {
		if channel, requests, err := opening.Accept(); err == nil {
			s.runCommand(channel, requests)
		}
	}
}

func (s *sshServer) runCommand(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = channel.Close() }()
	for req := range requests {
		var exec struct{ Command string }
		ok := req.Type == "exec" && ssh.Unmarshal(req.Payload, &exec) == nil
		_ = req.Reply(ok, nil)
		if !ok {
			continue
		}
		var exit struct{ Status uint32 }
		if repo := s.git.find(strings.Trim(strings.TrimPrefix(exec.Command, uploadPack+" "), "'")); repo == nil {
			_, _ = fmt.Fprintln(channel.Stderr(), "ERROR: Repository not found.")
			exit.Status = 1
		} else if repo.advertise(channel, uploadPack) == nil {
			// A client that only lists refs hangs up here.
			_ = repo.upload(channel, channel, false)
		}
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
		return
	}
}

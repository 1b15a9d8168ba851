package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// refusedPattern matches what Git hosts say of a repository that is missing or not ours to read.
var refusedPattern = regexp.MustCompile(`(?i)not found|not be found|not exist|not appear to be|cannot find|no such|denied|permission|unauthori[sz]ed`)

func openSSH(ctx context.Context, u *url.URL, c credential.Credential) (*session, error) {
	config, closeAgent, err := sshConfig(ctx, u, c)
	if err != nil {
		return nil, err
	}
	defer closeAgent()
	conn, hangUp, err := dial(ctx, u)
	if err != nil {
		return nil, err
	}
	s, err := startUploadPack(conn, hangUp, u, config)
	if err != nil {
		hangUp()
		return nil, err
	}
	return s, nil
}

func startUploadPack(conn net.Conn, hangUp func(), u *url.URL, config *ssh.ClientConfig) (*session, error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	link, channels, requests, err := ssh.NewClientConn(conn, credential.HostPort(u), config)
	if err != nil {
		if p, ok := errors.AsType[problem.Problem](err); ok {
			return nil, p
		}
		if strings.Contains(err.Error(), "unable to authenticate") {
			return nil, permanent("the server refused the SSH key", "check that the key may read this repository")
		}
		if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
			return nil, permanent(mismatch.Error(), "check that the credential's knownHosts has the server's current keys")
		}
		return nil, err
	}
	command, err := ssh.NewClient(link, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	stderr, stderrErr := command.StderrPipe()
	if err := errors.Join(inErr, outErr, stderrErr, command.Start("git-upload-pack "+shellQuote(remotePath(u)))); err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	s, err := openStream(in, out, hangUp)
	if errors.Is(err, packp.ErrEmptyInput) {
		said, _ := io.ReadAll(io.LimitReader(stderr, 4096))
		if refusedPattern.Match(said) {
			return nil, permanent("the server says "+s.quote(string(said)), "check the URL, and that the key may read it")
		}
		return nil, errors.New("the server hung up, saying " + s.quote(string(said)))
	}
	return s, err
}

// remotePath is as Git gives it: ssh://host/~user/repo is relative to a home.
func remotePath(u *url.URL) string {
	if strings.HasPrefix(u.Path, "/~") {
		return u.Path[1:]
	}
	return u.Path
}

func shellQuote(s string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(s) + "'"
}

func sshConfig(ctx context.Context, u *url.URL, c credential.Credential) (_ *ssh.ClientConfig, closeAgent func(), err error) {
	if c.SSHKey == "" && c.SSHAgent == "" {
		return nil, nil, permanent("there is no SSH key for it", "set a credential for this URL, with a key and known hosts")
	}
	signers, err := c.Signers()
	if err != nil {
		return nil, nil, err
	}
	hosts, err := parseKnownHosts(c.KnownHosts)
	if err != nil {
		return nil, nil, err
	}
	closeAgent = func() {}
	if c.SSHAgent != "" {
		// As with ssh, an agent that is gone leaves the key files to try.
		if conn, err := (&net.Dialer{}).DialContext(ctx, "unix", c.SSHAgent); err == nil {
			_ = conn.SetDeadline(time.Now().Add(2 * handshakeTimeout))
			held, _ := agent.NewClient(conn).Signers()
			signers, closeAgent = append(held, signers...), func() { _ = conn.Close() }
		}
	}
	return &ssh.ClientConfig{
		User:              cmp.Or(u.User.Username(), c.Username, "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(credential.HostPort(u)),
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			err := hosts.HostKeyCallback()(host, remote, key)
			switch fingerprint := ssh.FingerprintSHA256(key); {
			case err == nil:
				return nil
			case knownhosts.IsHostUnknown(err):
				return permanent(fmt.Sprintf("%s is not a known host (its key is %s)", host, fingerprint), "check the key, and add it to the credential's knownHosts")
			default:
				return permanent(fmt.Sprintf("the host key of %s is %s, which is not the known one", host, fingerprint), "if the server's key really changed, update the credential's knownHosts")
			}
		},
	}, closeAgent, nil
}

// parseKnownHosts goes through a file, since the library reads nothing else. Host keys are public.
func parseKnownHosts(text string) (*knownhosts.HostKeyDB, error) {
	file, err := os.CreateTemp("", "slipway-known-hosts-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, permanent("the known hosts cannot be read", "give the output of `ssh-keyscan HOST`, after checking it")
	}
	return hosts, nil
}

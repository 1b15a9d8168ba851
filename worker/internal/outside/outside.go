// Package outside connects a worker to a Temporal service that somebody else
// runs, and sees that its namespace is fit for Slipway.
package outside

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/slipway-cd/slipway/internal/base/temporalsdk"
)

// callTimeout is well within the time that a store lets a transaction be silent.
const callTimeout = 4 * time.Second

// Options are the worker's --temporal flags.
type Options struct {
	Address, Namespace string
	TLS                bool
	CAFile, ServerName string
	// The certificate is read again for each connection, and the API key for each call, so they may be renewed in place.
	CertFile, KeyFile, APIKeyFile string
}

// Secure reports whether the connection uses TLS.
func (o Options) Secure() bool {
	return o.TLS || o.CAFile+o.ServerName+o.CertFile+o.KeyFile+o.APIKeyFile != ""
}

// Check reports each file that cannot be used.
func (o Options) Check() error {
	_, roots := o.roots()
	_, certificate := o.certificate(nil)
	_, key := o.apiKey(context.Background())
	return errors.Join(roots, certificate, key)
}

// roots returns nil for the system's.
func (o Options) roots() (*x509.CertPool, error) {
	if o.CAFile == "" {
		return nil, nil
	}
	text, err := os.ReadFile(o.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--temporal-ca-file: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--temporal-ca-file %s holds no certificate in PEM", o.CAFile)
	}
	return pool, nil
}

func (o Options) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	switch {
	case o.CertFile == "" && o.KeyFile == "":
		return &tls.Certificate{}, nil
	case o.CertFile == "" || o.KeyFile == "":
		return nil, errors.New("--temporal-cert-file and --temporal-key-file go together")
	}
	pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--temporal-cert-file and --temporal-key-file: %w", err)
	}
	return &pair, nil
}

func (o Options) apiKey(context.Context) (string, error) {
	if o.APIKeyFile == "" {
		return "", nil
	}
	text, err := os.ReadFile(o.APIKeyFile)
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		// The name is not quoted: it may be the key itself, given by mistake.
		return "", fmt.Errorf("--temporal-api-key-file cannot be read: %w", pathError.Err)
	}
	key := strings.TrimSpace(string(text))
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("--temporal-api-key-file %s must hold the key alone, on one line", o.APIKeyFile)
	}
	return key, nil
}

// Dial connects as a worker of the given hub. The API key and the namespace go
// with every call on the connection, the gateway's included.
func Dial(ctx context.Context, o Options, hub string, log *zap.Logger) (client.Client, error) {
	host, _ := os.Hostname() // It is only for people to read.
	options := client.Options{
		HostPort: o.Address, Namespace: o.Namespace,
		Identity:        fmt.Sprintf("%s%s/%d@%s", identityPrefix, hub, os.Getpid(), host),
		HeadersProvider: namespaceHeader(o.Namespace),
	}
	// Agents' deadlines run again as soon as Temporal is back, so their gateway must not be long behind.
	options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
		MinConnectTimeout: 10 * time.Second,
	})}
	if o.Secure() {
		roots, err := o.roots()
		if err != nil {
			return nil, err
		}
		options.ConnectionOptions.TLS = &tls.Config{
			MinVersion: tls.VersionTLS12, RootCAs: roots, ServerName: o.ServerName, GetClientCertificate: o.certificate,
		}
	}
	if o.APIKeyFile != "" {
		options.Credentials = client.NewAPIKeyDynamicCredentials(o.apiKey)
	}
	c, err := temporalsdk.Dial(ctx, options, log)
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal at %s: %w%s", o.Address, err, o.advice(err))
	}
	return c, nil
}

// namespaceHeader is for services that route by it. The SDK sends it only with requests that name a namespace.
type namespaceHeader string

func (n namespaceHeader) GetHeaders(context.Context) (map[string]string, error) {
	return map[string]string{"temporal-namespace": string(n)}, nil
}

// advice names the flags that could mend an error. Of a failed handshake, gRPC keeps only the text.
func (o Options) advice(err error) string {
	switch text := err.Error(); {
	case denied(err):
		return ": check --temporal-api-key-file or --temporal-cert-file, and --temporal-namespace"
	case strings.Contains(text, "x509: "):
		return ": check --temporal-ca-file and --temporal-server-name"
	case strings.Contains(text, "does not look like a TLS handshake"):
		return ": it does not use TLS, which the --temporal-* flags ask for"
	case strings.Contains(text, "remote error: tls: "):
		return ": check --temporal-cert-file"
	case strings.Contains(text, "server preface") && !o.Secure():
		return ": if it needs TLS, add --temporal-tls"
	default:
		return ""
	}
}

// errNotYet is a state that Temporal leaves by itself.
var errNotYet = errors.New("not yet")

// Transient reports whether waiting may mend an error of Dial or Prepare.
func Transient(err error) bool {
	if text := err.Error(); strings.Contains(text, "tls: ") || strings.Contains(text, "x509: ") {
		return false
	}
	switch code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted:
		return true
	default:
		return errors.Is(err, errNotYet) || errors.Is(err, context.DeadlineExceeded)
	}
}

func denied(err error) bool {
	c := code(err)
	return c == codes.PermissionDenied || c == codes.Unauthenticated || c == codes.Unimplemented
}

func code(err error) codes.Code {
	if known, ok := errors.AsType[serviceerror.ServiceError](err); ok {
		return known.Status().Code()
	}
	return status.Code(err)
}

package transport

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// Trust says which servers may be the hub: one with a certificate from the
// pinned CA, under any name, since that CA signs nothing else; or a proxy that
// ends TLS, with a certificate for its name from a system or extra CA.
type Trust struct {
	Pin digest.Digest
	// ExtraCAs is PEM.
	ExtraCAs []byte
}

// Pin names a CA by its public key.
func Pin(ca *x509.Certificate) digest.Digest { return digest.Of(ca.RawSubjectPublicKeyInfo) }

// pinProtocol, followed by a pin, is offered by ALPN and never agreed on. It has
// the hub show a certificate from that CA, whichever others it has. Unlike a
// made-up server name, it means nothing to the proxies on the way.
const pinProtocol = "slipway-ca/"

// PinOf returns the pin of the CA that a client trusts, or nothing if it is not one of Slipway's.
func PinOf(hello *tls.ClientHelloInfo) digest.Digest {
	for _, protocol := range hello.SupportedProtos {
		if pin, ok := strings.CutPrefix(protocol, pinProtocol); ok {
			return digest.Digest(pin)
		}
	}
	return ""
}

func (t Trust) config(host string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"http/1.1", pinProtocol + string(t.Pin)},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection verifies instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			// The name differs from host only for an HTTPS proxy, and is empty for an IP address.
			name := state.ServerName
			if name == "" {
				name = host
			}
			return t.verify(state.PeerCertificates, name)
		},
	}
}

func (t Trust) verify(chain []*x509.Certificate, name string) error {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		if Pin(cert) == t.Pin {
			options.Roots = x509.NewCertPool()
			options.Roots.AddCert(cert)
		} else {
			options.Intermediates.AddCert(cert)
		}
	}
	if options.Roots == nil {
		// Loaded only here: the system's CAs cost more than a short command does.
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(t.ExtraCAs)
		options.Roots, options.DNSName = roots, name
	}
	_, err := chain[0].Verify(options)
	switch {
	case err == nil:
		return nil
	case t.Pin == "":
		return fmt.Errorf("its certificate is not from a trusted CA (give --ca-file a file with the output of `slipway-worker ca show`): %w", err)
	default:
		return fmt.Errorf("its certificate is not from this hub's CA or a trusted one "+
			"(behind a proxy that ends TLS, give --ca-file; if the CA was retired, get a new token or config): %w", err)
	}
}

package identity

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// Certificates returns a server's GetCertificate. Agents and the CLI name the CA
// that they pin, and are shown a certificate from it. Everyone else is shown own
// or, if that is nil, one from the oldest CA, which is the one they were told to trust.
func (ca *CA) Certificates(advertise string, own *OwnCertificate) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var mu sync.Mutex
	issued := map[digest.Digest]*tls.Certificate{}
	return func(hello *tls.ClientHelloInfo) (cert *tls.Certificate, err error) {
		pin := transport.PinOf(hello)
		_ = ca.Recognise(hello.Context(), pin) // If the store is down, the client may do with what is known.
		a, pinned := ca.find(pin)
		if !pinned && own != nil {
			return own.current.Load(), nil
		}
		mu.Lock()
		defer mu.Unlock()
		if issued[a.pin] == nil {
			issued[a.pin], err = a.issue(advertise)
		}
		return issued[a.pin], err
	}
}

// OwnCertificate is a certificate that the operator keeps in two files.
type OwnCertificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

// LoadOwnCertificate reads the files. It takes a certificate that is out of
// date, as agents do not depend on it, and must not lose their hub over it.
func LoadOwnCertificate(certFile, keyFile string) (*OwnCertificate, error) {
	own := &OwnCertificate{certFile: certFile, keyFile: keyFile}
	cert, err := own.read()
	if err != nil {
		return nil, err
	}
	own.current.Store(cert)
	return own, nil
}

// Reload reads the files again, and reports whether they hold a new certificate.
// Unless that is valid now, the one in use stays, and the error says why.
func (o *OwnCertificate) Reload(now time.Time) (changed bool, err error) {
	cert, err := o.read()
	switch {
	case err != nil:
		return false, err
	case now.After(cert.Leaf.NotAfter):
		return false, fmt.Errorf("the certificate in %s expired at %s", o.certFile, cert.Leaf.NotAfter.Format(time.RFC3339))
	case now.Before(cert.Leaf.NotBefore):
		return false, fmt.Errorf("the certificate in %s is not valid until %s", o.certFile, cert.Leaf.NotBefore.Format(time.RFC3339))
	}
	return !slices.EqualFunc(o.current.Swap(cert).Certificate, cert.Certificate, bytes.Equal), nil
}

// Expires returns when the certificate in use does.
func (o *OwnCertificate) Expires() time.Time { return o.current.Load().Leaf.NotAfter }

func (o *OwnCertificate) read() (*tls.Certificate, error) {
	chain, err := os.ReadFile(o.certFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file: %w", err)
	}
	key, err := os.ReadFile(o.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-key-file: %w", err)
	}
	cert, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file %s and --tls-key-file %s are not a certificate and its key in PEM: %w", o.certFile, o.keyFile, err)
	}
	return &cert, nil
}

package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

const (
	caYears       = 30
	createdHeader = "Created"
)

// authority is one CA, from its making until it is retired.
type authority struct {
	pair    tls.Certificate
	pin     digest.Digest
	created time.Time
	// text is its certificate and its key in PEM, as they are stored.
	text []byte
}

// newAuthority returns an authority's text.
func newAuthority(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// Some TLS libraries find an issuer by its name alone, so no two have the same.
		Subject: pkix.Name{CommonName: "Slipway hub CA", SerialNumber: rand.Text()},
		// An edge machine's clock may be far behind.
		NotBefore: now.AddDate(-1, 0, 0), NotAfter: now.AddDate(caYears, 0, 0),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	headers := map[string]string{createdHeader: now.UTC().Format(time.RFC3339Nano)}
	return append(encodeCertificate(cert), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Headers: headers, Bytes: private})...), err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// parseAuthorities reads the texts of one or more authorities.
func parseAuthorities(text []byte) ([]authority, error) {
	var all []authority
	for len(all) == 0 || len(text) > 0 {
		_, rest := pem.Decode(text)
		key, rest := pem.Decode(rest)
		if key == nil {
			return nil, errors.New("it has no key")
		}
		a := authority{text: text[:len(text)-len(rest)]}
		var err error
		if a.pair, err = tls.X509KeyPair(a.text, a.text); err != nil {
			return nil, err
		}
		a.pin = transport.Pin(a.pair.Leaf)
		a.created, _ = time.Parse(time.RFC3339Nano, key.Headers[createdHeader]) // Only one that replaced another needs it.
		all, text = append(all, a), rest
	}
	return all, nil
}

// issue makes a worker's certificate. Its key is never stored, so it lasts as
// long as the process. Slipway's own clients ignore its names, which are for proxies.
func (a authority) issue(advertise string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Slipway hub"},
		NotBefore: a.pair.Leaf.NotBefore, NotAfter: a.pair.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	u, err := url.Parse(advertise)
	if err != nil {
		return nil, err
	}
	if ip := net.ParseIP(u.Hostname()); ip != nil {
		template.IPAddresses = append(template.IPAddresses, ip)
	} else {
		template.DNSNames = append(template.DNSNames, u.Hostname())
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("make the worker's certificate: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{cert, a.pair.Leaf.Raw}, PrivateKey: key}, nil
}

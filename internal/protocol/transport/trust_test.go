package transport

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type signed struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// sign makes a certificate that lasts until the given time from now. With no issuer it is a CA's.
func sign(t *testing.T, issuer *signed, lasts time.Duration, ips ...net.IP) *signed {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "server"}, NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().Add(lasts), IPAddresses: ips,
	}
	if issuer == nil {
		template.Subject.CommonName, template.IsCA, template.BasicConstraintsValid = "CA", true, true
		issuer = &signed{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.key)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return &signed{cert, key}
}

func TestWhichServersMayBeTheHub(t *testing.T) {
	hub, proxy, stranger := sign(t, nil, time.Hour), sign(t, nil, time.Hour), sign(t, nil, time.Hour)
	here, elsewhere := net.IPv4(127, 0, 0, 1), net.IPv4(192, 0, 2, 1)
	trust := Trust{Pin: Pin(hub.Certificate), ExtraCAs: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Raw})}
	for name, tc := range map[string]struct {
		leaf, shown *signed
		trusted     bool
	}{
		"the hub, under any name":        {sign(t, hub, time.Hour, elsewhere), hub, true},
		"the hub, expired":               {sign(t, hub, -time.Hour, here), hub, false},
		"a proxy, under its name":        {sign(t, proxy, time.Hour, here), proxy, true},
		"a proxy, under another name":    {sign(t, proxy, time.Hour, elsewhere), proxy, false},
		"another hub":                    {sign(t, stranger, time.Hour, here), stranger, false},
		"another hub, with our CA shown": {sign(t, stranger, time.Hour, here), hub, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.WriteString(w, r.Header.Get("Authorization"))
			}))
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{tc.leaf.Raw, tc.shown.Raw}, PrivateKey: tc.leaf.key}}}
			server.StartTLS()
			defer server.Close()
			client, err := New(server.URL, "token", trust)
			require.NoError(t, err)

			answer, err := client.Do(t.Context(), http.MethodGet, "/", nil)
			if !tc.trusted {
				require.ErrorContains(t, err, "not from this hub's CA or a trusted one")
				return
			}
			require.NoError(t, err)
			assert.Equal(t, "Bearer token", string(answer))
		})
	}
}

func TestAFirstLoginIsToldWhereToGetTheCA(t *testing.T) {
	hub := sign(t, nil, time.Hour)
	leaf := sign(t, hub, time.Hour, net.IPv4(127, 0, 0, 1))
	assert.ErrorContains(t, Trust{}.verify([]*x509.Certificate{leaf.Certificate, hub.Certificate}, "127.0.0.1"), "slipway-worker ca show")
}

func TestNoClientIsMadeOfBadSettings(t *testing.T) {
	_, err := New("http://127.0.0.1", "", Trust{})
	require.ErrorContains(t, err, "not an https URL")
	_, err = New("https://127.0.0.1", "", Trust{ExtraCAs: []byte("text")})
	require.ErrorContains(t, err, "no PEM certificate")
}

package worker

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/worker/internal/identity"
)

type tlsOptions struct {
	certFile, keyFile string
	// own is what check found in the files, and nil if none were named.
	own *identity.OwnCertificate
}

func (t *tlsOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&t.certFile, "tls-cert-file", "", "PEM `file` with the certificate chain that Git hosts and browsers are shown; reloaded when it changes")
	flags.StringVar(&t.keyFile, "tls-key-file", "", "PEM `file` with the key of --tls-cert-file")
}

func (t *tlsOptions) check() (err error) {
	switch {
	case (t.certFile == "") != (t.keyFile == ""):
		return errors.New("--tls-cert-file and --tls-key-file go together: give both or neither")
	case t.certFile != "":
		t.own, err = identity.LoadOwnCertificate(t.certFile, t.keyFile)
	}
	return err
}

func (h *hub) server(handler http.Handler) (*http.Server, error) {
	// Failed handshakes are routine on a public port.
	errorLog, err := zap.NewStdLogAt(h.log, zap.DebugLevel)
	return &http.Server{
		Handler:           handler,
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: h.ca.Certificates(h.advertise, h.options.tls.own)},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          errorLog,
	}, err
}

// keepCA takes up rotations and retirements until ctx ends, and passes them on to admin.yaml.
func (h *hub) keepCA(ctx context.Context) {
	local, _ := addresses(h.options.listen, h.listener.Addr())
	written := h.ca.PEM()
	h.keepReloading(ctx, "Cannot take up changes to the CA", func() error {
		if err := h.ca.Reload(ctx); err != nil {
			return err
		}
		current := h.ca.PEM()
		if current == written {
			return nil
		}
		if _, err := h.writeAdminConfig(ctx, local); err != nil {
			return err
		}
		written = current
		h.log.Info("The CAs have changed", zap.String("newest", h.ca.Pin().Short()))
		return nil
	})
}

// keepOwnCertificate follows the operator's files until ctx ends. It reads them
// and does not watch them, as a mounted Secret changes by a link further up.
func (h *hub) keepOwnCertificate(ctx context.Context) {
	own := h.options.tls.own
	if own == nil {
		return
	}
	h.keepReloading(ctx, "The TLS certificate's files are not usable: keeping the certificate in use", func() error {
		changed, err := own.Reload(time.Now())
		if changed {
			h.log.Info("Loaded a new TLS certificate", zap.Time("expires", own.Expires()))
		}
		return err
	})
}

// keepReloading logs a fault once, and not for as long as it lasts.
func (h *hub) keepReloading(ctx context.Context, failure string, reload func() error) {
	ticker := time.NewTicker(identity.ReloadEvery)
	defer ticker.Stop()
	for logged := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := reload(); err == nil {
			logged = ""
		} else if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			h.log.Error(failure, zap.Error(err))
		}
	}
}

package worker

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"github.com/slipway-cd/slipway/worker/internal/outside"
)

type temporalOptions struct {
	outside.Options
	ui string
}

func (t *temporalOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&t.Address, "temporal", "", "`HOST:PORT` of a Temporal service, in place of the embedded one; it excludes --ui and --embedded-temporal")
	flags.StringVar(&t.Namespace, "temporal-namespace", "default", "that Temporal's `namespace`, which must exist and serve no other hub")
	flags.StringVar(&t.ui, "temporal-ui", "", "`URL` of that Temporal's UI, for links to rollouts' histories")
	flags.BoolVar(&t.TLS, "temporal-tls", false, "reach that Temporal over TLS; a CA, a certificate, a server name or an API key implies this")
	flags.StringVar(&t.CAFile, "temporal-ca-file", "", "PEM `file` of the CAs to trust for that Temporal, in place of the system's")
	flags.StringVar(&t.CertFile, "temporal-cert-file", "", "PEM `file` of a client certificate for that Temporal; read again for each connection")
	flags.StringVar(&t.KeyFile, "temporal-key-file", "", "PEM `file` with the key of --temporal-cert-file")
	flags.StringVar(&t.ServerName, "temporal-server-name", "", "`name` to expect in that Temporal's certificate (default the host in --temporal)")
	flags.StringVar(&t.APIKeyFile, "temporal-api-key-file", "", "`file` with an API key for that Temporal; read again for each call")
}

// checkTemporal reports every flag that is wrong for the Temporal in use, or that it would ignore.
func (o *options) checkTemporal(flags *pflag.FlagSet) error {
	var errs []error
	refuse := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	t := &o.temporal
	if t.Address == "" {
		if o.database != "" {
			refuse("--database needs --temporal: workers that share a store must share their workflows too")
		}
		flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && strings.HasPrefix(flag.Name, "temporal-") {
				refuse("--%s needs --temporal", flag.Name)
			}
		})
		return errors.Join(errs...)
	}

	for _, name := range []string{"ui", "embedded-temporal"} {
		if flags.Changed(name) {
			refuse("--%s is for the embedded Temporal, which --temporal replaces: leave it out", name)
		}
	}
	if host, port, err := net.SplitHostPort(t.Address); err != nil || host == "" || port == "" || strings.ContainsAny(t.Address, "/@") {
		refuse("--temporal is not HOST:PORT: write it like temporal.example.com:7233")
	}
	if t.Namespace == "" {
		refuse("--temporal-namespace is empty")
	}
	if u, err := url.Parse(t.ui); t.ui != "" && (err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil) {
		refuse("--temporal-ui is not a URL with no login in it: write it like https://temporal.example.com")
	}
	t.ui = strings.TrimRight(t.ui, "/")
	if t.Secure() && !t.TLS && flags.Changed("temporal-tls") {
		refuse("--temporal-tls is false, yet a CA, a certificate, a server name or an API key is given, which needs TLS")
	}
	return errors.Join(append(errs, t.Check())...)
}

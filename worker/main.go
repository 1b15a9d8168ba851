// Package worker is the hub's process. It serves the API, the agents' gateway
// and webhooks on one TLS port, runs the workflows and the hub's activities,
// and embeds Temporal, its UI and the store, unless it is given outside ones.
package worker

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/base/version"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// minCheckIn keeps the deadlines that derive from the interval long enough to meet.
const minCheckIn = 500 * time.Millisecond

type options struct {
	data, listen, advertise string
	ui, embeddedTemporal    string
	checkIn                 time.Duration
	logLevel                string
	// database is PostgreSQL's URL, which may hold a password.
	database string
	// maintenance keeps the process running, and the hub stopped.
	maintenance bool
	// checked says that the flags were found good, so that a failure is not bad usage.
	checked bool

	temporal temporalOptions
	key      keyOptions
	tls      tlsOptions
	operate  operateOptions
}

// Main runs slipway-worker until it is told to stop, and returns its exit code.
func Main() int {
	var o options
	err := o.rootCommand().Execute()
	if err == nil {
		return 0
	}
	code := 1
	if !o.checked {
		code, err = 2, program.Usage(err)
	}
	fmt.Fprintln(os.Stderr, "slipway-worker:", err)
	return code
}

func (o *options) rootCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "slipway-worker",
		Short: "Run Slipway's hub",
		Long: "Run Slipway's hub: the API, the agents' gateway and the rollout workflows, with Temporal,\n" +
			"its UI and SQLite built in. With --temporal and --database, any number of workers run side\n" +
			"by side. Every flag has a variable, such as SLIPWAY_LISTEN.",
		Example: "  slipway-worker\n  slipway-worker --data /var/lib/slipway --advertise https://hub.example.com:7443\n" +
			"  slipway-worker --temporal temporal:7233 --database postgres://slipway@db/slipway --key-file hub.key",
		Version:           version.String(),
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return program.BindEnv(cmd) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := program.Logger(o.logLevel)
			if err := errors.Join(err, o.complete(), o.checkTemporal(cmd.Flags())); err != nil {
				o.checked = false
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if o.maintenance {
				return idle(ctx, o.operate.metrics, log)
			}
			if err := run(ctx, *o, log); !errors.Is(err, errStopped) {
				return err
			}
			return nil
		},
	}
	cmd.AddCommand(o.adminCommand(), o.backupCommand(), o.restoreCommand(), o.copyCommand(), o.keyCommand(), o.caCommand(), o.probeCommand())
	flags := cmd.PersistentFlags()
	o.temporal.register(flags)
	o.key.register(flags)
	o.tls.register(cmd.Flags())
	o.operate.register(cmd.Flags())
	cmd.Flags().BoolVar(&o.maintenance, "maintenance", false, "run no hub, and only keep a container alive for commands such as restore")
	flags.StringVar(&o.data, "data", "", "`folder` for the key, the store and admin.yaml; one worker uses it at a time (default ~/.local/share/slipway)")
	flags.StringVar(&o.database, "database", "", "postgres:// `URL` of the store, in place of SQLite; it needs --temporal; keep its password in SLIPWAY_DATABASE or PGPASSWORD")
	flags.StringVar(&o.listen, "listen", ":7443", "`HOST:PORT` for the CLI, the console, agents and webhooks, over TLS")
	flags.StringVar(&o.advertise, "advertise", "", "`URL` of this hub, for tokens and for links to the console (default from --listen and the host's name)")
	flags.StringVar(&o.ui, "ui", "127.0.0.1:8233", "loopback `HOST:PORT` of the embedded Temporal's UI")
	flags.StringVar(&o.embeddedTemporal, "embedded-temporal", "127.0.0.1:0", "loopback `HOST:PORT` of the embedded Temporal, for Temporal's own tools; its namespace is slipway")
	flags.DurationVar(&o.checkIn, "check-in-interval", wire.DefaultTiming.CheckIn.Std(), "how often agents check in; a cluster is offline after three")
	flags.StringVar(&o.logLevel, "log-level", "info", "the `level`: debug, info, warn or error")
	return cmd
}

// complete fills in the defaults, and reports every flag that is wrong.
func (o *options) complete() error {
	errs := []error{o.key.check(), o.tls.check(), o.operate.check(), o.checkDatabase()}
	if o.data == "" {
		dir, err := api.DefaultDataDir()
		o.data, errs = dir, append(errs, err)
	}
	if strings.Contains(o.data, "://") {
		errs = append(errs, errors.New("--data is a folder: give a URL with --database"))
	}
	if _, _, err := net.SplitHostPort(o.listen); err != nil {
		errs = append(errs, fmt.Errorf("--listen %q is not HOST:PORT", o.listen))
	}
	if u, err := url.Parse(o.advertise); o.advertise != "" && (err != nil || u.Scheme != "https" || u.Host == "") {
		errs = append(errs, fmt.Errorf("--advertise %q is not an https URL: write it like https://hub.example.com:7443", o.advertise))
	}
	if o.checkIn < minCheckIn {
		errs = append(errs, fmt.Errorf("--check-in-interval must be at least %s", minCheckIn))
	}
	err := errors.Join(append(errs, loopback("--ui", &o.ui), loopback("--embedded-temporal", &o.embeddedTemporal))...)
	o.checked = err == nil
	return err
}

// loopback checks the address of something that has no login, and spells its host as an IP address.
func loopback(flag string, address *string) error {
	host, port, err := net.SplitHostPort(*address)
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if err != nil || !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%s %q is not a loopback address such as 127.0.0.1:PORT: it has no login, so reach it through a tunnel", flag, *address)
	}
	*address = net.JoinHostPort(host, port)
	return nil
}

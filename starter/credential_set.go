package starter

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

// secretInput is a part of a credential that is read from --NAME-file, or from
// a variable that holds it, but never from the command line.
type secretInput struct {
	name, about string
	into        *string
	file        string
}

func (s *secretInput) flag() string { return s.name + "-file" }

func (s *secretInput) variable() string {
	return program.Variable("credential-" + s.name)
}

func secretInputs(c *credential.Credential) []*secretInput {
	return []*secretInput{
		{name: "password", about: "the password or access token that goes with --username", into: &c.Password},
		{name: "token", about: "a bearer token", into: &c.Token},
		{name: "ssh-key", about: "an SSH private key that has no passphrase", into: &c.SSHKey},
		{name: "known-hosts", about: "the SSH host keys to accept", into: &c.KnownHosts},
		{name: "ca-bundle", about: "PEM certificates to trust for --url", into: &c.CABundle},
		{name: "github-app-key", about: "a GitHub App's private key", into: &c.GitHubApp.PrivateKey},
		{name: "age-keys", about: "age keys that decrypt SOPS files", into: &c.AgeKeys},
		{name: "webhook-secret", about: "the secret with which a Git host proves its webhooks", into: &c.Webhook.Any},
		{name: "signing-key", about: "the key that signs notifications", into: &c.SigningKey},
		{name: "slack-url", about: "the address of a Slack incoming webhook", into: &c.SlackURL},
	}
}

func (a *app) credentialSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create or replace a credential",
		Long: `Create or replace a credential. It is sent only to URLs under --url, and counts
from the next fetch.

No secret goes on the command line. Each is read from a file, from stdin if the
file is "-", or from a variable that holds it: SLIPWAY_CREDENTIAL_PASSWORD in
place of --password-file, SLIPWAY_CREDENTIAL_SSH_KEY in place of --ssh-key-file,
and so on. The flags' own variables start with SLIPWAY_CREDENTIAL_ too.`,
		Example: `  gh auth token | slipway credential set github \
    --url https://github.com/acme --username git --password-file -
  slipway credential set git --url ssh://git.example.com \
    --ssh-key-file id_ed25519 --known-hosts-file known_hosts
  slipway credential set sops --age-keys-file keys.txt`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(credentialNames),
	}
	var c credential.Credential
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.URL, "url", "", "the `PREFIX` of the URLs that the credential serves")
	flags.StringVar(&c.Username, "username", "", "the `NAME` to log in with")
	inputs := secretInputs(&c)
	for _, input := range inputs {
		flags.StringVar(&input.file, input.flag(), "", "a `FILE` with "+input.about)
	}
	flags.StringVar(&c.GitHubApp.ID, "github-app-id", "", "the `ID` of a GitHub App")
	flags.StringVar(&c.GitHubApp.InstallationID, "github-app-installation-id", "", "the `ID` of the app's installation")
	flags.BoolVar(&c.InsecureSkipVerify, "insecure-skip-verify", false, "do not check the certificate of --url")
	flags.BoolVar(&c.PlainHTTP, "plain-http", false, "reach an OCI registry without TLS")
	// Plain SLIPWAY_TOKEN_FILE would pass for the hub's token, and send that to a Git host.
	flags.VisitAll(func(flag *pflag.Flag) { program.Alias(flag, "credential-"+flag.Name) })
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		c.Name = args[0]
		for _, input := range inputs {
			if err := a.readSecret(input); err != nil {
				return err
			}
		}
		if err := c.Validate(); err != nil {
			return err
		}
		return a.confirm(h.SetCredential(ctx, c), "Set", "credential", c.Name)
	})
	return cmd
}

func (a *app) readSecret(input *secretInput) error {
	text := os.Getenv(input.variable())
	if input.file != "" {
		data, err := a.readFile(input.file)
		if err != nil {
			// The name is left out: it may be the secret itself, given by mistake.
			return usagef("--%s: %s; give the name of a file, or - for stdin", input.flag(), reason(err))
		}
		if data, err = yamlfile.Text("--"+input.flag(), data); err != nil {
			return err
		}
		if text = string(data); strings.TrimSpace(text) == "" {
			return usagef("--%s: the file is empty", input.flag())
		}
	}
	// Editors and echo end a one-line secret with a line end that is no part of it.
	if line := strings.TrimRight(text, "\r\n"); !strings.Contains(line, "\n") {
		text = line
	}
	*input.into = text
	return nil
}

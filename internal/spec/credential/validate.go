package credential

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/url"
	"regexp"
	"strings"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)

// Validate reports the first fault as a problem.Problem, which quotes no secret.
func (c Credential) Validate() error {
	if err := c.ValidateImported(); err != nil || c.URL != "" || !c.connects() {
		return err
	}
	return invalid("url", "is empty, so the credential would be sent nowhere", prefixFix)
}

const prefixFix = "give a prefix such as https://git.example.com/team, ssh://git.example.com or oci://registry.example.com"

// ValidateImported is Validate for a Fleet Secret, which has no URL: it goes only where a source that names it says.
func (c Credential) ValidateImported() error {
	switch {
	case !validName.MatchString(c.Name):
		return invalid("name", "is not a valid name", "use lower-case letters, digits, dashes and dots")
	case c == Credential{Name: c.Name, URL: c.URL}:
		return invalid("", "the credential holds nothing", "give a password, token, key or CA bundle")
	case c.Token != "" && c.Password != "", c.GitHubApp != GitHubApp{} && c.Token+c.Password != "":
		return invalid("", "the credential holds more than one of password, token and githubApp", "keep one")
	case strings.ContainsAny(c.Token, "\r\n"):
		return invalid("token", "holds a line break", "remove it")
	case c.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(c.CABundle)):
		return invalid("caBundle", "holds no certificate", "give certificates in PEM")
	case (c.Webhook.AzureUsername == "") != (c.Webhook.AzurePassword == ""):
		return invalid("webhook", "has only one of azure-username and azure-password", "give both")
	}
	for _, check := range []func() error{c.validateURL, c.validateSSH, c.validateAge, c.validateSlack, c.GitHubApp.validate} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (c Credential) validateURL() error {
	if c.URL == "" {
		return nil
	}
	u, err := ParseURL(c.URL)
	if _, ok := locate(c.URL); err != nil || !ok || defaultPorts[u.Scheme] == "" {
		return invalid("url", "is not a URL prefix", prefixFix)
	}
	if _, hasPassword := u.User.Password(); hasPassword || strings.ContainsAny(c.URL, "?#*") {
		return invalid("url", "holds a password, query or wildcard", prefixFix)
	}
	switch {
	case c.SSHKey != "" && u.Scheme != "ssh":
		return invalid("sshKey", "is of no use to a URL that is not SSH", "give a prefix such as ssh://git.example.com")
	case c.PlainHTTP && u.Scheme != "oci":
		return invalid("plainHTTP", "is only for OCI registries", "give a prefix such as oci://registry.example.com")
	}
	return nil
}

func (c Credential) validateSSH() error {
	if _, err := c.Signers(); err != nil {
		return err
	}
	if c.SSHKey != "" && strings.TrimSpace(c.KnownHosts) == "" {
		return invalid("knownHosts", "is empty, and host keys are always checked", "give the output of `ssh-keyscan HOST`, after checking it")
	}
	for rest := []byte(c.KnownHosts); ; {
		var err error
		if _, _, _, _, rest, err = ssh.ParseKnownHosts(rest); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return invalid("knownHosts", "is not in the format of known_hosts", "give the output of `ssh-keyscan HOST`, after checking it")
		}
	}
}

// Signers parses SSHKey.
func (c Credential) Signers() ([]ssh.Signer, error) {
	var signers []ssh.Signer
	for block, rest := pem.Decode([]byte(c.SSHKey)); block != nil; block, rest = pem.Decode(rest) {
		signer, err := ssh.ParsePrivateKey(pem.EncodeToMemory(block))
		if err != nil {
			return nil, invalid("sshKey", "has a passphrase or cannot be read", "give a private key with no passphrase")
		}
		signers = append(signers, signer)
	}
	if c.SSHKey != "" && len(signers) == 0 {
		return nil, invalid("sshKey", "holds no private key", "give the file that begins with -----BEGIN, not the .pub one")
	}
	return signers, nil
}

func (c Credential) validateAge() error {
	if c.AgeKeys == "" {
		return nil
	}
	if _, err := age.ParseIdentities(strings.NewReader(strings.Join(splitAgeKeys(c.AgeKeys), "\n"))); err != nil {
		return invalid("ageKeys", "is not a list of age keys", "give the file from age-keygen, whose keys begin with AGE-SECRET-KEY-")
	}
	return nil
}

func (c Credential) validateSlack() error {
	if c.SlackURL == "" {
		return nil
	}
	if u, err := url.Parse(c.SlackURL); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return invalid("slackURL", "is not an HTTP URL", "give the address of a Slack incoming webhook")
	}
	return nil
}

func invalid(field, message, fix string) error {
	return problem.Problem{Severity: problem.Error, Field: field, Message: message, Fix: fix}
}

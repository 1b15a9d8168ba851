package applyfile

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	knownHostsName = "known-hosts"
	knownHostsKey  = "known_hosts"
)

func readSecret(e *entry) api.Object {
	var o struct {
		header
		Type       string            `json:"type"`
		Data       map[string]string `json:"data"`
		StringData map[string]string `json:"stringData"`
	}
	for _, p := range e.doc.DecodeLenient(&o) {
		switch block, _, inside := strings.Cut(strings.ToLower(p.Field), "."); {
		case p.Field == "immutable":
			p.Message, p.Fix = "is not acted on", ""
		case inside && (block == "data" || block == "stringdata"):
			// The decoder's own words may quote the value.
			p.Message, p.Fix = "is repeated, or is not plain text", "give the key once, with its value in quotes"
		}
		e.add(p)
	}
	data := e.contents("data", o.Data, o.StringData)
	return api.Object{Resource: &assignment.Copy{Kind: assignment.Secret, Name: e.name, Type: o.Type, Data: data}}
}

func readConfigMap(e *entry) api.Object {
	var o struct {
		header
		Data       map[string]string `json:"data"`
		BinaryData map[string]string `json:"binaryData"`
	}
	e.decode(&o, map[string]string{"immutable": ""})
	return api.Object{Resource: &assignment.Copy{Kind: assignment.ConfigMap, Name: e.name, Data: e.contents("binaryData", o.BinaryData, o.Data)}}
}

// contents lays plain values over the base64 ones of a field.
func (e *entry) contents(field string, encoded, plain map[string]string) map[string][]byte {
	data := map[string][]byte{}
	for _, key := range slices.Sorted(maps.Keys(encoded)) {
		var err error
		if data[key], err = base64.StdEncoding.DecodeString(encoded[key]); err != nil {
			e.fail(field+"."+key, "is not base64", "encode it, or give it as text beside the other plain values")
		}
	}
	for key, value := range plain {
		data[key] = []byte(value)
	}
	return data
}

// knownHostsOf returns the known-hosts ConfigMap of each workspace. Fleet keeps
// one for all workspaces in its own namespace: that is under the empty name.
func knownHostsOf(entries []*entry) map[string]string {
	hosts := map[string]string{}
	for _, e := range entries {
		if r := e.object.Resource; r != nil && r.Kind == assignment.ConfigMap && r.Name == knownHostsName {
			hosts[e.object.Workspace] = string(r.Data[knownHostsKey])
			if strings.HasSuffix(e.object.Workspace, "fleet-system") {
				hosts[""] = hosts[e.object.Workspace]
			}
		}
	}
	return hosts
}

// credentialOf returns the credential in a Secret that has Fleet's Git, Helm or
// webhook keys. It has no URL, so it serves only the sources that name it.
func credentialOf(e *entry, knownHosts map[string]string) *credential.Credential {
	secret := e.object.Resource
	if secret == nil || secret.Kind != assignment.Secret || e.failed() {
		return nil
	}
	text := func(key string) string { return string(secret.Data[key]) }
	flag := func(key string) bool {
		on, err := strconv.ParseBool(cmp.Or(strings.TrimSpace(text(key)), "false"))
		if err != nil {
			e.warn("data."+key, "is neither true nor false, and counts as false", "")
		}
		return on
	}
	if text("secrets-path.yaml") != "" {
		e.warn("data.secrets-path.yaml", "is not acted on", unusedInGitRepo["spec.helmSecretNameForPaths"])
	}
	c := credential.Credential{
		Name:     e.name,
		Username: text("username"), Password: text("password"),
		SSHKey: text("ssh-privatekey"), KnownHosts: text(knownHostsKey),
		CABundle: text("cacerts"), InsecureSkipVerify: flag("insecureSkipVerify"), PlainHTTP: flag("basicHTTP"),
		GitHubApp: credential.GitHubApp{
			ID:             strings.TrimSpace(text("github_app_id")),
			InstallationID: strings.TrimSpace(text("github_app_installation_id")),
			PrivateKey:     text("github_app_private_key"),
		},
		Webhook: credential.Webhook{
			GitHub: text("github"), GitLab: text("gitlab"), Gogs: text("gogs"),
			Bitbucket: text("bitbucket"), BitbucketServer: text("bitbucket-server"),
			AzureUsername: text("azure-username"), AzurePassword: text("azure-password"),
		},
	}
	if c == (credential.Credential{Name: e.name}) {
		return nil
	}
	if c.SSHKey != "" {
		c.KnownHosts = cmp.Or(c.KnownHosts, knownHosts[e.object.Workspace], knownHosts[""])
	}
	// A Secret may have such keys for an application's sake, so a fault is only a warning.
	if p, faulty := errors.AsType[problem.Problem](c.ValidateImported()); faulty {
		if p.Field == "knownHosts" {
			p.Fix = "add known_hosts to the Secret, or apply Fleet's known-hosts ConfigMap with it"
		}
		e.warn("", "cannot serve as a credential: "+strings.TrimSpace(p.Field+" "+p.Message), p.Fix)
		return nil
	}
	return &c
}

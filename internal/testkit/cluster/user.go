package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/url"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Administrators is the group that may do anything.
const Administrators = "system:masters"

// Verbatim is a group for users whose writes are recorded with the object that resulted.
const Verbatim = "slipway.dev:verbatim"

const (
	auditedGroup = "slipway.dev:audited"
	auditLog     = "audit.log"
	auditPolicy  = `apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
  - level: RequestResponse
    userGroups: ["` + Verbatim + `"]
    verbs: [create, update, patch]
  - level: Metadata
    userGroups: ["` + auditedGroup + `"]
`
)

// User is an identity whose every request the API server records.
type User struct {
	Name       string
	Config     *rest.Config
	Kubeconfig string

	log string
}

// NewUser makes a user in the given groups. Outside [Administrators] it may do only what RBAC grants it.
func (c *Cluster) NewUser(name string, groups ...string) (*User, error) {
	config, kubeconfig, err := c.credentials(name, append([]string{auditedGroup}, groups...)...)
	if err != nil {
		return nil, err
	}
	return &User{Name: name, Config: config, Kubeconfig: kubeconfig, log: c.file(auditLog)}, nil
}

func (c *Cluster) credentials(user string, groups ...string) (config *rest.Config, kubeconfig string, err error) {
	pair, err := c.authority.Client(user, groups...)
	if err != nil {
		return nil, "", err
	}
	config = &rest.Config{
		Host:            c.url,
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.Cert, CertData: pair.Cert, KeyData: pair.Key},
	}
	kubeconfig = c.file(url.PathEscape(user) + ".kubeconfig")
	return config, kubeconfig, WriteKubeconfig(kubeconfig, config)
}

// WriteKubeconfig saves config's address, CA, client certificate and token as a kubeconfig file.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// Request is one request, as the API server recorded it.
type Request struct {
	Time time.Time
	// Verb is Kubernetes's: get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	URI  string
	// Resource is a plural such as "secrets". It is empty for discovery.
	Resource, Subresource, Namespace, Name string
	// Code is the HTTP status, or 0 while the request is not answered.
	Code int
	// Group and Version are the resource's.
	Group, Version string
	// Answer is the JSON that a write got back. It is empty unless the user is in [Verbatim].
	Answer string
}

// Writes reports whether the request asks for a change. A dry run does not.
func (r Request) Writes() bool {
	if r.Verb == "get" || r.Verb == "list" || r.Verb == "watch" {
		return false
	}
	uri, err := url.ParseRequestURI(r.URI)
	return err != nil || !uri.Query().Has("dryRun")
}

func (r Request) String() string { return fmt.Sprintf("%s %s (%d)", r.Verb, r.URI, r.Code) }

// Requests returns all that the user has asked so far, oldest first. A request
// is recorded before it is served, so none that was answered is missing.
func (u *User) Requests() ([]Request, error) { return u.requests(0, time.Time{}) }

// Record returns a function that is like Requests, but leaves out all before now, and does not read it.
func (u *User) Record() (requests func() ([]Request, error)) {
	now := time.Now()
	info, err := os.Stat(u.log)
	return func() ([]Request, error) {
		if err != nil {
			return nil, err
		}
		return u.requests(info.Size(), now)
	}
}

func (u *User) requests(offset int64, since time.Time) ([]Request, error) {
	log, err := os.Open(u.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	data, err := io.ReadAll(io.NewSectionReader(log, offset, math.MaxInt64-offset))
	if err != nil {
		return nil, err
	}
	var requests []Request
	index := map[string]int{}
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		// The offset may fall within a line.
		if !bytes.HasPrefix(line, []byte(`{"kind":"Event"`)) || !bytes.Contains(line, []byte(u.Name)) {
			continue
		}
		var event struct {
			AuditID, Verb, RequestURI string
			RequestReceivedTimestamp  time.Time
			User                      struct{ Username string }
			ObjectRef                 struct{ APIGroup, APIVersion, Resource, Subresource, Namespace, Name string }
			ResponseObject            json.RawMessage
			ResponseStatus            struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("read %s: %w", u.log, err)
		}
		if event.User.Username != u.Name || event.RequestReceivedTimestamp.Before(since) {
			continue
		}
		if _, ok := index[event.AuditID]; !ok {
			index[event.AuditID] = len(requests)
			requests = append(requests, Request{})
		}
		object := event.ObjectRef
		requests[index[event.AuditID]] = Request{
			Time: event.RequestReceivedTimestamp, Verb: event.Verb, URI: event.RequestURI, Code: event.ResponseStatus.Code,
			Resource: object.Resource, Subresource: object.Subresource, Namespace: object.Namespace, Name: object.Name,
			Group: object.APIGroup, Version: object.APIVersion, Answer: string(event.ResponseObject),
		}
	}
	return requests, nil
}

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// The scenarios in the promise_ files show what docs/guarantees.md says. This file has what they share.

// promiseSite is a fleet with one source, "site", that goes from Git to every cluster.
type promiseSite struct {
	*harness.Fleet

	t    *testing.T
	repo *remotes.Repo
}

func newPromiseSite(t *testing.T, fleet *harness.Fleet) promiseSite {
	return promiseSite{Fleet: fleet, t: t, repo: fleet.Git.Repo("site")}
}

func (s promiseSite) commit(files ...remotes.Files) string {
	return s.repo.Commit("Change the site", harness.Merge(files...))
}

// deploy rolls the last commit out, and requires the exit code.
func (s promiseSite) deploy(code int, flags ...string) api.Rollout {
	s.t.Helper()
	result := s.Run(append([]string{"deploy", s.repo.URL, "--name", "site", "--all", "--yes"}, flags...)...)
	require.Equal(s.t, code, result.Code, result)
	return s.Rollout(s.latest().Name())
}

// begin starts the rollout of the last commit, and returns its name.
func (s promiseSite) begin(flags ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.Must(append([]string{"deploy", s.repo.URL, "--name", "site", "--all", "--detach", "--yes"}, flags...)...).Stdout)
}

// latest returns the newest rollout that is no catch-up.
func (s promiseSite) latest() api.Rollout {
	s.t.Helper()
	rollouts := harness.JSON[[]api.Rollout](s.Fleet, "rollout", "list", "site")
	i := slices.IndexFunc(rollouts, func(r api.Rollout) bool { return r.Kind != api.KindCatchUp })
	require.GreaterOrEqual(s.t, i, 0, "there is no rollout")
	return rollouts[i]
}

// file writes a file for a flag, and returns its path.
func (s promiseSite) file(text string) string {
	s.t.Helper()
	return filepath.Join(s.Folder(remotes.Files{"file.yaml": text}), "file.yaml")
}

// put applies objects as the cluster's administrator.
func (s promiseSite) put(m *harness.Member, objects ...string) {
	s.t.Helper()
	m.Kubectl("apply", "--namespace", harness.Namespace, "-f", s.file(strings.Join(objects, "\n---\n")))
}

// status returns what the hub says of a bundle, or nothing if it has no such bundle on the cluster.
func (s promiseSite) status(m *harness.Member, bundle string) wire.ReleaseStatus {
	s.t.Helper()
	for _, release := range harness.JSON[api.Status](s.Fleet, "status", m.Name).Clusters[0].Releases {
		if release.Bundle == bundle {
			return release.ReleaseStatus
		}
	}
	return wire.ReleaseStatus{}
}

// awaitStatus waits for a bundle's state and reason. Whatever is not ready must explain itself.
func (s promiseSite) awaitStatus(m *harness.Member, bundle string, state wire.State, reason wire.Reason) (status wire.ReleaseStatus) {
	s.t.Helper()
	s.Await(fmt.Sprintf("%s on %s is %s %s", bundle, m.Name, state, reason), func() bool {
		before := status
		if status = s.status(m, bundle); status.State != before.State || status.Reason != before.Reason {
			s.t.Logf("%s on %s is %s %s: %s", bundle, m.Name, status.State, status.Reason, status.Message)
		}
		return status.State == state && status.Reason == reason
	})
	if state != wire.StateReady {
		assert.NotEmpty(s.t, status.Message, "what %s waits for", bundle)
		assert.NotZero(s.t, status.Since, "since when %s waits", bundle)
		assert.NotEmpty(s.t, status.Next, "what happens next to %s", bundle)
	}
	return status
}

// awaitMessage waits until an app holds a message, and the hub has heard that it is ready.
func (s promiseSite) awaitMessage(m *harness.Member, app, message string) {
	s.t.Helper()
	s.Await(fmt.Sprintf("%s on %s says %q", app, m.Name, message), func() bool { return m.Message(app) == message })
	s.awaitStatus(m, app, wire.StateReady, "")
}

func (s promiseSite) awaitHit(fault *faults.Fault) {
	s.t.Helper()
	s.Await("the agent meets the fault", func() bool { return fault.Hits() > 0 })
}

// app returns a [harness.App] with a message, and any further entries of its helm block.
func (promiseSite) app(name, message string, helm ...string) remotes.Files {
	return harness.App(name, "helm: {"+strings.Join(append(helm, "values: {message: '"+message+"'}"), ", ")+"}")
}

// workload returns a [harness.App] that has a Deployment too.
func (promiseSite) workload(name, message string) remotes.Files {
	return harness.App(name, "helm: {values: {image: 'app:1', message: '"+message+"'}}")
}

// raw returns a bundle of plain objects. Config is added to its fleet.yaml.
func (promiseSite) raw(name, config string, objects ...string) remotes.Files {
	return remotes.Files{
		name + "/fleet.yaml":   "name: " + name + "\ndefaultNamespace: " + harness.Namespace + "\n" + config,
		name + "/objects.yaml": strings.Join(objects, "\n---\n"),
	}
}

func (promiseSite) namespace(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
}

func (promiseSite) configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

// crd defines a kind of the group example.test, whose spec has the given fields, all strings.
func (promiseSite) crd(kind string, fields ...string) string {
	properties := make([]string, len(fields))
	for i, field := range fields {
		properties[i] = field + ": {type: string}"
	}
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: %[3]s}}
    - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: %[3]s}}
`, strings.ToLower(kind)+"s", kind, "{type: object, properties: {spec: {type: object, properties: {"+strings.Join(properties, ", ")+"}}}}")
}

func (promiseSite) custom(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: example.test/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func (promiseSite) hook(name, events, image string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s, annotations: {helm.sh/hook: %q}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: %q}]}}}
`, name, events, image)
}

// get returns a JSONPath of an object such as "widget/a", or nothing if it does not exist.
func (s promiseSite) get(m *harness.Member, object, path string) string {
	s.t.Helper()
	return m.Kubectl("get", object, "--namespace", harness.Namespace, "--ignore-not-found", "-o", "jsonpath={"+path+"}")
}

// writes returns the agent's writes in the apps' namespace, Helm's records included.
func (s promiseSite) writes(m *harness.Member) []cluster.Request {
	s.t.Helper()
	return slices.DeleteFunc(m.Writes(), func(r cluster.Request) bool { return r.Namespace != harness.Namespace })
}

// deleted lists the objects that the agent has deleted, in order, but for Secrets, which hold its own records and Helm's.
func (s promiseSite) deleted(m *harness.Member) []string {
	s.t.Helper()
	var objects []string
	for _, r := range m.Writes() {
		if strings.HasPrefix(r.Verb, "delete") && r.Resource != "secrets" {
			objects = append(objects, r.Resource+"/"+r.Name)
		}
	}
	return objects
}

// writeOf matches the writes of one object in the apps' namespace.
func (promiseSite) writeOf(resource, name string) faults.Match {
	return func(r cluster.Request) bool {
		return r.Writes() && r.Namespace == harness.Namespace && r.Resource == resource && r.Name == name
	}
}

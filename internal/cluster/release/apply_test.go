package release_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

var greeter = map[string]string{
	"values.yaml":         "greeting: default",
	"templates/NOTES.txt": "Enjoy {{ .Release.Name }}",
	"templates/cm.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ .Values.greeting | quote }}
`,
}

func TestInstallAndUpgradeAreOrdinaryHelm(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.apply(w.chart("web", greeter, data{"greeting": "hello"}))
	assert.Equal(t, release.Installed, first.Action)
	require.Len(t, first.Live, 1)
	assert.Equal(t, w.get("ConfigMap", "web").GetUID(), first.Live[0].GetUID())
	assert.Equal(t, "slipway", first.Live[0].GetManagedFields()[0].Manager)

	in := w.chart("web", greeter, data{"greeting": "again"})
	in.Generation = 11
	second := w.apply(in)
	assert.Equal(t, release.Upgraded, second.Action)
	assert.Equal(t, "again", w.field("ConfigMap", "web", "data", "greeting"))
	for _, state := range []release.State{second.State, w.state("web")} {
		assert.True(t, state.Holds(in))
		assert.Equal(t, []any{2, "shop", "web", in.Digest, int64(11), int64(10)},
			[]any{state.Deployed, state.Source, state.Bundle, state.Digest, state.Generation, state.Created})
	}
	read, err := w.Read(t.Context(), in.Release, 2, false)
	require.NoError(t, err)
	assert.Equal(t, second.Revision, read)
	assert.Equal(t, w.namespace, read.Objects[0].GetNamespace())

	assert.Equal(t, []helmRow{{Name: "web", Status: "deployed", Chart: "app-1.2.3"}}, w.helmRows("list"))
	assert.Equal(t, []helmRow{
		{Status: "superseded", Chart: "app-1.2.3", Description: "Install complete"},
		{Status: "deployed", Chart: "app-1.2.3", Description: "Upgrade complete"},
	}, w.helmRows("history", "web"))
	assert.JSONEq(t, `{"greeting": "again"}`, w.helm("get", "values", "web", "-o", "json"))
	assert.Contains(t, w.helm("get", "notes", "web"), "Enjoy web")

	w.apply(w.chart("web", greeter, nil))
	assert.Equal(t, "default", w.field("ConfigMap", "web", "data", "greeting"), "all values removed means removed")
	assert.Equal(t, []string{"2 superseded", "3 deployed"}, w.statuses())

	w.helm("uninstall", "web")
	assert.Nil(t, w.get("ConfigMap", "web"))
}

func TestARevisionOfTheHelmCLIIsNotTakenForOurs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.raw("web", configMap("web", "a: ours"))
	w.apply(in)
	w.helm("upgrade", "web", writeChart(t, configMap("web", "a: theirs, b: added")+"\n---\n"+configMap("extra", "")))
	assert.False(t, w.state("web").Holds(in))

	assert.Equal(t, release.Upgraded, w.apply(in).Action)
	assert.Equal(t, data{"a": "ours"}, w.field("ConfigMap", "web", "data"))
	assert.Nil(t, w.get("ConfigMap", "extra"))
}

func writeChart(t *testing.T, template string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: other, version: 1.0.0}"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "templates", "all.yaml"), []byte(template), 0o600))
	return dir
}

func TestTheSameHashMakesNoRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.chart("web", greeter, data{"greeting": "hello"})
	w.apply(in)

	in.Generation = 20
	_, writes := w.during(func() { assert.Equal(t, release.Unchanged, w.apply(in).Action) })
	assert.Empty(t, writes)

	in.Bundle, in.Digest = "A bundle/whose name no label can hold "+strings.Repeat("x", 60), "other"
	assert.False(t, w.state("web").Holds(in))
	_, writes = w.during(func() { assert.Equal(t, release.Relabelled, w.apply(in).Action) })
	assert.Len(t, writes, 1)
	state := w.state("web")
	assert.True(t, state.Holds(in))
	assert.Equal(t, []any{1, int64(20), int64(10)}, []any{state.Revision, state.Generation, state.Created})

	in.Spec.ForceSync++
	assert.Equal(t, 2, w.apply(in).State.Deployed)
}

func TestRequestBudget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.Preview(t.Context(), w.chart("warm", greeter, nil))
	require.NoError(t, err)

	requests, _ := w.during(func() { w.apply(w.chart("first", greeter, nil)) })
	assert.Len(t, requests, 6, "in a new namespace")

	in := w.chart("second", greeter, nil)
	in.Stored = &release.State{}
	var result release.Result
	requests, _ = w.during(func() { result = w.apply(in) })
	assert.Len(t, requests, 4)

	in = w.chart("second", greeter, data{"greeting": "new"})
	in.Stored = &result.State
	requests, _ = w.during(func() { w.apply(in) })
	assert.Len(t, requests, 6)
	assert.NotContains(t, strings.Join(requests, "\n"), "labelSelector", "a list grows with the namespace")
	assert.Empty(t, w.get("Secret", "sh.helm.release.v1.second.v2").GetManagedFields(), "the API server tracks a record's fields")
}

func TestAStaleStateMisleadsNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	one := w.raw("web", configMap("web", "v: one"))
	states := []release.State{{}, w.apply(one).State}
	states = append(states, w.apply(w.raw("web", configMap("web", "v: two"))).State)
	w.apply(w.raw("web", configMap("web", "v: three")))

	for i, state := range states {
		w.restart()
		in := w.raw("web", configMap("web", fmt.Sprintf("v: try%d", i)))
		in.Stored = &state
		assert.Equal(t, 4+i, w.apply(in).State.Deployed)
	}

	// The deployed Secret is as it was, and only the manager knows of the failed attempt since.
	state := w.apply(one).State
	w.fails(w.raw("web", configMap("web", "v: half"), deployment("bad", "a", "replicas: -1")), wire.ReasonInvalidObject, true)
	one.Stored = &state
	assert.Equal(t, release.Upgraded, w.apply(one).Action)
	assert.Equal(t, "one", w.field("ConfigMap", "web", "data", "v"))
}

func TestRefusalsWriteNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("web", "")))
	w.put("someone", configMap("foreign", ""))
	w.helm("install", "manual", writeChart(t, configMap("manual", "")))
	noise := make([]byte, 800<<10)
	_, _ = rand.Read(noise)
	with := func(in release.Input, change func(*release.Input)) release.Input {
		change(&in)
		return in
	}
	template := func(text string) release.Input {
		return w.chart("web", map[string]string{"templates/a.yaml": text}, data{"password": "hunter2!"})
	}

	for name, c := range map[string]struct {
		in     release.Input
		reason wire.Reason
		says   string
	}{
		"too large": {w.raw("web", configMap("big", "a: "+base64.StdEncoding.EncodeToString(noise))), wire.ReasonTooLarge, "split the bundle"},
		"empty":     {w.raw("web", "# nothing"), wire.ReasonEmptyRelease, "allowEmpty"},
		"another source's release": {
			with(w.raw("web", configMap("web", "")), func(in *release.Input) { in.Source = "other" }), wire.ReasonNotOwned, "source shop",
		},
		"someone's release":        {w.raw("manual", configMap("manual", "")), wire.ReasonNotOwned, "someone else installed"},
		"another release's object": {w.raw("new", configMap("a", ""), configMap("web", "")), wire.ReasonNotOwned, "belongs to release " + w.namespace + "/web"},
		"nobody's object":          {w.raw("web", configMap("foreign", "")), wire.ReasonNotOwned, "belongs to no release"},
		"unknown kind":             {w.raw("web", configMap("a", ""), widget("w", "")), wire.ReasonUnknownKind, "Widget"},
		"defined twice":            {w.raw("web", configMap("a", "v: x"), configMap("a", "v: z")), wire.ReasonInvalidObject, "defined twice"},
		"no kind":                  {w.raw("web", "{apiVersion: v1, metadata: {name: a}}"), wire.ReasonInvalidObject, "needs both an apiVersion and a kind"},
		"a slash in a name":        {w.raw("web", configMap("feature/x", "")), wire.ReasonInvalidObject, `"feature/x" may not contain '/'`},
		"list as a label":          {template("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {v: [1]}}}"), wire.ReasonInvalidObject, `templates/a.yaml: ConfigMap a: metadata.labels["v"]`},
		"broken template":          {template("{{ .Values.a.b.c }}"), wire.ReasonRenderFailed, "templates/a.yaml:1"},
		"quoted secret": {
			with(template("{{ fail .Values.password }}"), func(in *release.Input) { in.Spec.Secrets = []string{"hunter2!"} }), wire.ReasonRenderFailed, "): ***",
		},
		"lookup of an unknown API": {template(`{{ lookup "no.example.com/v1" "Thing" "" "" }}`), wire.ReasonUnknownKind, "templates/a.yaml"},
		"cluster-scoped under Force": {
			with(w.raw("web", namespace("NS-more")), func(in *release.Input) { in.Spec.Namespace.Force = true }), wire.ReasonInvalidObject, "cluster-scoped",
		},
		"a copy over someone's object": {
			with(w.raw("web", configMap("web", "")), func(in *release.Input) {
				in.Spec.Copies = []assignment.Copy{{Kind: assignment.ConfigMap, Name: "foreign"}}
			}),
			wire.ReasonNotOwned, "downstreamResources",
		},
	} {
		assert.Contains(t, w.refuses(c.in, c.reason, true).text, c.says, name)
	}

	empty := w.raw("web")
	empty.Spec.Helm.AllowEmpty = true
	w.apply(empty)
	assert.Nil(t, w.get("ConfigMap", "web"))
}

func TestTakeOwnershipAdopts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	w.helm("install", "manual", writeChart(t, configMap("manual", "old: x")))
	w.put("someone", configMap("foreign", "theirs: x"))

	for name, want := range map[string]data{"manual": {"v": "x"}, "foreign": {"v": "x", "theirs": "x"}} {
		uid := w.get("ConfigMap", name).GetUID()
		in := w.raw(name, configMap(name, "v: x"))
		in.Spec.Helm.TakeOwnership = true
		assert.Equal(t, name == "foreign", w.apply(in).State.Created > 0, "only a release that had no records was created: %s", name)
		assert.Equal(t, uid, w.get("ConfigMap", name).GetUID())
		assert.Equal(t, want, w.field("ConfigMap", name, "data"))
	}
}

func TestTwoReleasesNeverBothWinAnObject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	errs := make([]error, 6)
	var group sync.WaitGroup
	for i := range errs {
		in := w.raw(fmt.Sprintf("r%d", i), configMap("shared", ""))
		group.Go(func() { _, errs[i] = w.Apply(t.Context(), in) })
	}
	group.Wait()
	winner := w.get("ConfigMap", "shared").GetAnnotations()["meta.helm.sh/release-name"]
	for i, err := range errs {
		assert.Equal(t, winner == fmt.Sprintf("r%d", i), err == nil, "r%d: %v", i, err)
	}
}

func TestTheAPIServerValidates(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	assert.Contains(t, w.fails(w.raw("web", deployment("web", "a", "replicaz: 2")), wire.ReasonInvalidObject, true).text, "replicaz")
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: 'not base64 hunter2'}}"
	assert.NotContains(t, w.fails(w.raw("web", secret), wire.ReasonInvalidObject, true).text, "hunter2")
}

func TestAnObjectTooLargeToStoreIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// These pass the limits of etcd, of its client and of the API server.
	for _, size := range []int{1600 << 10, 2200 << 10, 3200 << 10} {
		large := strings.Replace(deployment("web", "a", ""), "image: app", "image: app, args: ["+strings.Repeat("a", size)+"]", 1)
		w.fails(w.raw("web", large), wire.ReasonTooLarge, true)
	}
}

func TestAWebhookThatCouldNotJudgeIsAskedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for code, reason := range map[int]wire.Reason{
		http.StatusBadRequest: wire.ReasonInvalidObject, http.StatusForbidden: wire.ReasonInvalidObject,
		http.StatusTooManyRequests: wire.ReasonAPIError, http.StatusInternalServerError: wire.ReasonAPIError,
	} {
		w.setFault(func(r *http.Request) (*http.Response, error) {
			if !writesObject(r) {
				return nil, nil
			}
			status := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d,
				"message": "admission webhook \"policy\" denied the request: no"}`, code)
			return &http.Response{
				StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(status)),
			}, nil
		})
		assert.Contains(t, w.fails(w.raw("web", configMap("web", "")), reason, reason == wire.ReasonInvalidObject).text, "policy")
	}
}

func TestImmutableFields(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", deployment("web", "a", ""), claim("data", "fast")))
	uid, claimUID := w.get("Deployment.apps", "web").GetUID(), w.get("PersistentVolumeClaim", "data").GetUID()

	in := w.raw("web", deployment("web", "b", ""), claim("data", "fast"))
	assert.Contains(t, w.fails(in, wire.ReasonImmutableField, true).text, "web: spec.selector cannot be changed")

	broken := w.raw("web", deployment("web", "b", "replicas: -1"), claim("data", "fast"))
	broken.Spec.Helm.Force = true
	w.fails(broken, wire.ReasonInvalidObject, true)
	assert.Equal(t, uid, w.get("Deployment.apps", "web").GetUID(), "nothing is deleted for a replacement that would be refused")

	in.Spec.Helm.Force = true
	w.apply(in)
	assert.NotEqual(t, uid, w.get("Deployment.apps", "web").GetUID())

	in = w.raw("web", deployment("web", "b", ""), claim("data", "slow"))
	in.Spec.Helm.Force, in.Spec.Keep.DeleteClaims = true, true
	w.fails(in, wire.ReasonImmutableField, true)
	assert.Equal(t, claimUID, w.get("PersistentVolumeClaim", "data").GetUID())
}

func TestUpgradesRemoveOnlyTheirOwnFields(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	secret := func(keys string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {" + keys + "}}"
	}
	w.apply(w.raw("web", configMap("web", "a: x, b: x"), secret("a: x, b: x"), deployment("web", "a", "")))
	w.put("someone", configMap("web", "theirs: x"))

	in := w.raw("web", configMap("web", "a: x"), secret("a: x"), deployment("web", "a", "strategy: {type: Recreate}"))
	w.apply(in)
	assert.Equal(t, data{"a": "x", "theirs": "x"}, w.field("ConfigMap", "web", "data"))
	assert.Equal(t, data{"a": "eA=="}, w.field("Secret", "s", "data"))
	assert.Equal(t, data{"type": "Recreate"}, w.field("Deployment.apps", "web", "spec", "strategy"))

	in.Spec.Helm.Force, in.Spec.ForceSync = true, 1
	w.apply(in)
	assert.Equal(t, data{"a": "x"}, w.field("ConfigMap", "web", "data"), "force replaces")
	w.apply(w.raw("web", configMap("web", "c: x")))
	assert.Equal(t, data{"c": "x"}, w.field("ConfigMap", "web", "data"))
}

func TestRestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.raw("web", configMap("web", "a: ours"))
	desired := w.apply(in).Objects[0]
	restore := func() error {
		_, err := w.Restore(t.Context(), in, desired)
		return err
	}

	require.NoError(t, w.api("ConfigMap").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	require.NoError(t, restore())
	assert.Equal(t, "ours", w.field("ConfigMap", "web", "data", "a"))

	w.put("someone", configMap("web", "a: theirs")+"\nimmutable: true")
	require.ErrorContains(t, restore(), "cannot be changed")
	in.Spec.Drift.Force = true
	require.NoError(t, restore())
	assert.Equal(t, "ours", w.field("ConfigMap", "web", "data", "a"))
	assert.Equal(t, []string{"1 deployed"}, w.statuses())

	w.put("someone", annotated("web", "meta.helm.sh/release-name: other"))
	require.ErrorContains(t, restore(), "now belongs to")
}

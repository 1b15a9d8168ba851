package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestDiff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	secret := func(keys string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {" + keys + "}}"
	}
	diff := func(in release.Input) map[string]string {
		diffs := map[string]string{}
		_, writes := w.during(func() {
			changes, err := w.Diff(t.Context(), in)
			require.NoError(t, err)
			for _, change := range changes {
				diffs[change.Object.Name] = change.Diff
			}
		})
		assert.Empty(t, writes)
		return diffs
	}

	in := w.raw("web", configMap("changed", "a: one, url: 'db://first-password'"), configMap("dropped", ""), claim("spared", "fast"),
		deployment("same", "a", ""), secret("user: admin, password: first-password"))
	assert.Len(t, diff(in), 5, "before the namespace exists")
	w.apply(in)
	assert.Empty(t, diff(in))

	in = w.raw("web", configMap("changed", "a: two, url: 'db://second-password'"), configMap("added", ""),
		deployment("same", "a", ""), secret("user: admin, password: other"))
	in.Spec.Secrets = []string{"second-password"}
	diffs := diff(in)
	assert.Len(t, diffs, 4)
	assert.Equal(t, w.expand(`--- ConfigMap NS/changed (live)
+++ ConfigMap NS/changed (planned)
@@ -1,7 +1,7 @@
 apiVersion: v1
 data:
-  a: one
-  url: '*** (before)'
+  a: two
+  url: '*** (after)'
 kind: ConfigMap
 metadata:
   name: changed
`), diffs["changed"])
	assert.Contains(t, diffs["login"], "-  password: '*** (before)'\n+  password: '*** (after)'\n   user: '***'\n")
	assert.Contains(t, diffs["added"], "+kind: ConfigMap")
	assert.Contains(t, diffs["dropped"], "-kind: ConfigMap")

	in = w.raw("web", deployment("same", "b", ""))
	_, err := w.Diff(t.Context(), in)
	require.ErrorContains(t, err, "spec.selector cannot be changed")
	in.Spec.Helm.Force = true
	assert.Contains(t, diff(in)["same"], "+      app: b")
	assert.Contains(t, diff(w.raw("web", deployment("same", "a", "strategy: {type: Recreate}")))["same"], "+    type: Recreate")
}

func TestADiffShowsNoFormerSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	holding := func(data, secret string, more ...string) release.Input {
		in := w.raw("web", append(more, configMap("web", data))...)
		in.Spec.Secrets = []string{secret}
		return in
	}
	w.apply(holding("dropped: 'db://hush-one', public: hush-one", "hush-one", configMap("gone", "a: hush-unlisted")))
	changes, err := w.DiffRemoval(t.Context(), "shop", w.removal("web"), release.Siblings{})
	require.NoError(t, err)
	assert.Len(t, changes, 2)
	assert.NotContains(t, changes.String(), "hush")

	// This fails before it writes, so the first secret is still live.
	w.fails(holding("a: hush-two", "hush-two", job("hook", "broken", "helm.sh/hook: pre-upgrade")), wire.ReasonHookFailed, true)
	changes, err = w.Diff(t.Context(), holding("public: plain, renamed: hush-three", "hush-three"))
	require.NoError(t, err)
	assert.Contains(t, changes.String(), "-  dropped: '***'")
	assert.Contains(t, changes.String(), "-  name: gone")
	assert.NotContains(t, changes.String(), "hush")
}

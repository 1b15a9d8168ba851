package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// sameObjects returns a check that ConfigMaps still have their UIDs, and belong to a release, or to none.
func (s promiseSite) sameObjects(m *harness.Member, names ...string) func(release string) {
	uids := map[string]string{}
	for _, name := range names {
		uids[name] = string(m.ConfigMap(harness.Namespace, name).UID)
	}
	return func(release string) {
		s.t.Helper()
		for name, uid := range uids {
			object := m.ConfigMap(harness.Namespace, name)
			require.NotNil(s.t, object, name)
			assert.Equal(s.t, uid, string(object.UID), name)
			assert.Equal(s.t, release, object.Annotations["meta.helm.sh/release-name"], name)
		}
	}
}

func TestDeletionByAnUndoSparesWhatWasAdopted(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	s.commit(s.raw("web", "", s.configMap("web", "")))
	s.deploy(0)
	s.put(edge, s.configMap("by-upgrade", ""), s.configMap("by-install", ""))
	belongTo := s.sameObjects(edge, "by-upgrade", "by-install")

	const adopt = "helm: {takeOwnership: true}"
	s.commit(s.raw("web", adopt, s.configMap("web", ""), s.configMap("by-upgrade", ""), s.configMap("added", "")),
		s.raw("new", adopt, s.configMap("new", ""), s.configMap("by-install", "")))
	s.Must("rollout", "undo", s.deploy(0).Name())

	belongTo("")
	assert.ElementsMatch(t, []string{"configmaps/added", "configmaps/new"}, s.deleted(edge))
	assert.Equal(t, []string{"web"}, s.releases(edge))
}

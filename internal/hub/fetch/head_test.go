package fetch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

func TestPollsAskARegistryLessOftenThanGit(t *testing.T) {
	ctx, s := t.Context(), openStore(t)
	host, registry := remotes.StartGit(remotes.Options{}), remotes.StartRegistry(remotes.Options{Username: "ci", Password: "hunter2"})
	t.Cleanup(host.Close)
	t.Cleanup(registry.Close)
	repo := host.Repo("shop")
	repo.Commit("Add", remotes.Files{"a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"})
	registry.PushImage("web", "stable")
	setCredential := func(c credential.Credential) {
		require.NoError(t, s.Update(ctx, func(tx *store.Tx) error { return store.Credentials.Put(ctx, tx, "default", c.Name, c) }))
	}
	src := store.Source{ID: rollout.SourceID{Workspace: "default", Name: "shop"}}
	src.Source = source.Source{Name: "shop", Spec: source.Spec{Repo: repo.URL, Images: []source.Image{{Name: "web", Repository: registry.Repository("web"), Tag: "stable"}}}}
	poller, another := New(s, git.NewCache(t.TempDir())), New(s, git.NewCache(t.TempDir()))
	head := func() string {
		head, err := poller.Head(ctx, src)
		require.NoError(t, err)
		return head
	}

	wrong := registry.Credential()
	wrong.Password = "expired"
	setCredential(wrong)
	_, err := poller.Head(ctx, src)
	require.ErrorContains(t, err, "access was refused")
	asked := len(registry.Requests())
	_, err = poller.Head(ctx, src)
	require.ErrorContains(t, err, "access was refused")
	assert.Len(t, registry.Requests(), asked, "a refusal is an answer too")

	setCredential(registry.Credential())
	first := head()
	registry.PushImage("web", "stable")
	asked = len(registry.Requests())
	assert.Equal(t, first, head())
	assert.Contains(t, head(), repo.Head())
	assert.Len(t, registry.Requests(), asked)

	got, err := another.Fetch(ctx, "default", src.Source)
	require.NoError(t, err)
	src.Poll.Seen = HeadOf(got.Commit, got.Images)
	require.NotEqual(t, first, src.Poll.Seen)
	assert.Equal(t, src.Poll.Seen, head(), "the old image must not pass for news")
}

func TestNewImages(t *testing.T) {
	const a, b = "a=1@sha256:0123456789", "b=2@sha256:abcdefabcd"
	assert.Empty(t, NewImages(a+" "+b, a))
	assert.Equal(t, "image b 2 (abcdefab)", NewImages(a+" b=2@sha256:0", a+" "+b))
	assert.Equal(t, "images a 1 (01234567), b 2 (abcdefab), c 3 (c), and 1 more", NewImages("", a+" "+b+" c=3@sha256:c d=4@sha256:d"))
}

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/internal/testkit/signing"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// requireSignatures applies a policy, named after the first of its sources.
func requireSignatures(t *testing.T, fleet *harness.Fleet, signatures policy.Signatures, sources ...string) harness.Result {
	t.Helper()
	spec, err := json.Marshal(policy.Spec{Sources: sources, Signatures: &signatures})
	require.NoError(t, err)
	return fleet.Must("apply", "-f", fleet.Documents(fmt.Sprintf("{apiVersion: slipway.dev/v1, kind: Policy, metadata: {name: %s}, spec: %s}", sources[0], spec)))
}

func gitSigners(keys ...*signing.GitKey) policy.Signatures {
	signers := &policy.GitSigners{}
	for _, key := range keys {
		signers.Keys = append(signers.Keys, key.Public)
	}
	return policy.Signatures{Git: signers}
}

func TestSignatures(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	stage, prod := fleet.Join("stage"), fleet.Join("prod")

	refused := func(s staged, why string, args ...string) {
		s.t.Helper()
		result := s.Run(args...)
		require.NotZero(s.t, result.Code, result.String())
		assert.Contains(s.t, strings.Join(strings.Fields(result.Output()), " "), why)
	}

	t.Run("commits and tags", func(t *testing.T) {
		s, repo := newStaged(t, fleet, "shop"), signing.NewRepo(t)
		author, releaser := signing.NewSSHKey(t, "author", "ed25519"), signing.NewPGPKey(t, "releaser", "ed25519")
		deploy := func(flags ...string) []string {
			return append([]string{"deploy", repo.URL, "--name", s.name, "--cluster", "prod", "--yes"}, flags...)
		}
		repo.Commit(nil, "Before the policy", saying(s.name, "unsigned"))
		unsigned := s.exits(0, deploy()...)

		assert.Contains(t, requireSignatures(t, s.Fleet, gitSigners(author, releaser), s.name).Stderr, "no undo or rollback can return to that")
		writes := len(prod.Writes())
		repo.Commit(nil, "Unsigned", saying(s.name, "smuggled"))
		refused(s, "is not signed as the policy shop requires: no signature was found", deploy()...)
		refused(s, "is not signed as the policy shop requires", "plan", s.name)
		refused(s, "an uploaded folder", "deploy", s.Folder(saying(s.name, "smuggled")), "--name", s.name, "--cluster", "prod", "--yes")
		assert.Equal(t, "unsigned", prod.Message(s.name), "what runs is left alone")
		assert.Len(t, prod.Writes(), writes)

		commit := repo.Commit(author, "Signed", saying(s.name, "commit"))
		byAuthor := s.exits(0, deploy()...)
		assert.Equal(t, "commit", prod.Message(s.name))
		assert.Equal(t, []api.Signature{{Kind: "commit", Name: repo.URL, Digest: commit, Signer: "author", Key: author.Fingerprint}}, s.Rollout(byAuthor.Name()).Signatures)

		refused(s, "none were checked when this revision was fetched", "rollout", "undo", byAuthor.Name())
		assert.Equal(t, "commit", prod.Message(s.name), "an undo brings back nothing unsigned")

		repo.Commit(nil, "Released", saying(s.name, "tag"))
		repo.Tag(releaser, "v1")
		byReleaser := s.exits(0, deploy("--ref", "v1")...)
		assert.Equal(t, "tag", prod.Message(s.name))
		assert.Contains(t, s.Must("rollout", "show", byReleaser.Name()).Stdout, "tag v1 by releaser ("+releaser.Fingerprint+")")

		rollback := func(to api.Rollout) []string { return []string{"rollback", s.name, "--to", fmt.Sprint(to.Number)} }
		refused(s, "none were checked when this revision was fetched", rollback(unsigned)...)
		assert.Equal(t, "tag", prod.Message(s.name))
		back := s.exits(0, rollback(byAuthor)...)
		assert.Equal(t, "commit", prod.Message(s.name))
		assert.Contains(t, s.Must("rollout", "show", back.Name()).Stdout, "by author")

		releaser.Revoke()
		requireSignatures(t, s.Fleet, gitSigners(author, releaser), s.name)
		refused(s, "the key of releaser is revoked", rollback(byReleaser)...)
		assert.Equal(t, "commit", prod.Message(s.name))
	})

	t.Run("what ran before the policy is signed, returned to and promoted", func(t *testing.T) {
		s, repo := newStaged(t, fleet, "pay"), signing.NewRepo(t)
		key, other := signing.NewSSHKey(t, "release", "ed25519"), signing.NewSSHKey(t, "other", "ed25519")
		repo.Commit(nil, "Before the policy", saying(s.name, "one"))
		s.Must("apply", "-f", s.Documents(
			fmt.Sprintf("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: pay}, spec: {repo: %q, follow: false, targets: [{clusterName: stage}]}}", repo.URL),
			"{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: pay-prod}, spec: {from: {source: pay}, targets: [{clusterName: prod}]}}"))
		s.watch(0, s.name)
		promote := []string{"promote", "pay/1", "--to", "pay-prod"}

		requireSignatures(t, s.Fleet, gitSigners(key, other), "pay", "pay-prod")
		refused(s, "none were checked when this revision was fetched", promote...)
		repo.Commit(key, "Sign what runs", nil)
		s.exits(0, "source", "sync", s.name)
		assert.Equal(t, 1, stage.Deployed(harness.Namespace)[s.name])
		repo.Commit(key, "Signed", saying(s.name, "two"))
		second := s.exits(0, "source", "sync", s.name)
		assert.Equal(t, "two", stage.Message(s.name))
		s.exits(0, "rollout", "undo", second.Name())

		requireSignatures(t, s.Fleet, gitSigners(other), "pay-prod")
		refused(s, key.Fingerprint+" is not listed", promote...)
		assert.Nil(t, prod.ConfigMap(harness.Namespace, s.name))

		requireSignatures(t, s.Fleet, gitSigners(key), "pay-prod")
		promoted := s.exits(0, promote...)
		assert.Equal(t, []string{"one", "one"}, messagesOf(s.name, stage, prod))
		assert.Contains(t, s.Must("rollout", "show", promoted.Name()).Stdout, "by release")
	})

	t.Run("a chart and an image that are signed late", func(t *testing.T) {
		s, key := newStaged(t, fleet, "web"), signing.NewCosignKey(t, "ci", nil)
		registry := remotes.StartRegistry(remotes.Options{})
		t.Cleanup(registry.Close)
		s.StoreCredential("registry", registry.Credential())
		chart := registry.Push("charts/note", "1.0.0", remotes.Files{"templates/note.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}"})
		first := registry.PushImage("acme/web", "1.0.0")
		key.Sign(signing.Bundle, first)
		s.Must("apply", "-f", s.Documents(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Policy, metadata: {name: web}, spec: {
  sources: [web], signatures: {charts: {keys: &ci [{name: ci, publicKey: %q}]}, images: {keys: *ci}}}}`, key.Public.PublicKey)))
		assert.Contains(t, s.Must("policy", "list").Stdout, "signatures")

		s.push(rawRunning("web", registry.Repository("acme/web")),
			remotes.Files{"note/fleet.yaml": fmt.Sprintf("{defaultNamespace: %s, helm: {repo: %q}}", harness.Namespace, chart)})
		s.Must("apply", "-f", s.Documents(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: web}, spec: {
  repo: %q, pollingInterval: 300ms, targets: [{clusterName: prod}], images: [{name: web, repository: %q, semver: 1.x}]}}`, s.repo.URL, registry.Repository("acme/web"))))
		refused(s, "charts/note:1.0.0", "rollout", "watch", "web/1")
		assert.Empty(t, imageOf(prod, "web"), "one unsigned chart stops all of the source")

		key.Sign(signing.SigTag, registry.Repository("charts/note")+"@"+registry.Digest("charts/note", "1.0.0"))
		signed := s.watch(0, awaitRollout(s.Fleet, s.name, 2))
		assert.NotNil(t, prod.ConfigMap(harness.Namespace, "note"))
		assert.Equal(t, first, imageOf(prod, "web"))
		require.Len(t, signed.Signatures, 2)
		assert.Equal(t, []string{"chart", "image"}, []string{signed.Signatures[0].Kind, signed.Signatures[1].Kind})

		second := registry.PushImage("acme/web", "1.1.0")
		refused(s, "acme/web:1.1.0", "rollout", "watch", awaitRollout(s.Fleet, s.name, 3))
		looks := func() int {
			_, digest, _ := strings.Cut(second, "@")
			return len(slices.DeleteFunc(registry.Requests(), func(r remotes.Request) bool { return !strings.HasSuffix(r.Path, "/referrers/"+digest) }))
		}
		before := looks()
		s.Await("the hub looks for the signature again", func() bool { return looks() > before })
		assert.Equal(t, first, imageOf(prod, "web"))

		key.Sign(signing.Bundle, second)
		s.watch(0, awaitRollout(s.Fleet, s.name, 4))
		assert.Equal(t, second, imageOf(prod, "web"))
		assert.Len(t, s.rollouts(), 4, "looking again fails no more rollouts")
	})
}

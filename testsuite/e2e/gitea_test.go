package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/testkit/gitea"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/signing"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestARealGiteaStartsRolloutsOfCommitsAndImages(t *testing.T) {
	t.Parallel()
	ctx, fleet := t.Context(), harness.New(t)
	edge := fleet.Join("edge")
	host, err := gitea.New(ctx, hubCA(t, fleet))
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Gitea's log:\n%s", process.Tail(host.Log, 40))
		}
		assert.NoError(t, host.Close())
	})
	repo, err := host.NewRepo(ctx, "shop")
	require.NoError(t, err)
	push := func(message string) string {
		commit, err := repo.Push(ctx, "Say "+message, chartRunning("web", message))
		require.NoError(t, err)
		return commit
	}
	// Gitea has no referrers API, so cosign lists a bundle under a tag.
	key := signing.NewCosignKey(t, "ci", nil)
	requireSignatures(t, fleet, policy.Signatures{Images: &policy.CosignSigners{Keys: []policy.SigningKey{key.Public}}}, "shop")
	pushImage := func(tag string, format signing.Format) string {
		image, err := host.PushImage(ctx, "web", tag)
		require.NoError(t, err)
		key.Sign(format, image, "--registry-username="+gitea.User, "--registry-password="+gitea.Password)
		return image
	}
	apply := func(polling string) {
		fleet.Must("apply", "-f", fleet.Documents(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: shop}, spec: {
  repo: %q, targets: [{clusterSelector: {}}], images: [{name: web, repository: %q, semver: 1.x}], %s}}`, repo.URL, host.Repository("web"), polling)))
	}
	secret := "secret-of-" + fleet.Workspace
	fleet.StoreCredential("git", credential.Credential{URL: host.URL, Username: gitea.User, Password: gitea.Password, Webhook: credential.Webhook{Any: secret}})
	fleet.StoreCredential("registry", credential.Credential{URL: "oci://" + host.Address, Username: gitea.User, Password: gitea.Password, PlainHTTP: true})

	push("hello")
	first := pushImage("1.0.0", signing.Bundle)
	apply("disablePolling: true")
	fleet.Must("rollout", "watch", "shop/1")
	assert.Equal(t, "hello", edge.Message("web"))
	assert.Equal(t, first, imageOf(edge, "web"))

	// Nothing polls, so only the webhook can bring this commit.
	require.NoError(t, repo.AddWebhook(ctx, fleet.Hub.URL()+"/webhook", secret))
	commit := push("pushed")
	fleet.Must("rollout", "watch", awaitRollout(fleet, "shop", 2))
	assert.Equal(t, "pushed", edge.Message("web"))
	assert.Equal(t, "Say pushed", fleet.Rollout("shop/2").Subject)
	assert.Contains(t, fleet.Must("audit").Stdout, "(webhook)")

	pushImage("2.0.0", signing.Bundle)
	second := pushImage("1.1.0", signing.SigTag)
	apply("pollingInterval: 1s")
	fleet.Must("rollout", "watch", awaitRollout(fleet, "shop", 3))
	assert.Equal(t, second, imageOf(edge, "web"))
	assert.Contains(t, fleet.Rollout("shop/3").Subject, "image web 1.1.0")
	head, err := repo.Head(ctx)
	require.NoError(t, err)
	assert.Equal(t, commit, head, "nothing is written to Git")

	fleet.StoreCredential("registry", credential.Credential{URL: "oci://" + host.Address, PlainHTTP: true})
	fleet.Await("the registry refuses the hub, which does not try Git's login there", func() bool {
		return strings.Contains(fleet.ListedSource("shop").Problem, "access was refused")
	})

	host.Stop()
	fleet.Must("rollback", "shop", "--to", "1")
	assert.Equal(t, "hello", edge.Message("web"))
	assert.Equal(t, first, imageOf(edge, "web"))
	log, err := os.ReadFile(fleet.Hub.Log)
	require.NoError(t, err)
	assert.NotContains(t, string(log), gitea.Password)
}

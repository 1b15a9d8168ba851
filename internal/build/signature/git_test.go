package signature_test

import (
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/internal/testkit/signing"
)

const day = 24 * time.Hour

func gitRule(only policy.GitObject, keys ...*signing.GitKey) policy.Signatures {
	rule := policy.Signatures{Git: &policy.GitSigners{Only: only}}
	for _, key := range keys {
		rule.Git.Keys = append(rule.Git.Keys, key.Public)
	}
	return rule
}

func newVerifier(t *testing.T, now time.Time, rules ...policy.Signatures) *signature.Verifier {
	t.Helper()
	verifier, err := signature.NewVerifier(rules, now)
	require.NoError(t, err)
	return verifier
}

// clone is a repository, and a cache that outlives each fetch of it.
type clone struct {
	*signing.Repo
	t     *testing.T
	cache *git.Cache
	// ahead is how far the verifier's clock is.
	ahead time.Duration
}

func newClone(t *testing.T) *clone {
	c := &clone{Repo: signing.NewRepo(t), t: t, cache: git.NewCache(t.TempDir())}
	t.Cleanup(c.cache.Close)
	return c
}

// fetch reads every file, and so every submodule.
func (c *clone) fetch(ref string, rules ...policy.Signatures) (signature.Record, error) {
	verifier := newVerifier(c.t, time.Now().Add(c.ahead), rules...)
	checkout, err := c.cache.Fetch(c.t.Context(), git.Request{URL: c.URL, Ref: ref, Verify: verifier.Commits(signature.Commit)})
	if err != nil {
		return nil, err
	}
	defer checkout.Close()
	if err := fs.WalkDir(checkout.FS, ".", func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
		require.Error(c.t, verifier.Refusal())
		return nil, err
	}
	return verifier.Record()
}

func (c *clone) accepts(ref string, rules ...policy.Signatures) signature.Record {
	c.t.Helper()
	record, err := c.fetch(ref, rules...)
	require.NoError(c.t, err)
	return record
}

func (c *clone) refuses(why, ref string, rules ...policy.Signatures) {
	c.t.Helper()
	_, err := c.fetch(ref, rules...)
	require.ErrorContains(c.t, err, why)
}

func TestCommitsAndTagsAreVerifiedWithEachTypeOfKey(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"pgp ed25519", "pgp rsa2048", "pgp nistp256", "ssh ed25519", "ssh ecdsa", "ssh rsa"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			key, stranger := signing.NewSSHKey, signing.NewSSHKey
			if strings.HasPrefix(kind, "pgp") {
				key = func(t testing.TB, name, algorithm string) *signing.GitKey {
					return signing.NewPGPKey(t, name, algorithm)
				}
				stranger = key
			}
			listed, other := key(t, "release", kind[4:]), stranger(t, "other", "ed25519")
			c, rule := newClone(t), gitRule("", listed)

			commit := c.Commit(listed, "Añadir\n\n-----BEGIN PGP SIGNATURE-----\ngpgsig in a message", remotes.Files{"a": "1"})
			assert.Equal(t, signature.Record{{
				Kind: signature.Commit, Name: c.URL, Digest: commit, Signers: []signature.Signer{{Name: "release", Key: listed.Fingerprint}},
			}}, c.accepts("main", rule))

			c.Commit(nil, "Unsigned", remotes.Files{"a": "2"})
			c.refuses("no signature was found", "main", rule)
			c.Tag(listed, "v1")
			assert.Equal(t, []signature.Signer{{Name: "release", Key: listed.Fingerprint, Tag: "v1"}}, c.accepts("v1", rule)[0].Signers)

			c.Commit(other, "By another", nil)
			c.refuses(other.Fingerprint[len(other.Fingerprint)-16:]+" is not listed", "main", rule)

			unsignedTree := c.Git("rev-parse", "HEAD^{tree}")
			c.Commit(listed, "Signed", remotes.Files{"a": "3"})
			signedTree := c.Git("rev-parse", "HEAD^{tree}")
			c.Rewrite("refs/heads/main", func(object string) string { return strings.Replace(object, signedTree, unsignedTree, 1) })
			c.refuses("does not match what it signs", "main", rule)
		})
	}
}

func TestARuleCanAskForTheCommitOrTheTag(t *testing.T) {
	t.Parallel()
	c, key := newClone(t), signing.NewSSHKey(t, "release", "ed25519")
	commits, tags := gitRule(policy.GitCommit, key), gitRule(policy.GitTag, key)
	c.Commit(key, "Signed", nil)
	c.Tag(nil, "signed-commit")
	c.Tag(key, "both")
	c.Commit(nil, "Unsigned", nil)
	c.Tag(key, "signed-tag")

	c.accepts("signed-commit", commits)
	c.refuses("only the commit is signed", "signed-commit", tags)
	c.accepts("refs/tags/signed-tag", tags)
	c.refuses("only its tag is signed", "signed-tag", commits)
	c.accepts("both", commits, tags)
	c.refuses("only its tag is signed", "signed-tag", tags, commits)
}

func TestATagVouchesOnlyUnderItsOwnName(t *testing.T) {
	t.Parallel()
	c, key := newClone(t), signing.NewSSHKey(t, "release", "ed25519")
	rule := gitRule("", key)
	old := c.Commit(nil, "Old", remotes.Files{"a": "1"})
	c.Tag(key, "v1")
	c.accepts("v1", rule)
	c.accepts(old, rule)
	c.accepts(old[:10], rule)
	c.refuses("no signature was found", "main", rule)

	c.Git("update-ref", "refs/tags/v2", "refs/tags/v1")
	c.refuses(`the tag "v2" was made as "v1"`, "v2", rule)
	c.Rewrite("refs/tags/v2", func(object string) string { return strings.Replace(object, "tag v1", "tag v2", 1) })
	c.refuses("does not match what it signs", "v2", rule)

	c.Git("tag", "lightweight")
	c.refuses("no signature was found", "lightweight", rule)
	c.Git("branch", "v3")
	c.refuses("no signature was found", "v3", rule)

	newer := c.Commit(nil, "New", remotes.Files{"a": "2"})
	c.Rewrite("refs/tags/v1", func(object string) string { return strings.Replace(object, old, newer, 1) })
	c.refuses("does not match what it signs", "v1", rule)
}

// The list of refs says which commit a tag leads to, and nothing signs that list.
func TestATagOfAnotherCommitDoesNotVouch(t *testing.T) {
	t.Parallel()
	c, key := newClone(t), signing.NewSSHKey(t, "release", "ed25519")
	c.Commit(nil, "Old", nil)
	c.Tag(key, "v1")
	commit := c.capture("v1")
	commit.Hash = c.Commit(nil, "New", nil)
	assert.ErrorContains(t, newVerifier(t, time.Now(), gitRule("", key)).Commits(signature.Commit)(commit), "is of another object")
}

func (c *clone) capture(ref string) (commit signature.GitCommit) {
	checkout, err := c.cache.Fetch(c.t.Context(), git.Request{URL: c.URL, Ref: ref, Verify: func(found signature.GitCommit) error {
		commit = found
		return nil
	}})
	require.NoError(c.t, err)
	require.NoError(c.t, checkout.Close())
	return commit
}

func TestWhatWasCachedBeforeTheRuleIsVerified(t *testing.T) {
	t.Parallel()
	c, key := newClone(t), signing.NewSSHKey(t, "release", "ed25519")
	rule := gitRule("", key)
	commit := c.Commit(nil, "Unsigned", remotes.Files{"a": "1"})
	refs := []string{"main", commit, commit[:10]}
	for _, ref := range refs {
		assert.Empty(t, c.accepts(ref))
	}
	for _, ref := range refs {
		c.refuses("no signature was found", ref, rule)
	}

	// Both mirrors hold the commit, and must now fetch its tag alone.
	c.Tag(key, "v1")
	c.accepts("v1", rule)
	c.accepts(commit[:10], rule)

	c.Git("tag", "--delete", "v1")
	c.refuses("no signature was found", commit, rule)
}

func TestASubmoduleNeedsASignatureOfItsOwn(t *testing.T) {
	t.Parallel()
	c, key := newClone(t), signing.NewSSHKey(t, "release", "ed25519")
	middle, inner := signing.NewRepo(t), signing.NewRepo(t)
	rule := gitRule(policy.GitCommit, key)
	unsigned := inner.Commit(nil, "Unsigned", remotes.Files{"a": "1"})
	c.Submodule(key, "vendor", middle, middle.Submodule(key, "inner", inner, unsigned))

	c.accepts("main")
	c.refuses("commit "+unsigned[:8]+" of the submodule "+inner.URL+" is not signed", "main", rule)

	inner.Tag(key, "v1")
	inner.Commit(nil, "Later", nil)
	var kinds []signature.Kind
	for _, item := range c.accepts("main", rule) {
		kinds = append(kinds, item.Kind)
		assert.Len(t, item.Signers, 1)
	}
	assert.Equal(t, []signature.Kind{signature.Commit, signature.Submodule, signature.Submodule}, kinds)
}

func TestAPGPKeyMustBeValidNow(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name          string
		before, after func(*signing.GitKey)
		want          string
	}{
		{name: "expired", after: func(k *signing.GitKey) { k.SetLifetime("1d") }, want: "the key of release has expired"},
		{name: "revoked", after: (*signing.GitKey).Revoke, want: "the key of release is revoked"},
		{name: "subkey revoked", before: addSubkey("never"), after: (*signing.GitKey).RevokeSubkey, want: "the key of release is revoked"},
		{name: "subkey of a revoked key", before: addSubkey("never"), after: (*signing.GitKey).Revoke, want: "the key of release is revoked"},
		{name: "subkey expired", before: addSubkey("1d"), want: "the key of release has expired"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			// Made an hour ago, since of two self-signatures in one second neither is the newer.
			key := signing.NewPGPKey(t, "release", "ed25519", "faked-system-time "+time.Now().Add(-time.Hour).UTC().Format("20060102T150405"))
			key.Configure()
			if test.before != nil {
				test.before(key)
			}
			c, older := newClone(t), gitRule("", key)
			c.Commit(key, "Signed", nil)
			record := c.accepts("main", older)

			if test.after != nil {
				test.after(key)
			}
			c.ahead = 2 * day
			c.refuses(test.want, "main", gitRule("", key))
			c.refuses(test.want, "main", older, gitRule("", key))
			assert.ErrorContains(t, signature.Judge(record, []policy.Signatures{gitRule("", key)}, time.Now().Add(2*day)), test.want)
		})
	}
}

func addSubkey(lifetime string) func(*signing.GitKey) {
	return func(k *signing.GitKey) { k.AddSubkey(lifetime) }
}

func TestHowAPGPSignatureWasMadeCounts(t *testing.T) {
	t.Parallel()
	c, key := newClone(t), signing.NewPGPKey(t, "release", "rsa2048")
	rule := gitRule("", key)
	sign := func(option string) {
		key.Configure(option)
		c.Commit(key, option, nil)
	}
	sign("digest-algo SHA1")
	c.refuses("uses SHA-1, which is too weak", "main", rule)

	sign("faked-system-time " + time.Now().Add(time.Hour).UTC().Format("20060102T150405"))
	c.accepts("main", rule)

	sign("default-sig-expire 1d")
	c.accepts("main", rule)
	c.ahead = 2 * day
	c.refuses("a signature has expired", "main", rule)

	key.AddSubkey("never")
	sign("no-greeting")
	c.refuses("is not listed", "main", rule)
	c.accepts("main", gitRule("", key))
}

func TestNoChangeOfASignedCommitPasses(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, key := range []*signing.GitKey{signing.NewSSHKey(t, "release", "ed25519"), signing.NewPGPKey(t, "release", "ed25519")} {
		c := newClone(t)
		c.Commit(key, "Signed", remotes.Files{"a": "1"})
		signed, verify := c.capture("main"), newVerifier(t, time.Now(), gitRule("", key)).Commits(signature.Commit)
		require.NoError(t, verify(signed))
		for at := range signed.Payload {
			changed := signed
			changed.Payload = []byte(string(signed.Payload))
			changed.Payload[at] ^= 1 << random.IntN(8)
			require.Error(t, verify(changed), "byte %d", at)

			// A damaged signature must not crash the hub, nor make good a changed commit.
			armored := []byte(signed.Signature)
			armored[random.IntN(len(armored))] = byte('A' + random.IntN(26))
			changed.Signature = string(armored)
			require.Error(t, verify(changed), "byte %d", at)
		}
	}
}

func TestEveryPolicyMustHoldWhenARecordIsJudged(t *testing.T) {
	t.Parallel()
	c, author, releaser := newClone(t), signing.NewSSHKey(t, "author", "ed25519"), signing.NewSSHKey(t, "releaser", "ed25519")
	authors, releasers := gitRule("", author), gitRule("", releaser)
	c.Commit(author, "Signed", nil)
	c.refuses(author.Fingerprint+" is not listed", "main", authors, releasers)
	c.Tag(releaser, "v1")
	both, one := c.accepts("v1", authors, releasers), c.accepts("v1", authors)

	judge := func(record signature.Record, rules ...policy.Signatures) error {
		return signature.Judge(record, rules, time.Now())
	}
	require.NoError(t, judge(both, releasers))
	require.NoError(t, judge(one, gitRule("", releaser, author)))
	require.NoError(t, judge(nil))
	require.ErrorAs(t, judge(one, authors, releasers), new(signature.Refusal))
	require.ErrorContains(t, judge(nil, authors), "none were checked")
	require.ErrorContains(t, judge(both, policy.Signatures{Git: &policy.GitSigners{}}), "a policy is not valid")
	require.ErrorContains(t, judge(append(both, signature.Item{Kind: "plugin"}), authors), "unknown kind")
}

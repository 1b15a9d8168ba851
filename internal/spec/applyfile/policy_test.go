package applyfile

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPoliciesOfAllKindsAreWrittenAsTheyWereRead(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/policy.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]
	objects, problems := read(string(example) + "\n---\n" + object(slipwayVersion, "Policy", "spec: {charts: []}") +
		"\n---\n" + object(fleetVersion, "Policy", "requireServiceAccount: true\ngitRepo: {defaultServiceAccount: a}") +
		"\n---\n" + object(fleetVersion, "GitRepoRestriction", "allowedTargetNamespaces: [a]\nallowedRepoPatterns: [b]"))
	require.Empty(t, problems)
	require.Len(t, objects, 4)
	assert.Equal(t, []string{}, objects[1].Policy.Spec.Charts)
	assert.Equal(t, []string{"b"}, objects[3].Policy.Restriction.AllowedRepoPatterns)

	written, err := YAML(objects)
	require.NoError(t, err)
	again, problems := read(string(written))
	require.Empty(t, problems)
	for i := range objects {
		assert.Equal(t, objects[i].Policy, again[i].Policy)
	}
}

func TestNoSlipInAFileLiftsALimit(t *testing.T) {
	for text, want := range map[string]string{
		object(slipwayVersion, "Policy", "spec: {namespace: [a]}"):                  `did you mean "namespaces"?`,
		object(slipwayVersion, "Policy", "spec:\n  repositories:\n  # - https://a"): "spec.repositories: it has no value",
		object(slipwayVersion, "Policy", "namespaces: [a]"):                         "namespaces",
		object(fleetVersion, "Policy", "spec: {requireServiceAccount: true}"):       "spec",
		object(fleetVersion, "GitRepoRestriction", "allowedTargetNamespace: [a]"):   `did you mean "allowedTargetNamespaces"?`,
		object("slipway.dev/v2", "Policy", "spec: {}"):                              "a Policy is in slipway.dev/v1",
	} {
		objects, problems := read(text)
		assert.Empty(t, objects, text)
		assert.Regexp(t, "error: .*"+regexp.QuoteMeta(want), problems)
	}
}

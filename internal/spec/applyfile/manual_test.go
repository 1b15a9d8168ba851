package applyfile_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/manual"
)

//go:generate go test . -run TestReferenceIsCurrent -update

func TestReferenceIsCurrent(t *testing.T) {
	keep := func(page, name string, rows ...[][]string) {
		manual.KeepTable(t, page, name, manual.Table([]string{"Field", "Meaning"}, slices.Concat(rows...)))
	}
	// Only the CLI sets upload and folder.
	keep("sources.md", "source", manual.Fields[source.Spec](t, "", "upload", "folder"))
	keep("images.md", "image", manual.Fields[source.Image](t, ""))
	keep("rollouts.md", "rollout", manual.Fields[source.Rollout](t, ""))
	keep("rollouts.md", "wave", manual.Fields[source.Wave](t, ""))
	keep("promotion.md", "from", manual.Fields[source.Upstream](t, "from."))
	keep("approvals.md", "approvers", manual.Fields[source.Approvers](t, "approvers."))
	keep("approvals.md", "removals", manual.Fields[source.RemovalLimits](t, "removals."))
	keep("policy.md", "policy", manual.Fields[policy.Spec](t, ""))
	// The name and the secret are arguments of `provider set`.
	keep("sign-on.md", "provider", manual.Fields[access.Provider](t, "", "name"), manual.Fields[access.People](t, "people.", "clientSecret"),
		manual.Fields[access.Jobs](t, "jobs."), manual.Fields[access.Rule](t, "rules[]."))
}

func TestTheManualsRolloutBlocksAreValid(t *testing.T) {
	for _, page := range []string{"rollouts.md", "approvals.md", "windows.md"} {
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual.Read(t, page), -1)
		require.NotEmpty(t, examples, page)
		for _, example := range examples {
			if text := example[1]; !strings.HasPrefix(text, "apiVersion:") {
				_, problems := applyfile.ParseRollout(applyfile.File{Name: page, Data: []byte(text)})
				assert.Empty(t, problems, text)
			}
		}
	}
}

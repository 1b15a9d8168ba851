package applyfile

import (
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// followingSpec is a source.Spec that follows unless it says otherwise.
type followingSpec struct {
	source.Spec
	Follow *bool `json:"follow"`
}

func (s followingSpec) spec() source.Spec {
	// A source with an upstream has no remote to follow.
	if s.Spec.Follow = s.From == nil; s.Follow != nil {
		s.Spec.Follow = *s.Follow
	}
	return s.Spec
}

// readSource refuses unknown keys: a misspelt one could leave out a gate.
func readSource(e *entry) api.Object {
	var o withSpec[followingSpec]
	e.decodeStrictly(&o)
	return e.source(o.header, o.Spec.spec())
}

//nolint:gosec // These name fields, and hold no secrets.
var unusedInGitRepo = map[string]string{
	"spec.helmSecretNameForPaths": "give each chart's URL a credential with 'slipway credential set'",
	"spec.ociRegistrySecret":      "the hub stores content itself",
	"spec.imageScanInterval":      "list the images under spec.images, which pollingInterval polls",
	"spec.imageScanCommit":        "list the images under spec.images: they roll out with no commit",
}

func readGitRepo(e *entry) api.Object {
	var o withSpec[followingSpec]
	e.decode(&o, unusedInGitRepo)
	spec := o.Spec.spec()
	if spec.Ref() == "" && spec.Repo != "" {
		spec.Branch = "master"
	}
	return e.source(o.header, spec)
}

func (e *entry) source(h header, spec source.Spec) api.Object {
	e.validate(inSpec, spec.Validate())
	if spec.Branch != "" && spec.Revision != "" {
		e.warn("spec.branch", "is not acted on, because revision is set", "remove one of them")
	}
	if spec.HelmSecretName != "" && spec.HelmRepoURLRegex == "" {
		e.warn("spec.helmSecretName", "is sent nowhere, because helmRepoURLRegex is empty", "set that to match the charts' URLs")
	}
	return api.Object{Source: &source.Source{Name: e.name, Labels: h.Metadata.Labels, Spec: spec}}
}

// ParseRollout reads a file that holds a source's rollout block, and nothing else.
func ParseRollout(file File) (source.Rollout, []problem.Problem) {
	var rollout source.Rollout
	docs, err := yamlfile.Split(file.Name, file.Data)
	if err != nil {
		return rollout, broken(err).problems
	}
	if len(docs) != 1 {
		return rollout, []problem.Problem{{
			Severity: problem.Error, File: file.Name,
			Message: "the file must hold one YAML document", Fix: "write the rollout block in it, with keys such as waves and onFailure",
		}}
	}
	e := &entry{doc: docs[0]}
	for _, p := range e.doc.Decode(&rollout) {
		if p.Field == "rollout" {
			p.Fix = "the file is the rollout block itself: remove this line"
		}
		e.add(p)
	}
	inBlock := func(field string) string { return strings.TrimPrefix(field, "rollout.") }
	e.validate(inBlock, source.Spec{Repo: "any", Rollout: rollout}.Validate())
	return rollout, e.problems
}

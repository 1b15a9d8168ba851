package render

import (
	"path"

	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// modernize returns a kustomization with its deprecated fields in today's form,
// because Kustomize writes a notice of each to the process's stderr on every
// build. vars and patchesJson6902 stay: no other field gives the same objects.
//
//nolint:staticcheck // it exists to read the deprecated fields
func (s *selection) modernize(name string) ([]byte, error) {
	var k types.Kustomization
	if err := k.Unmarshal(s.read[name]); err != nil || len(*k.CheckDeprecatedFields()) == 0 {
		return s.read[name], err
	}
	k.FixKustomization()
	// The transformer configurations of any base may tell labels from commonLabels.
	if len(k.CommonLabels) > 0 && !s.configured {
		k.Labels = append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true})
		k.CommonLabels = nil
	}
	if patches, ok := inlinePatches(s.read, path.Dir(name), k.PatchesStrategicMerge); ok {
		k.Patches, k.PatchesStrategicMerge = append(patches, k.Patches...), nil
	}
	// An empty list must stay, or Kustomize refuses a file that has nothing else.
	return yamlfile.MarshalJSON(struct {
		types.Kustomization
		Resources []string `json:"resources"`
	}{k, append([]string{}, k.Resources...)})
}

// inlinePatches gives each document an entry of its own, which patches needs for
// those that delete. It leaves what it cannot read for Kustomize to report.
func inlinePatches(files tree.Tree, dir string, refs []types.PatchStrategicMerge) (patches []types.Patch, ok bool) {
	for _, ref := range refs {
		data, isFile := files[path.Join(dir, string(ref))]
		if !isFile {
			data = []byte(ref)
		}
		docs, err := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(data)
		if err != nil {
			return nil, false
		}
		for _, doc := range docs {
			text, err := doc.RNode.String()
			if err != nil {
				return nil, false
			}
			// The markers keep Kustomize from trimming the line end off a last block of text.
			patches = append(patches, types.Patch{Patch: "---\n" + text + "---"})
		}
	}
	return patches, len(patches) > 0
}

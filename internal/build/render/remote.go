package render

import (
	"path"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// Download is a resource that a kustomization names by its URL.
type Download struct {
	URL string
	// File is where the kustomization now expects it.
	File string
	// From and Line say where the URL stood.
	From string
	Line int
}

var (
	httpURL = regexp.MustCompile(`^https?://`)
	// gitURL matches the marks by which Kustomize tells a repository from a folder in it.
	gitURL = regexp.MustCompile(`^https?://[^?]*(//|\.git($|[/?])|/_git/)`)
)

// Localize rewrites the kustomizations that dirs lead to, so that each resource
// named by an HTTP(S) URL is a file beside them, and returns those files for
// the caller to add. No URL, with the token it may hold, then reaches a cluster.
func Localize(files tree.Tree, dirs []string) []Download {
	var downloads []Download
	visited := map[string]bool{}
	for queue := slices.Clone(dirs); len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		name, ok := Kustomization(files, dir)
		if !ok || visited[dir] {
			continue
		}
		visited[dir] = true
		var k types.Kustomization
		text, err := yamlfile.Text(name, files[name])
		if err != nil || yamlfile.CheckSize(name, text) != nil || yamlfile.CheckAliases(name, text) != nil || k.Unmarshal(text) != nil {
			continue // Select reports it
		}
		before := len(downloads)
		for _, refs := range [][]string{k.Resources, k.Bases} { //nolint:staticcheck // bases are deprecated, and in use
			for i, ref := range refs {
				if !httpURL.MatchString(ref) || gitURL.MatchString(ref) {
					queue = append(queue, path.Join(dir, ref))
					continue
				}
				// A bundle holds no dot-files of its own, and one with no extension is no raw manifest.
				refs[i] = ".download-" + digest.Of([]byte(ref)).Short()
				downloads = append(downloads, Download{URL: ref, File: path.Join(dir, refs[i]), From: name, Line: lineOf(text, ref)})
			}
		}
		for _, ref := range k.Components {
			queue = append(queue, path.Join(dir, ref))
		}
		if len(downloads) > before {
			files[name], _ = yamlfile.MarshalJSON(k) // it was read from JSON
		}
	}
	return downloads
}

// CheckDownload refuses an answer that is not Kubernetes objects. It quotes none
// of it, so that a repository cannot read other pages that only the hub can reach.
func CheckDownload(data []byte) error {
	notObjects := problem.Problem{
		Severity: problem.Error, Message: "the answer is not a file of Kubernetes objects",
		Fix: "give the URL of the raw file; for a base in Git, commit a copy or add a submodule",
	}
	docs, _ := yamlfile.Split("", data) // What is not text has no documents.
	objects := 0
	for _, doc := range docs {
		if err := yamlfile.CheckSize("", doc.Data); err != nil {
			return err
		}
		encoded, err := doc.JSON()
		if string(encoded) == "null" || string(encoded) == "{}" {
			continue
		}
		if id := identify(encoded); err != nil || id.Kind == "" || id.APIVersion == "" {
			return notObjects
		}
		objects++
	}
	if objects == 0 {
		return notObjects
	}
	return nil
}

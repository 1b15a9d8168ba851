// Package render turns files into Kubernetes manifests: raw YAML with its
// overlays, and Kustomize, alone or after Helm. It reads nothing but the files
// that it is given: no disk, no network and no other program.
package render

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// helmOutputFile is the name by which a kustomization knows Helm's output.
const helmOutputFile = "fleet-manifests.yaml"

// PostRender runs a kustomization over a chart's output, which may be empty.
func PostRender(p assignment.PostRender, helmOutput []byte) ([]byte, error) {
	dir := path.Clean(p.Dir)
	files := tree.Tree{}
	maps.Copy(files, p.Files)
	files[path.Join(dir, helmOutputFile)] = helmOutput
	// Selecting again keeps Kustomize off the network, whoever chose the files.
	s := newSelection(files)
	if err := s.kustomization(dir); err != nil {
		return nil, err
	}
	name, _ := Kustomization(files, dir)
	if len(helmOutput) > 0 {
		if err := yamlfile.CheckAliases(helmOutputFile, helmOutput); err != nil {
			return nil, err
		}
		s.read[path.Join(dir, helmOutputFile)] = helmOutput
		s.resources[path.Join(dir, helmOutputFile)] = true
		var err error
		if s.read[name], err = s.withHelmOutput(name); err != nil {
			return nil, err
		}
	}
	return s.build(dir)
}

// streamOf returns what Kustomize would print, with every character intact.
func streamOf(built resmap.ResMap) ([]byte, error) {
	documents := make([][]byte, built.Size())
	for i, resource := range built.Resources() {
		var err error
		if documents[i], err = yamlfile.Marshal(resource); err != nil {
			return nil, fmt.Errorf("encode %s %s: %w", resource.GetKind(), resource.GetName(), err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// withHelmOutput puts Helm's output first among the resources, unless it is listed.
func (s *selection) withHelmOutput(name string) ([]byte, error) {
	k, err := s.parse(name)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(k.Resources, func(r string) bool { return path.Clean(r) == helmOutputFile }) {
		return s.read[name], nil
	}
	k.Resources = slices.Insert(k.Resources, 0, helmOutputFile)
	return yamlfile.MarshalJSON(k)
}

// kustomizeLock guards the OpenAPI schema, which Kustomize keeps in a global.
var kustomizeLock sync.Mutex

// build runs Kustomize on a folder, and returns the objects as a YAML stream.
func (s *selection) build(dir string) (stream []byte, err error) {
	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	if s.customSchema {
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	defer func() {
		// Kustomize panics on some malformed objects.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			name, _ := Kustomization(s.read, dir)
			err = s.explain(name, err)
		}
	}()
	files := maps.Clone(s.read)
	for name := range s.resources {
		files[name] = forKustomize(files[name])
	}
	for _, name := range s.built {
		if files[name], err = s.modernize(name); err != nil {
			return nil, err
		}
		if err := keepLiterals(files, name); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	built, err := krusty.MakeKustomizer(&krusty.Options{
		LoadRestrictions: types.LoadRestrictionsRootOnly,
		PluginConfig:     types.DisabledPluginConfig(),
	}).Run(treeFS{filesys.MakeFsInMemory(), files}, path.Join(mountPoint, dir))
	if err != nil {
		return nil, err
	}
	return streamOf(built)
}

const mountPoint = "/bundle"

// treeFS shows Kustomize a tree at mountPoint. Kustomize's own file system in
// memory, which stands behind the methods that a build never calls, refuses
// names with spaces or accents.
type treeFS struct {
	filesys.FileSystem
	files tree.Tree
}

func (t treeFS) ReadFile(name string) ([]byte, error) {
	data, ok := t.files[strings.TrimPrefix(path.Clean(name), mountPoint+"/")]
	if !ok {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return data, nil
}

func (t treeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean(name)
	if _, err := t.ReadFile(name); err == nil {
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	if name == mountPoint || hasDir(t.files, strings.TrimPrefix(name, mountPoint+"/")) {
		return filesys.ConfirmedDir(name), "", nil
	}
	return "", "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func hasDir(files tree.Tree, dir string) bool {
	for name := range files {
		if dir == "." || strings.HasPrefix(name, dir+"/") {
			return true
		}
	}
	return false
}

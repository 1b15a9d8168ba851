package revision

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/child"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/render"
)

// Sandbox keeps one source from taking a process's memory. It renders raw manifests and Kustomize in child processes,
// since no limit on their input bounds them, and has large builds take turns. A nil Sandbox does neither.
type Sandbox struct {
	limits    child.Limits
	pool      *child.Pool[renderRequest, rendering]
	largeTurn chan struct{}
}

// NewSandbox returns a Sandbox, which starts a child only when it has work for one.
func NewSandbox() *Sandbox {
	return newSandbox(child.Limits{Memory: 512 << 20, Time: 2 * time.Minute, Children: 2, Idle: time.Minute})
}

func newSandbox(limits child.Limits) *Sandbox {
	return &Sandbox{limits: limits, pool: renderJob.Pool(limits), largeTurn: make(chan struct{}, 1)}
}

var renderJob = child.Job[renderRequest, rendering]{Name: "render-bundle", Work: renderInChild}

func init() { renderJob.Serve() }

// renderRequest is a choice, with as much of its bundle as it needs.
type renderRequest struct {
	// Bundle is a resolved, in JSON.
	Bundle       []byte
	Files, Chart gobTree
	Choice       choice
	// OnlySelect asks for no more than the names of the files that the choice's kustomization reads.
	OnlySelect bool
}

// gobTree keeps empty files apart from nil ones. A digest depends on that, and gob loses it.
type gobTree struct {
	Files tree.Tree
	Empty []string
}

func toGob(files tree.Tree) gobTree {
	g := gobTree{Files: files}
	for name, data := range files {
		if data != nil && len(data) == 0 {
			g.Empty = append(g.Empty, name)
		}
	}
	return g
}

func (g gobTree) tree() tree.Tree {
	for _, name := range g.Empty {
		g.Files[name] = []byte{}
	}
	return g.Files
}

func renderInChild(req renderRequest, _ child.Ask) (rendering, error) {
	if req.OnlySelect {
		return rendering{Selected: selectedPaths(req.Files.tree(), req.Choice.KustomizeDir)}, nil
	}
	b := &resolved{Files: req.Files.tree()}
	if err := json.Unmarshal(req.Bundle, b); err != nil {
		return rendering{}, fmt.Errorf("decode the bundle: %w", err)
	}
	for i := range b.Charts {
		if b.Charts[i].Ref == req.Choice.Chart {
			b.Charts[i].Files = req.Chart.tree()
		}
	}
	return b.encode(req.Choice), nil
}

func selectedPaths(files tree.Tree, dir string) []string {
	selected, _ := render.Select(files, dir) // Rendering reports the error.
	return selected.Files.Paths()
}

// selectFiles lists the files that the kustomization in dir reads. To find them, Kustomize may have to run.
func (s *Sandbox) selectFiles(ctx context.Context, b *resolved, dir string) ([]string, error) {
	if s == nil {
		return selectedPaths(b.Files, dir), nil
	}
	result, err := s.do(ctx, b, renderRequest{Files: toGob(b.Files), Choice: choice{KustomizeDir: dir}, OnlySelect: true})
	return result.Selected, err
}

// encode is resolved.encode. Its error is a problem.Problem if the bundle is at fault; any other may pass.
func (s *Sandbox) encode(ctx context.Context, b *resolved, c choice) (rendering, error) {
	// A chart alone is not parsed, unless it is searched for secrets.
	if s == nil || len(b.Files)+len(b.Secrets) == 0 {
		return b.encode(c), nil
	}
	encoded, err := json.Marshal(b)
	if err != nil {
		return rendering{}, fmt.Errorf("encode the bundle %s: %w", b.Name, err)
	}
	// Of the files that are not rendered, only the names matter.
	files, rendered := tree.Tree{}, b.renderedFiles()
	for name := range b.Files {
		files[name] = rendered[name]
	}
	return s.do(ctx, b, renderRequest{Bundle: encoded, Files: toGob(files), Chart: toGob(b.chart(c.Chart).Files), Choice: c})
}

func (s *Sandbox) do(ctx context.Context, b *resolved, req renderRequest) (rendering, error) {
	result, err := s.pool.Do(ctx, req, nil)
	died, _ := errors.AsType[*child.DiedError](err)
	var what string
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, child.ErrMemory):
		what = fmt.Sprintf("needs more than %d MiB of memory", s.limits.Memory>>20)
	case errors.Is(err, child.ErrTime):
		what = fmt.Sprintf("takes more than %.0f seconds", s.limits.Time.Seconds())
	case died != nil && died.Crashed:
		what = "crashes"
	default:
		return rendering{}, fmt.Errorf("render the bundle %s: %w", b.Name, err)
	}
	message := fmt.Sprintf("rendering the bundle %s %s", b.Name, what)
	if name, ok := render.Kustomization(b.Files, req.Choice.KustomizeDir); ok {
		return rendering{}, overLimit(path.Join(b.Dir, name), message, "make what this kustomization reads and yields smaller, or split the bundle")
	}
	files := b.rawFiles()
	if len(files) == 0 {
		return rendering{}, overLimit(b.Dir, message, "make its chart smaller")
	}
	largest := slices.MaxFunc(files.Paths(), func(x, y string) int { return cmp.Compare(len(files[x]), len(files[y])) })
	return rendering{}, overLimit(path.Join(b.Dir, largest), message+", and this is its largest file", "list data files in .fleetignore, or split the bundle")
}

package revision

import (
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// maxContent keeps a few bundles at once within an agent's memory.
	maxContent = 32 << 20
	// maxRelease is the size of the Secret in which Helm stores a revision.
	maxRelease = 1 << 20
)

// checkSize refuses content that no agent could deploy. An agent makes the exact check, after rendering.
func checkSize(c assignment.Content) error {
	sent := tree.Tree{"the manifests": c.Manifests}
	maps.Copy(sent, c.Chart)
	stored := maps.Clone(sent)
	// A release holds no subchart, and only the values of values.yaml.
	maps.DeleteFunc(stored, func(name string, _ []byte) bool { return strings.HasPrefix(name, "charts/") || name == chartValues })
	if c.PostRender != nil {
		for name, data := range c.PostRender.Files {
			sent["Kustomize's "+name] = data
		}
	}
	switch {
	case bytesIn(sent) > maxContent:
		return tooLarge(sent, fmt.Sprintf("it is over %d MiB", maxContent>>20))
	case bytesIn(stored) > maxRelease && !compressesTo(maxRelease, stored):
		return tooLarge(stored, fmt.Sprintf("compressed, it is over the %d MiB that a Helm release holds", maxRelease>>20))
	}
	return nil
}

func tooLarge(files tree.Tree, why string) error {
	largest := ""
	for _, name := range files.Paths() {
		if len(files[name]) > len(files[largest]) {
			largest = name
		}
	}
	return problem.Problem{
		Severity: problem.Error,
		Message:  fmt.Sprintf("the bundle is too large to deploy: %s, and its largest part is %s, with %d KiB", why, largest, len(files[largest])>>10),
		Fix:      "split the bundle, or list large files in .helmignore or .fleetignore",
	}
}

func bytesIn(files tree.Tree) (size int) {
	for _, data := range files {
		size += len(data)
	}
	return size
}

// compressesTo tries the fast level first, as an agent does. The best one is slow on large CRDs.
func compressesTo(limit int, files tree.Tree) bool {
	return slices.ContainsFunc([]int{gzip.BestSpeed, gzip.BestCompression}, func(level int) bool {
		writer, _ := gzip.NewWriterLevel(&room{left: limit}, level) // The level is valid.
		for _, name := range files.Paths() {
			_, _ = writer.Write(files[name]) // Close reports it.
		}
		return writer.Close() == nil
	})
}

// room is a writer that keeps nothing, and fails once it is full.
type room struct{ left int }

func (r *room) Write(data []byte) (int, error) {
	if r.left -= len(data); r.left < 0 {
		return 0, errors.New("full")
	}
	return len(data), nil
}

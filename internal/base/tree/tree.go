// Package tree holds files in memory, and moves them in and out of archives
// within fixed limits.
package tree

import (
	"maps"
	"slices"
	"strings"
)

// MaxBytes is the most that one bundle or chart may hold, unpacked.
const MaxBytes = 100 << 20

// Tree maps clean, relative, slash-separated paths to the contents of regular
// files. Contents are shared between trees and never written to.
type Tree map[string][]byte

// Paths returns the paths in order.
func (t Tree) Paths() []string {
	return slices.Sorted(maps.Keys(t))
}

// Sub returns the files under dir, with paths relative to it.
func (t Tree) Sub(dir string) Tree {
	if dir == "." || dir == "" {
		return maps.Clone(t)
	}
	sub := Tree{}
	for name, data := range t {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			sub[rest] = data
		}
	}
	return sub
}

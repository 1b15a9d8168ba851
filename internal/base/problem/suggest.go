package problem

import (
	"fmt"
	"strings"
)

// Suggest returns the fix `did you mean "x"?` for the known word nearest to a
// misspelt one, or nothing if none is near.
func Suggest(word string, known []string) string {
	if len(word) > 100 {
		return ""
	}
	plain := strings.NewReplacer("-", "", "_", "")
	typed := []rune(strings.ToLower(plain.Replace(word)))
	best, least := "", max(len(typed)/4, 1)+1
	for _, candidate := range known {
		if d := distance(typed, []rune(strings.ToLower(plain.Replace(candidate)))); d < least {
			best, least = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b []rune) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			change := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			d[i][j] = min(change, d[i-1][j]+1, d[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}

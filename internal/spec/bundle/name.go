package bundle

import (
	"crypto/md5" //nolint:gosec // Fleet's names hold MD5 digits; nothing is secured by them
	"encoding/hex"
	"regexp"
	"strings"
)

// maxReleaseName is Helm's limit.
const maxReleaseName = 53

var (
	foreign    = regexp.MustCompile(`[^a-z0-9-]`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

// Name turns a path or a name into one that Helm accepts, exactly as Fleet
// does, so that a release keeps its name when it moves from Fleet.
func Name(text string) string {
	name := strings.ReplaceAll(text, "/", "-")
	if foreign.MatchString(name) {
		name += "-" + hexDigits(name, 8)
	}
	name = strings.Trim(separators.ReplaceAllString(strings.ToLower(name), "-"), "-")
	switch {
	case name == "":
		return hexDigits(text, 24)
	case len(name) > maxReleaseName:
		return strings.TrimSuffix(name[:maxReleaseName-6], "-") + "-" + hexDigits(name, 5)
	default:
		return name
	}
}

func hexDigits(text string, n int) string {
	sum := md5.Sum([]byte(text)) //nolint:gosec // see the import
	return hex.EncodeToString(sum[:])[:n]
}

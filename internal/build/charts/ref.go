package charts

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Ref is a fleet.yaml's helm.repo, helm.chart and helm.version.
type Ref struct {
	Repo, Chart, Version string
}

type place int

const (
	nowhere place = iota
	inRepository
	inRegistry
	inArchive
	inGit
)

var (
	gitPattern    = regexp.MustCompile(`^(git::|ssh::|git://|ssh://|[^@/:\s]+@[^@/:\s]+:|(github\.com|gitlab\.com|bitbucket\.org)/)`)
	forcedHTTP    = regexp.MustCompile(`^https?::https?://`)
	schemePattern = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+]*(::|://)`)
)

// IsRemote reports whether a chart is to be fetched, and is not a folder of the bundle.
func IsRemote(repo, chart string) bool {
	return repo != "" || gitPattern.MatchString(chart) || schemePattern.MatchString(chart)
}

func (r Ref) locate() (place, string) {
	switch {
	case isOCI(r.Repo):
		return inRegistry, r.Repo
	case isOCI(r.Chart):
		return inRegistry, r.Chart
	case isHTTP(r.Repo):
		return inRepository, r.Repo
	case r.Repo != "":
		return nowhere, r.Repo
	case isHTTP(r.Chart):
		return inArchive, r.Chart
	case forcedHTTP.MatchString(r.Chart):
		_, address, _ := strings.Cut(r.Chart, "::")
		return inArchive, address
	case gitPattern.MatchString(r.Chart):
		return inGit, r.Chart
	default:
		return nowhere, r.Chart
	}
}

func isOCI(url string) bool { return strings.HasPrefix(url, "oci://") }

func isHTTP(url string) bool {
	return strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://")
}

// String names the chart, less any password or query.
func (r Ref) String() string {
	kind, address := r.locate()
	if kind == inRepository {
		return fmt.Sprintf("chart %q of %s", credential.Redact(r.Chart), credential.Redact(address))
	}
	return "chart " + credential.Redact(address)
}

func (r Ref) key() string { return fmt.Sprintf("%q %q %q", r.Repo, r.Chart, r.Version) }

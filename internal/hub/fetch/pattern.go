package fetch

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// chartPattern is a helmRepoURLRegex, for one fetch.
type chartPattern struct {
	// regexp is nil for an empty pattern, which admits nothing.
	regexp *regexp.Regexp

	mu sync.Mutex
	// withheld has the hosts of the URLs that it matched, and did not admit.
	withheld []string
}

func newChartPattern(text string) (*chartPattern, error) {
	if text == "" {
		return &chartPattern{}, nil
	}
	compiled, err := regexp.Compile("^(?:" + text + ")")
	if err != nil {
		return nil, problem.Problem{Severity: problem.Error, Field: "helmRepoURLRegex", Message: err.Error()}
	}
	compiled.Longest()
	return &chartPattern{regexp: compiled}, nil
}

// admits reports whether a URL starts with a match. One that ends inside the
// host's name, or a user's name before it, does not count: anyone can add to those.
func (p *chartPattern) admits(url string) bool {
	u, err := credential.ParseURL(url)
	if p.regexp == nil || err != nil {
		return false
	}
	match := p.regexp.FindStringIndex(url)
	if match == nil {
		return false
	}
	start, ends := 0, ":" // As in git@host:path.
	if i := strings.Index(url, "://"); i >= 0 {
		start, ends = i+len("://"), "/?#"
	}
	end := start + strings.IndexAny(url[start:]+ends, ends)
	if port := u.Port(); port != "" {
		end -= len(":" + port)
	}
	if match[1] <= start || match[1] >= end {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.withheld, u.Hostname()) {
		p.withheld = append(p.withheld, u.Hostname())
	}
	return false
}

// explain returns err, unless the credential was withheld. That is then the
// fault, whatever came of it: a chart's own error would only say "refused".
func (p *chartPattern) explain(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.withheld) == 0 {
		return err
	}
	return problem.Problem{
		Severity: problem.Error, Field: "helmRepoURLRegex",
		Message: "the credential was withheld from " + slices.Min(p.withheld) + ", because the match ends inside that name",
		Fix:     "write each host that may have it in full, and end it with (/|$)",
	}
}

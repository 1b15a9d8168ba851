package bundle

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Helms returns the config's own helm block, and that of each customization.
func (c Config) Helms() []Helm {
	helms := []Helm{c.Helm}
	for _, custom := range slices.Concat(c.TargetCustomizations, c.Targets) {
		helms = append(helms, custom.Helm)
	}
	return helms
}

// ChartServers returns a pattern of the URLs on the servers of the config's charts. A HelmOp's
// secret is for those, and not for wherever a chart's dependencies come from.
func (c Config) ChartServers() string {
	var servers []string
	for _, helm := range c.Helms() {
		if u, err := url.Parse(cmp.Or(helm.Repo, helm.Chart)); err == nil && u.Host != "" {
			servers = append(servers, regexp.QuoteMeta(u.Scheme+"://"+u.Host))
		}
	}
	if len(servers) == 0 {
		return ""
	}
	slices.Sort(servers)
	return "^(" + strings.Join(slices.Compact(servers), "|") + ")(/|$)"
}

package access

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
)

const (
	personLifetime  = 12 * time.Hour
	jobLifetime     = time.Hour
	longestLifetime = 30 * 24 * time.Hour
	maxRules        = 1000
)

// Provider is an OpenID Connect issuer that the hub trusts. It has exactly one of People and Jobs.
type Provider struct {
	// Name begins the names of those who sign in through it.
	Name string `json:"name,omitempty"`
	// Issuer is the URL in the `iss` claim of the provider's tokens. It must be HTTPS, except on loopback.
	Issuer string `json:"issuer"`
	// CABundle holds certificates in PEM, trusted for the issuer beside the system's.
	CABundle string `json:"caBundle,omitempty"`
	// People makes it the provider for people. A hub has at most one.
	People *People `json:"people,omitempty"`
	// Jobs makes it a provider for CI jobs. It may be `{}`.
	Jobs *Jobs `json:"jobs,omitempty"`
	// SessionTTL is how long a sign-in lasts, up to 720h. The default is 12h for a person, and 1h for a job.
	SessionTTL duration.Duration `json:"sessionTTL,omitempty"`
	// Rules give a caller the role of every rule that matches. Whoever matches none cannot sign in.
	Rules []Rule `json:"rules"`
}

// People says how people sign in with a browser.
type People struct {
	// ClientID is the hub's ID at the provider. It is required.
	ClientID string `json:"clientID"`
	// ClientSecret is empty for a public client. The hub never shows it.
	ClientSecret string `json:"clientSecret,omitempty"`
	// Scopes are asked for beside `openid`. The default is `profile` and `email`, and `groups` if the issuer lists it.
	Scopes []string `json:"scopes,omitempty"`
	// GroupsClaim names the claim that lists a person's groups, such as `realm_access.roles`. The default is `groups`. If
	// the token has none, the hub asks the provider's userinfo.
	GroupsClaim string `json:"groupsClaim,omitempty"`
	// NameClaim names the claim that a person is shown by. The default is a verified `email`, else `preferred_username`,
	// else `sub`.
	NameClaim string `json:"nameClaim,omitempty"`
	// HubURL is where browsers reach the hub. The default is the worker's `--advertise`.
	HubURL string `json:"hubURL,omitempty"`
}

// Jobs says which identity tokens of a CI system are meant for this hub.
type Jobs struct {
	// Audience is the `aud` claim that jobs must ask for. The default is the worker's `--advertise`.
	Audience string `json:"audience,omitempty"`
}

// Rule gives a grant to those who are in one of its groups, if it has any, and have all of its claims.
type Rule struct {
	// Groups limits the rule to people who are in any of these groups.
	Groups []string `json:"groups,omitempty"`
	// Claims must all hold, and are compared exactly. A claim that is a list must contain the value.
	Claims map[string]string `json:"claims,omitempty"`
	Grant
}

// tenantClaims tell one customer of a CI system from all others, who share its issuer.
// Unlike names, they never pass to someone else. The first two are GitHub's, and the others GitLab's.
var tenantClaims = []string{"repository_id", "repository_owner_id", "project_id", "namespace_id"}

// Kind returns the kind of those who sign in through it.
func (p Provider) Kind() Kind {
	if p.People != nil {
		return Person
	}
	return Job
}

// Lifetime returns how long a sign-in lasts.
func (p Provider) Lifetime() time.Duration {
	if p.Kind() == Person {
		return cmp.Or(p.SessionTTL.Std(), personLifetime)
	}
	return cmp.Or(p.SessionTTL.Std(), jobLifetime)
}

// GroupsClaim names the claim that lists a person's groups. It is empty for jobs, which are in none.
func (p Provider) GroupsClaim() string {
	if p.People == nil {
		return ""
	}
	return cmp.Or(p.People.GroupsClaim, "groups")
}

// Groups returns those that the claims put their holder in.
func (p Provider) Groups(claims Claims) []string {
	if p.People == nil {
		return nil
	}
	return claims[p.GroupsClaim()]
}

// Grants returns what the rules give to the holder of some claims.
func (p Provider) Grants(claims Claims) Grants {
	var grants Grants
	for _, rule := range p.Rules {
		if rule.matches(p.Groups(claims), claims) {
			grants = append(grants, rule.Grant)
		}
	}
	return grants
}

func (r Rule) matches(groups []string, claims Claims) bool {
	for name, value := range r.Claims {
		if !slices.Contains(claims[name], value) {
			return false
		}
	}
	return len(r.Groups) == 0 || slices.ContainsFunc(r.Groups, func(group string) bool { return slices.Contains(groups, group) })
}

// String reads like "group sre, hd=example.com: admin in all workspaces".
func (r Rule) String() string {
	var conditions []string
	if len(r.Groups) > 0 {
		conditions = append(conditions, "group "+strings.Join(r.Groups, " or "))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Claims)) {
		conditions = append(conditions, name+"="+r.Claims[name])
	}
	return strings.Join(conditions, ", ") + ": " + r.Grant.String()
}

// SameClient reports whether two providers are the same registration at the same issuer.
func (p Provider) SameClient(other Provider) bool {
	client := func(p Provider) string {
		if p.People != nil {
			return p.People.ClientID
		}
		return p.Jobs.Audience
	}
	return p.Issuer == other.Issuer && p.Kind() == other.Kind() && client(p) == client(other)
}

// WithoutSecret returns the provider as it may be shown.
func (p Provider) WithoutSecret() Provider {
	if p.People != nil {
		p.People = new(*p.People)
		p.People.ClientSecret = ""
	}
	return p
}

// Validate reports every field that is wrong, a line each. The name is not its question.
func (p Provider) Validate() error {
	var faults []error
	check := func(wrong bool, text string) {
		if wrong {
			faults = append(faults, errors.New(text))
		}
	}
	check(!secureURL(p.Issuer), "issuer: give the https URL that is in the provider's tokens, such as https://token.actions.githubusercontent.com")
	check(p.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(p.CABundle)), "caBundle: it holds no certificate in PEM")
	check((p.People == nil) == (p.Jobs == nil), "people: give exactly one of people and jobs; for jobs, `jobs: {}` is enough")
	check(p.SessionTTL.Std() > longestLifetime, "sessionTTL: a sign-in lasts for at most 720h")
	check(len(p.Rules) == 0 || len(p.Rules) > maxRules, fmt.Sprintf("rules: give from 1 to %d, since nobody has a role without one", maxRules))
	if p.People != nil {
		check(p.People.ClientID == "", "people.clientID: give the ID under which the hub is registered at the provider")
		check(p.People.HubURL != "" && !isOrigin(p.People.HubURL), "people.hubURL: write it like https://hub.example.com, with no path")
	}
	for i, rule := range p.Rules[:min(len(p.Rules), maxRules)] {
		if err := cmp.Or(rule.validateMatch(p.Kind()), rule.Validate()); err != nil {
			faults = append(faults, fmt.Errorf("rules[%d].%w", i, err))
		}
	}
	return errors.Join(faults...)
}

func (r Rule) validateMatch(kind Kind) error {
	for name, value := range r.Claims {
		if value == "" || strings.Contains(value, "*") {
			return fmt.Errorf("claims.%s: a claim is compared exactly: give its whole value, and a rule for each other value", name)
		}
	}
	namesTenant := slices.ContainsFunc(tenantClaims, func(name string) bool { return r.Claims[name] != "" })
	switch {
	case slices.Contains(r.Groups, ""), r.Groups != nil && len(r.Groups) == 0:
		return errors.New("groups: it is empty, or a name in it is: fill it in, or leave it out")
	case kind == Job && len(r.Groups) > 0:
		return errors.New("groups: a job is in no group: match its claims")
	case kind == Job && !namesTenant:
		return errors.New("claims: every customer of a CI system has the same issuer, so match one of " + strings.Join(tenantClaims, ", "))
	case len(r.Groups)+len(r.Claims) == 0:
		return errors.New("groups: the rule would match everyone who has an account at the provider: give groups or claims")
	}
	return nil
}

// secureURL allows plain HTTP only where it does not leave the machine.
func secureURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return false
	}
	return u.Scheme == "https" || (u.Scheme == "http" && net.ParseIP(u.Hostname()).IsLoopback())
}

func isOrigin(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && text == "https://"+u.Host
}

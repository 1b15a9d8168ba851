package policy

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

var groupKind = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9-]+)*$`)

// Validate reports every field that is wrong, a line each. A slip must not pass for a limit, or for none.
func (p Policy) Validate() error {
	var faults []error
	switch {
	case p.Spec != nil && p.Fleet == nil && p.Restriction == nil:
		faults = p.Spec.faults()
	case p.Spec == nil && p.Fleet != nil && p.Restriction == nil:
		faults = slices.Concat(
			eachOf("gitRepo.allowedRepoPatterns", p.Fleet.GitRepo.AllowedRepoPatterns, checkPattern),
			eachOf("helmOp.allowedHelmRepoPatterns", p.Fleet.HelmOp.AllowedHelmRepoPatterns, checkPattern),
			eachOf("helmOp.allowedChartPatterns", p.Fleet.HelmOp.AllowedChartPatterns, checkPattern),
		)
	case p.Spec == nil && p.Fleet == nil && p.Restriction != nil:
		faults = append(eachOf("allowedRepoPatterns", p.Restriction.AllowedRepoPatterns, checkPattern),
			checkSelector("allowedTargetNamespaceSelector", p.Restriction.AllowedTargetNamespaceSelector))
	default:
		return errors.New("spec: give exactly one of spec, fleet and restriction")
	}
	criteria := p.Criteria()
	for _, field := range slices.Sorted(maps.Keys(criteria)) {
		if err := criteria[field].Validate(); err != nil {
			faults = append(faults, fmt.Errorf("%s.%w", field, err))
		}
	}
	return errors.Join(faults...)
}

func (s Spec) faults() []error {
	faults := slices.Concat(
		eachOf("sources", s.Sources, checkGlob),
		eachOf("repositories", s.Repositories, checkPrefix),
		eachOf("charts", s.Charts, checkPrefix),
		eachOf("images", s.Images, checkImagePrefix),
		eachOf("urls", s.URLs, checkPrefix),
		eachOf("namespaces", s.Namespaces, checkGlob),
		eachOf("clusterScoped", s.ClusterScoped, checkKind),
		eachOf("serviceAccounts", s.ServiceAccounts, checkGlob),
		eachOf("credentials", s.Credentials, checkGlob),
		eachOf("resources", s.Resources, checkGlob),
	)
	faults = append(faults, checkSelector("namespaceSelector", s.NamespaceSelector))
	if s.Signatures != nil {
		faults = append(faults, s.Signatures.Validate())
	}
	if s.Sources != nil && len(s.Sources) == 0 {
		faults = append(faults, errors.New("sources: an empty list covers no source: name some, or leave it out to cover all"))
	}
	if len(s.ClusterScoped) > 0 && s.Namespaces == nil && s.NamespaceSelector == nil {
		faults = append(faults, errors.New("clusterScoped: it limits nothing unless namespaces are limited: add namespaces, if only as [\"*\"]"))
	}
	for i, criteria := range s.Clusters {
		if criteria.Empty() {
			faults = append(faults, fmt.Errorf("clusters[%d]: it matches no cluster: give a name, a selector or a group", i))
		}
	}
	for i, gate := range s.Gates {
		if gate.Approvers.Count < 0 {
			faults = append(faults, fmt.Errorf("gates[%d].approvers.count: it cannot be negative", i))
		}
	}
	return faults
}

func eachOf(field string, values []string, check func(string) error) (faults []error) {
	for i, value := range values {
		if err := check(value); err != nil {
			faults = append(faults, fmt.Errorf("%s[%d]: %w", field, i, err))
		}
	}
	return faults
}

// glob is what can match a name of a source, a namespace, an account or a Secret.
var glob = regexp.MustCompile(`^[a-z0-9.*?\[\]^-]+$`)

func checkGlob(text string) error {
	if _, err := path.Match(text, ""); err != nil || !glob.MatchString(text) {
		return errors.New("write a name in lower case, or a pattern such as shop-*")
	}
	return nil
}

func checkPrefix(prefix string) error {
	u, err := credential.ParseURL(prefix)
	if err != nil || strings.ContainsAny(prefix, "*?#") || !under([]string{prefix}, prefix) {
		return errors.New("write the start of a URL, with its scheme and no pattern, such as https://git.example.com/shop")
	}
	if _, hasPassword := u.User.Password(); hasPassword || u.User != nil && u.Scheme != "ssh" {
		return errors.New("it holds a login: take that out")
	}
	return nil
}

func checkImagePrefix(prefix string) error {
	// Two more segments keep a runtime from adding "library".
	below := strings.TrimSuffix(prefix, "/") + "/a/b"
	_, path, _ := strings.Cut(prefix, "/")
	if imageref.FullRepository(below) != below || strings.ContainsAny(prefix, "*@ ") || strings.Contains(prefix, "//") || strings.Contains(path, ":") {
		return errors.New("write a registry's host and, if you like, a path, with no scheme, tag or pattern, such as registry.example.com/shop")
	}
	return nil
}

func checkKind(kind string) error {
	if !groupKind.MatchString(kind) {
		return errors.New("write a kind with its API group, such as ClusterRole.rbac.authorization.k8s.io, or Namespace")
	}
	return nil
}

func checkPattern(pattern string) error {
	_, err := regexp.Compile(pattern)
	return err
}

func checkSelector(field string, selector *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

package signature

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// listedDoubts is how many signatures a refusal describes.
const listedDoubts = 3

// Refusal says that content is not signed as a policy requires. It wraps a problem.Problem. Unlike
// other problems it may end with no new commit: a signature can be added, or a key listed.
type Refusal struct {
	problem.Problem
	// Digest is that of the item whose signatures fall short, if that is the cause.
	Digest string
}

func (r Refusal) Unwrap() error { return r.Problem }

func refuse(message, fix string) Refusal {
	return Refusal{Problem: problem.Problem{Severity: problem.Error, Message: message, Fix: fix}}
}

// Judge returns a Refusal unless a record satisfies every one of the policies, with keys that are still valid now.
func Judge(record Record, policies []policy.Signatures, now time.Time) error {
	rules, err := parseRules(policies)
	if err != nil || len(rules) == 0 {
		return err
	}
	if len(record) == 0 {
		return refuse(rules[0].title+" requires signatures, and none were checked when this revision was fetched", "use a version that was fetched under it")
	}
	return judgeRecord(record, rules, now)
}

func judgeRecord(record Record, rules []rule, now time.Time) error {
	for _, item := range record {
		if err := judgeItem(item, rules, now); err != nil {
			return err
		}
	}
	// Or a deployer could get round signed commits by deploying any chart.
	fromGit := slices.ContainsFunc(record, func(item Item) bool { return item.Kind == Commit })
	if at := slices.IndexFunc(rules, func(r rule) bool { return r.git != nil && r.charts == nil }); at >= 0 && !fromGit {
		return refuse(rules[at].title+" requires signed commits or tags, and this source is only a chart", "deploy it from Git, or have an admin add signatures.charts to that policy")
	}
	return nil
}

func judgeItem(item Item, rules []rule, now time.Time) error {
	for _, r := range rules {
		if err := r.judge(item, now); err != nil {
			return err
		}
	}
	return nil
}

// rule is one policy's signatures, with its keys parsed. A list is nil if that kind of content needs none.
type rule struct {
	title               string
	git, charts, images []policy.ParsedKey
	only                policy.GitObject
}

func parseRules(policies []policy.Signatures) ([]rule, error) {
	var rules []rule
	for _, p := range policies {
		r := rule{title: cmp.Or(p.Policy, "a policy")}
		if err := p.Validate(); err != nil {
			return nil, refuse(r.title+" is not valid: "+err.Error(), "have an admin apply it again")
		}
		if p.Git != nil {
			r.git, r.only = parseKeys(p.Git.Keys, policy.SigningKey.ForGit), p.Git.Only
		}
		if p.Charts != nil {
			r.charts = parseKeys(p.Charts.Keys, policy.SigningKey.ForCosign)
		}
		if p.Images != nil {
			r.images = parseKeys(p.Images.Keys, policy.SigningKey.ForCosign)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func parseKeys(keys []policy.SigningKey, parse func(policy.SigningKey) (policy.ParsedKey, error)) []policy.ParsedKey {
	parsed := make([]policy.ParsedKey, len(keys))
	for i, key := range keys {
		parsed[i], _ = parse(key) // Validate has parsed it.
	}
	return parsed
}

// keysFor returns the keys of which one must sign content of a kind, or nil.
func (r rule) keysFor(kind Kind) []policy.ParsedKey {
	switch kind {
	case Commit, GitChart, Submodule:
		return r.git
	case Chart:
		return r.charts
	case Image:
		return r.images
	case Download:
	}
	return nil
}

func (r rule) judge(item Item, now time.Time) error {
	onlySigned := r.title + " requires signed charts, and "
	switch item.Kind {
	case Commit:
		return r.signed(item, r.only, now)
	case GitChart:
		if r.git == nil && r.charts != nil {
			return refuse(onlySigned+"has no keys for "+item.String(), "publish it, signed, in an OCI registry, or have an admin add signatures.git to that policy")
		}
		return r.signed(item, r.only, now)
	case Submodule, Chart, Image:
		// A submodule is named by its commit, so nobody chooses between that and a tag.
		return r.signed(item, "", now)
	case Download:
		if r.charts == nil {
			return nil
		}
		return refuse(onlySigned+item.String()+" is a download, which cannot be verified", "commit a copy, or publish a signed chart in an OCI registry")
	default:
		return refuse(fmt.Sprintf("the revision holds content of the unknown kind %q", item.Kind), "upgrade the hub")
	}
}

// signed refuses an item unless one of the rule's keys for its kind has signed it, or there are none.
func (r rule) signed(item Item, only policy.GitObject, now time.Time) error {
	keys := r.keysFor(item.Kind)
	if keys == nil {
		return nil
	}
	var doubts []string
	for _, signer := range item.Signers {
		doubt := doubtAbout(signer, keys, only, now)
		if doubt == "" {
			return nil
		}
		doubts = append(doubts, doubt)
	}
	doubts = slices.Compact(append(doubts, item.doubts...))
	why := cmp.Or(strings.Join(doubts[:min(len(doubts), listedDoubts)], ", and "), "no signature was found")
	refusal := refuse(fmt.Sprintf("%s is not signed as %s requires: %s", item, r.title, why), howToSign(item.Kind, only))
	refusal.Digest = item.Digest
	return refusal
}

// doubtAbout says why a genuine signature does not satisfy a rule, or nothing if it does.
func doubtAbout(signer Signer, keys []policy.ParsedKey, only policy.GitObject, now time.Time) string {
	at := slices.IndexFunc(keys, func(key policy.ParsedKey) bool { return key.Fingerprint == signer.Key })
	switch {
	case at < 0:
		return notListed(signer.Key)
	case only == policy.GitCommit && signer.Tag != "":
		return "only its tag is signed"
	case only == policy.GitTag && signer.Tag == "":
		return "only the commit is signed"
	}
	if fault := pgpFault(keys[at].PGP, signer.Subkey, now); fault != "" {
		return fmt.Sprintf("the key of %s %s", keys[at].Name, fault)
	}
	return ""
}

func notListed(fingerprint string) string { return "the key " + fingerprint + " is not listed" }

func howToSign(kind Kind, only policy.GitObject) string {
	switch {
	case kind == Chart || kind == Image:
		return "sign it with `cosign sign --key` and a listed key"
	case only == policy.GitTag:
		return "deploy a tag that a listed key has signed"
	case only == policy.GitCommit:
		return "deploy a commit that a listed key has signed"
	default:
		return "deploy a commit or a tag that a listed key has signed"
	}
}
